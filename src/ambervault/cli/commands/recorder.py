from argparse import ArgumentParser, Namespace

from ambervault.cli.context import Context
from ambervault.core.words import plural
from ambervault.recorder.client import RecorderClient


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["status", "stop"], help="what to do")


def run(context: Context, arguments: Namespace) -> int:
    client, output = RecorderClient(context.workspace()), context.output
    stopped = arguments.action == "stop" and client.stop()
    status = None if arguments.action == "stop" else client.status()
    if output.as_json:
        context.json(*filter(None, [status]), running=status is not None, stopped=stopped)
    elif status is None:
        output.line(
            f"The recorder {'has stopped' if stopped else 'is not running'}. It starts on demand."
        )
    else:
        watch = (
            f"none: {status.watch_problem}"
            if status.watch_problem
            else plural(status.watched_folders, "folder")
        )
        output.table(
            [
                ["Process", str(status.pid)],
                ["Watch", watch],
                ["Sessions", ", ".join(status.sessions) or "none"],
                ["Handles", ", ".join(status.handles) or "none"],
            ]
        )
    return 0
