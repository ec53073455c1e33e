import gc
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from ambervault.cli.arguments import add_session, count
from ambervault.cli.context import Context
from ambervault.cli.reports import print_item


def configure(parser: ArgumentParser) -> None:
    add_session(parser, default=None)
    parser.add_argument("--cursor", help="start after the item that had this cursor, not now")
    parser.add_argument("--timeout", type=count, metavar="SECONDS", help="stop after this long")


def run(context: Context, arguments: Namespace) -> int:
    gc.enable()
    workspace, output = context.workspace(), context.output
    items = workspace.audit.watch(
        arguments.session, cursor=arguments.cursor, timeout=arguments.timeout
    )
    output.note(f"Watching {workspace.root}.")
    with suppress(KeyboardInterrupt):
        for item in items:
            if output.as_json:
                context.json(item)
            else:
                print_item(output, item)
            output.flush()
    return 0
