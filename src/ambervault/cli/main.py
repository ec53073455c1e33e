"""The entry point: finds the command, runs it, and turns any failure into a message."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NoReturn

from ambervault import __version__
from ambervault.cli.grammar import COMMANDS, READ_BUNDLES, SUMMARIES, Parser, parser_for
from ambervault.cli.output import Output
from ambervault.core.errors import AmberError


def _top_parser() -> Parser:
    parser = Parser("amber", "Record all that an agent changes, and take back exactly that.")
    parser.usage = "amber [-C DIR] [--json] COMMAND ..."
    parser.epilog = "\n\n".join(
        "\n".join([f"{title}:", *(f"  {name:<12}{text}" for name, text in group.items())])
        for title, group in COMMANDS.items()
    )
    parser.add_argument("--bundle", default=argparse.SUPPRESS, help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"amber {__version__}")
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _dispatch(words: Sequence[str], output: Output) -> int:
    top = _top_parser()
    arguments = top.parse_args(words)
    if not arguments.words:
        top.print_help()
        return 0
    name = arguments.words[0]
    if name not in SUMMARIES:
        top.error(f"there is no command {name!r}")
    from ambervault.cli.context import Context
    from ambervault.workspace.access import system_errors

    parser = parser_for(name)
    if "bundle" in arguments and name not in READ_BUNDLES:
        top.error(f"--bundle goes with {', '.join(READ_BUNDLES)}")
    parser.parse_args(words[len(words) - len(arguments.words) + 1 :], arguments)
    output.as_json = "json" in arguments
    with (
        closing(
            Context(getattr(arguments, "folder", "."), output, getattr(arguments, "bundle", None))
        ) as context,
        system_errors(),
    ):
        status: int = arguments.run(context, arguments)
        output.flush()
        return context.report_damage() or status


def execute(words: Sequence[str]) -> int:
    own = words[: words.index("--")] if "--" in words else words
    output = Output(as_json="--json" in own)
    try:
        return _dispatch(words, output)
    except AmberError as error:
        if isinstance(error.__cause__, BrokenPipeError):
            return 128 + signal.SIGPIPE
        output.error(error)
        return error.exit_status
    except KeyboardInterrupt:
        output.error(AmberError("interrupted", "Interrupted.", "No write was left half done."))
        return 128 + signal.SIGINT
    except Exception as error:
        message = f"A fault in Ambervault: {type(error).__name__}: {error}"
        output.error(AmberError("internal_error", message, "Please report it. The record is safe."))
        return 1


def main() -> NoReturn:
    gc.disable()  # a command is short, and makes many objects but few cycles
    status = execute(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    os._exit(status)  # all is closed and synced, and tearing down the interpreter takes 10 ms
