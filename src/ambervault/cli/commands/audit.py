from argparse import ArgumentParser, Namespace

from ambervault.cli.arguments import add_session
from ambervault.cli.context import Context
from ambervault.cli.output import plural


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["verify"], help="check the chain and its objects")
    add_session(parser, default=None)


def run(context: Context, arguments: Namespace) -> int:
    result = context.workspace().verify(arguments.session)
    if context.output.as_json:
        context.json(result, status="consistent")
    else:
        counts = f"{plural(result.events, 'event')} and {plural(result.objects, 'object')}"
        context.output.line(("Consistent", "green"), f": {counts}. Head {result.head}.")
    return 0
