"""Arguments that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from ambervault.core.undo_request import StepNumber


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def step_number(text: str) -> StepNumber:
    return "last" if text == "last" else count(text)


def add_session(parser: ArgumentParser, default: str | None = "last") -> None:
    parser.add_argument(
        "session",
        nargs="?",
        default=default,
        metavar="SESSION",
        help="a name, an id, a unique prefix, or last",
    )


def add_steps(parser: ArgumentParser) -> None:
    steps = parser.add_mutually_exclusive_group()
    steps.add_argument("--step", type=step_number, metavar="N", help="only this step")
    steps.add_argument("--from-step", type=step_number, metavar="N", help="this step and all after")
    steps.add_argument("--turn", type=step_number, metavar="N", help="only this turn")


def add_paths(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--path", action="append", default=[], metavar="P", help="only this file or folder"
    )


def add_confirmation(parser: ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("-n", "--dry-run", action="store_true", help="stop at the preview")


class Actions:
    """The second word of a command such as `amber patch`, and the function that each runs."""

    def __init__(self, parser: ArgumentParser) -> None:
        self._parsers = parser.add_subparsers(metavar="ACTION", required=True, prog=parser.prog)

    def add(self, name: str, function: Callable[..., int], summary: str) -> ArgumentParser:
        parser = self._parsers.add_parser(name, help=summary, description=f"{summary}.")
        parser.set_defaults(run=function)
        return parser
