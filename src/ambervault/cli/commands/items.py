from argparse import ArgumentParser, Namespace
from itertools import islice

from ambervault.cli.arguments import add_session, count
from ambervault.cli.context import Context
from ambervault.cli.reports import print_item


def configure(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--all", action="store_true", help="the whole workspace's items")
    parser.add_argument("--cursor", help="go on after the item that had this cursor")
    parser.add_argument("--limit", type=count, metavar="N", help="stop after this many")


def run(context: Context, arguments: Namespace) -> int:
    session = None if arguments.all else arguments.session
    items = context.workspace().audit.items(session, cursor=arguments.cursor)
    for item in islice(items, arguments.limit):
        if context.output.as_json:
            context.json(item)
        else:
            print_item(context.output, item)
    return 0
