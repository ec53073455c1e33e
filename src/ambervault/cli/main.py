"""The entry point: finds the command, runs it, and turns any failure into a message."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from importlib import import_module
from typing import NoReturn

from ambervault import __version__
from ambervault.cli.output import Output
from ambervault.core.errors import AmberError, UsageError

COMMANDS = {
    "Everyday": {
        "run": "Run a command or an agent, and record what it changes",
        "diff": "Show what a session changed",
        "undo": "Take back a session's changes, and keep everyone else's",
        "status": "Show what is recorded here, and what is skipped",
    },
    "History": {
        "changes": "Review and undo in a full-screen workbench",
        "redo": "Take back an undo",
        "sessions": "List the sessions",
        "log": "List a session's steps, or one path's history",
        "cat": "Print the verified bytes of any archived state",
    },
    "Control": {
        "patch": "Propose, approve, apply and roll back patches",
        "file": "Check a file out, and write, restore, release or rescue it",
        "policy": "Show or set the rules, or explain a decision",
        "session": "Start, review, freeze or end a session",
    },
    "Recovery": {
        "recovery": "Plan, approve, run and report on repairs under a grant",
        "db": "Track a PostgreSQL database, or stop",
    },
    "Audit": {
        "audit": "Print a session's events, or verify or seal the record",
        "report": "Report a session's files, commands, violations and gaps",
        "items": "Print a session as a stream for other programs",
        "watch": "Follow what is recorded, as it happens",
    },
    "Custody": {
        "export": "Write one session's evidence to a file that can be checked anywhere",
        "vault": "Checkpoint, mirror, fetch, measure, prune or purge the vault",
    },
    "Agents": {
        "hooks": "Install or uninstall the hooks that make each tool call a step",
        "doctor": "Say what is and is not protected, and why",
        "mcp": "Serve an agent's tools over MCP, on standard input and output",
        "recorder": "Show or stop the workspace's resident process",
        "hook": "Answer one hook; the client runs this",
    },
    "Set-up": {
        "adopt": "Give a recreated folder the history of the one before it",
        "demo": "Show it all on a scratch project",
    },
}

_READ_BUNDLES = ("audit", "diff", "log", "cat", "report")
_SUMMARIES = {name: text for group in COMMANDS.values() for name, text in group.items()}


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None = None, **_: object) -> None:
        super().__init__(
            prog,
            description=description,
            allow_abbrev=False,
            # A fixed width spares each command the import that measures the terminal.
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=80),
        )
        self.add_argument(
            "-C", dest="folder", metavar="DIR", default=argparse.SUPPRESS, help="act as if in DIR"
        )
        self.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print JSON"
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(
            "usage", f"{message[0].upper()}{message[1:]}.", f"See `{self.prog} --help`."
        )


def _top_parser() -> Parser:
    parser = Parser("amber", "Record all that an agent changes, and take back exactly that.")
    parser.usage = "amber [-C DIR] [--json] COMMAND ..."
    parser.epilog = "\n\n".join(
        "\n".join([f"{title}:", *(f"  {name:<10}{text}" for name, text in group.items())])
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
    if name not in _SUMMARIES:
        top.error(f"there is no command {name!r}")
    from ambervault.cli.context import Context
    from ambervault.workspace.access import system_errors

    command = import_module(f"ambervault.cli.commands.{name}")
    parser = Parser(f"amber {name}", f"{_SUMMARIES[name]}.")
    command.configure(parser)
    if name in _READ_BUNDLES:
        parser.add_argument(
            "--bundle", metavar="FILE", default=argparse.SUPPRESS, help="read an export instead"
        )
    elif "bundle" in arguments:
        top.error(f"--bundle goes with {', '.join(_READ_BUNDLES)}")
    parser.parse_args(words[len(words) - len(arguments.words) + 1 :], arguments)
    output.as_json = "json" in arguments
    with (
        closing(
            Context(getattr(arguments, "folder", "."), output, getattr(arguments, "bundle", None))
        ) as context,
        system_errors(),
    ):
        status: int = command.run(context, arguments)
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
