from argparse import ArgumentParser, Namespace

from ambervault.cli import undoing
from ambervault.cli.context import Context


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "undo", nargs="?", metavar="UNDO", help="default: the newest that has not been redone"
    )
    undoing.add_options(parser)


def run(context: Context, arguments: Namespace) -> int:
    undo = context.workspace().find_undo(arguments.undo)
    return undoing.take_back(context, arguments, undo, undoing.common_options(context, arguments))
