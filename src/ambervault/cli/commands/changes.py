import gc
from argparse import ArgumentParser, Namespace

from ambervault.cli.arguments import add_session
from ambervault.cli.context import Context
from ambervault.core.errors import UsageError


def configure(parser: ArgumentParser) -> None:
    add_session(parser)


def run(context: Context, arguments: Namespace) -> int:
    workspace = context.workspace()
    session = workspace.session(arguments.session)
    if not context.can_ask:
        hint = "`amber diff` and `amber report` print the same."
        raise UsageError("no_terminal", "The workbench needs a terminal.", hint)
    from ambervault.tui.app import Workbench

    gc.freeze()
    gc.enable()
    workbench = Workbench(workspace, session.id)
    workbench.run()
    return workbench.return_code or 0
