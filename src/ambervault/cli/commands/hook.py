import os
import sys
from argparse import ArgumentParser, Namespace

from ambervault.agents.clients import ADAPTERS
from ambervault.agents.hook import answer_hook
from ambervault.cli.context import Context


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("client", choices=ADAPTERS, help="whose payload is on standard input")


def run(context: Context, arguments: Namespace) -> int:
    """A plain `amber hook CLIENT` does not come here: see `ambervault.entry`."""
    os.chdir(context.folder)
    context.output.write(answer_hook(arguments.client, sys.stdin.buffer.read()))
    return 0
