from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator

import msgspec

from ambervault.cli.arguments import add_paths, add_session, step_number
from ambervault.cli.context import Context
from ambervault.cli.diffs import DiffPrinter
from ambervault.evidence.diffs import FileDiff


def configure(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--step", type=step_number, metavar="N", help="only this step")
    add_paths(parser)
    parser.add_argument("--stat", action="store_true", help="list paths and line counts only")
    parser.add_argument("--reveal", action="store_true", help="exact bytes, secrets included")


def run(context: Context, arguments: Namespace) -> int:
    workspace, output = context.workspace(), context.output
    session = workspace.session(arguments.session)
    diffs = workspace.diff(
        session.id,
        step=arguments.step,
        paths=context.paths(arguments.path),
        reveal=arguments.reveal,
    )
    if output.as_json:
        context.json(session=session.id, files=list(_documents(diffs, hunks=not arguments.stat)))
        return 0
    printer = DiffPrinter(output, workspace.read if arguments.reveal else None)
    with output.paged():
        if arguments.stat:
            printer.stat(diffs)
        else:
            printer.patch(diffs)
    return 0


def _documents(diffs: Iterable[FileDiff], *, hunks: bool) -> Iterator[dict[str, object]]:
    for diff in diffs:
        yield msgspec.structs.asdict(diff) | {
            "hunks": [
                msgspec.structs.asdict(hunk)
                | {"lines": [line.decode("utf-8", "backslashreplace") for line in hunk.lines]}
                for hunk in (diff.hunks if hunks else ())
            ]
        }
