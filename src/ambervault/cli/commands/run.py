import os
from argparse import REMAINDER, ArgumentParser, Namespace
from collections import Counter
from contextlib import ExitStack

from ambervault.cli.context import Context
from ambervault.cli.output import plural
from ambervault.cli.progress import ProgressBar
from ambervault.core.changes import RecordedChange, net_changes
from ambervault.core.errors import AmberError, UsageError
from ambervault.core.states import Absent, Unknown
from ambervault.system import process, terminal
from ambervault.workspace.locate import ADOPT_HINT
from ambervault.workspace.session import Step
from ambervault.workspace.workspace import system_errors

NOT_STARTED = 125
NOT_EXECUTABLE = 126
NOT_FOUND = 127


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--session", metavar="NAME", help="start this session, or add a step to it")
    parser.add_argument("--intent", default="", metavar="TEXT", help="what a new session is for")
    parser.add_argument(
        "--no-gate", action="store_true", help="see changes by scanning alone, as is always done"
    )
    parser.add_argument("command", nargs=REMAINDER, metavar="-- COMMAND")


def run(context: Context, arguments: Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        raise UsageError("usage", "There is no command to run.", "Write `amber run -- COMMAND`.")
    output, bar = context.output, ProgressBar()
    with ExitStack() as stack:
        try:
            with system_errors():
                os.chdir(context.folder)
                workspace = context.workspace(create=True)
                step = workspace.start_step(
                    command, session=arguments.session, intent=arguments.intent, progress=bar
                )
        except AmberError as error:
            output.error(error)
            return NOT_STARTED
        finally:
            bar.clear()
        if workspace.predecessor:
            output.note(f"This folder is new. {ADOPT_HINT}")
        stack.enter_context(process.signals_held())
        stack.callback(bar.clear)
        with step:
            step.exit_status = status = _execute(context, command, step)
    _summarise(context, step, workspace.changes(step.session, step=step.number), arguments.session)
    return status


def _execute(context: Context, command: list[str], step: Step) -> int:
    environment = dict(os.environ)
    if os.path.realpath(environment.get("PWD", "/")) != context.folder:
        environment["PWD"] = context.folder
    try:
        with terminal.watching_for_input(step.mark_interactive):
            # With --json, standard output is kept for the one document.
            return process.run_command(
                command, environment, output_to_stderr=context.output.as_json
            )
    except OSError as error:
        context.output.note(f"Cannot run {command[0]}: {error.strerror}.")
        return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE


def _summarise(
    context: Context, step: Step, changes: list[RecordedChange], name: str | None
) -> None:
    by_path: dict[str, list[RecordedChange]] = {}
    for recorded in changes:
        by_path.setdefault(recorded.change.path, []).append(recorded)
    counts = Counter({"added": 0, "modified": 0, "deleted": 0, "not_captured": 0, "ambiguous": 0})
    for history in by_path.values():
        if runs := net_changes(recorded.change for recorded in history):
            before, after = runs[0].before, runs[-1].after
            gone = isinstance(after, Absent)
            counts[
                "added" if isinstance(before, Absent) else "deleted" if gone else "modified"
            ] += 1
            counts["not_captured"] += isinstance(before, Unknown) or isinstance(after, Unknown)
            counts["ambiguous"] += any(recorded.attribution == "ambiguous" for recorded in history)
    if context.output.as_json:
        context.json(step.info, name=name, **counts)
        return
    where = f"session {name or step.session}" + (f", step {step.number}" if step.number > 1 else "")
    total = counts["added"] + counts["modified"] + counts["deleted"]
    detail = ", ".join(f"{n:,} {kind.replace('_', ' ')}" for kind, n in counts.items() if n)
    context.output.note(
        f"{where}: {plural(total, 'path')} changed ({detail}). Next: amber diff, amber undo"
        if total
        else f"{where}: nothing changed."
    )
