"""The commands, and each one's parser. Help, completion and the reference all come from here."""

import argparse
from importlib import import_module
from typing import NoReturn

from ambervault.core.errors import UsageError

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
        "completion": "Print the script that completes commands in a shell",
        "demo": "Show it all on a scratch project",
    },
}

READ_BUNDLES = ("audit", "diff", "log", "cat", "report")
SUMMARIES = {name: text for group in COMMANDS.values() for name, text in group.items()}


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


def parser_for(name: str) -> argparse.ArgumentParser:
    command = import_module(f"ambervault.cli.commands.{name}")
    parser = Parser(f"amber {name}", f"{SUMMARIES[name]}.")
    parser.set_defaults(run=getattr(command, "run", None))  # or its second word sets that
    command.configure(parser)
    if name in READ_BUNDLES:
        parser.add_argument(
            "--bundle", metavar="FILE", default=argparse.SUPPRESS, help="read an export instead"
        )
    return parser


def actions_of(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    """Return the parsers of a command's second words, if it has any."""
    found = (a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return dict(next(found, {}))
