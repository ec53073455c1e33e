from argparse import ArgumentParser, Namespace

from ambervault.cli.arguments import add_paths, add_session, step_number
from ambervault.cli.context import Context
from ambervault.cli.diffs import DiffPrinter, documents, row_counts


def configure(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--step", type=step_number, metavar="N", help="only this step")
    parser.add_argument("--turn", type=step_number, metavar="N", help="only this turn")
    add_paths(parser)
    parser.add_argument("--stat", action="store_true", help="list paths and line counts only")
    parser.add_argument("--reveal", action="store_true", help="exact bytes, secrets included")


def run(context: Context, arguments: Namespace) -> int:
    workspace, output = context.workspace(), context.output
    session = workspace.session(arguments.session)
    chosen = {
        "step": arguments.step,
        "turn": arguments.turn,
        "paths": context.paths(arguments.path),
    }
    diffs = workspace.diff(session.id, **chosen, reveal=arguments.reveal or arguments.stat)
    rows = workspace.row_diff(session.id, **chosen, reveal=arguments.reveal or arguments.stat)
    if output.as_json:
        files = list(documents(diffs, hunks=not arguments.stat))
        listed = {"row_counts": row_counts(rows)} if arguments.stat else {"rows": list(rows)}
        context.json(session=session.id, files=files, **listed)
        return 0
    printer = DiffPrinter(output, workspace.read if arguments.reveal else None)
    with output.paged():
        if arguments.stat:
            printer.stat(diffs)
            printer.row_stat(rows)
        else:
            printer.patch(diffs)
            printer.rows(rows)
    return 0
