from argparse import ArgumentParser, Namespace

from ambervault.cli.arguments import count
from ambervault.cli.context import Context
from ambervault.cli.output import Cell
from ambervault.core.words import local_time, shorten


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--limit", type=count, default=100, metavar="N", help="default 100; 0 for all"
    )


def run(context: Context, arguments: Namespace) -> int:
    limit = arguments.limit or None
    found = context.workspace().sessions(limit and limit + 1)
    sessions, more = found[:limit], len(found) > len(found[:limit])
    if context.output.as_json:
        context.json(sessions=sessions, more=more)
        return 0
    titles = ("SESSION", "NAME", "STARTED", "STEPS", "CHANGES", "WHAT", "")
    rows: list[list[Cell]] = [[(title, "bold") for title in titles]]
    rows += (
        [
            (session.id, "cyan"),
            session.name or "",
            local_time(session.started_at),
            str(session.steps),
            str(session.changes),
            shorten(session.intent or session.label, 50),
            ("" if session.state == "open" else session.state, "yellow"),
        ]
        for session in sessions
    )
    context.output.table(rows)
    if more:
        context.output.line(("Older sessions: add --limit 0.", "dim"))
    return 0
