from argparse import ArgumentParser, Namespace

from ambervault.cli.arguments import Actions
from ambervault.cli.context import Context
from ambervault.core.words import plural


def configure(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    track = actions.add("track", _track, "Journal each row change in a PostgreSQL database")
    track.add_argument("url", metavar="URL", help="as the tables' owner; no password is kept")
    track.add_argument("tables", nargs="*", metavar="TABLE", help="default: all")
    untrack = actions.add("untrack", _untrack, "Remove the triggers, the journal and the grants")
    untrack.add_argument("url", metavar="URL", help="as it was tracked")


def _track(context: Context, arguments: Namespace) -> int:
    databases = context.workspace(create=True).databases
    name, tables = databases.track(arguments.url, tuple(arguments.tables))
    if context.output.as_json:
        context.json(database=name, tables=tables)
    else:
        context.output.line(f"Tracking {plural(len(tables), 'table')} in {name}.")
    return 0


def _untrack(context: Context, arguments: Namespace) -> int:
    name = context.workspace(create=True).databases.untrack(arguments.url)
    if context.output.as_json:
        context.json(database=name, tables=[])
    else:
        context.output.line(f"Nothing of Ambervault's is left in {name}.")
    return 0
