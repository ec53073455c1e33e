from argparse import ArgumentParser, Namespace

from ambervault.cli.context import Context
from ambervault.environment import default_settings
from ambervault.workspace.workspace import Workspace


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "workspace", nargs="?", metavar="ID", help="default: the last one that was at this path"
    )


def run(context: Context, arguments: Namespace) -> int:
    with Workspace.adopt(context.folder, default_settings(), arguments.workspace) as workspace:
        status = workspace.status()
    if context.output.as_json:
        context.json(workspace=status.workspace, root=status.root)
    else:
        context.output.line(f"{status.root} now continues workspace {status.workspace}.")
    return 0
