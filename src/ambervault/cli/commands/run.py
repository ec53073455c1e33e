import os
from argparse import REMAINDER, ArgumentParser, Namespace
from contextlib import ExitStack

from ambervault.cli.context import Context
from ambervault.cli.launching import prepare_launch
from ambervault.cli.output import plural
from ambervault.cli.progress import ProgressBar
from ambervault.core.changes import RecordedChange
from ambervault.core.errors import AmberError, UsageError
from ambervault.evidence.files import summarise_files
from ambervault.system import process, terminal
from ambervault.workspace.access import system_errors
from ambervault.workspace.locate import ADOPT_HINT
from ambervault.workspace.step import Step

NOT_STARTED = 125
NOT_EXECUTABLE = 126
NOT_FOUND = 127

_STATUSES = ("added", "modified", "deleted")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--session", metavar="NAME", help="start this session, or add a step to it")
    parser.add_argument("--intent", default="", metavar="TEXT", help="what a new session is for")
    parser.add_argument(
        "--no-gate", action="store_true", help="see changes by scanning alone, as is always done"
    )
    parser.add_argument("-y", "--yes", action="store_true", help="approve it if policy asks")
    parser.add_argument("command", nargs=REMAINDER, metavar="-- COMMAND")


def run(context: Context, arguments: Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        raise UsageError("usage", "There is no command to run.", "Write `amber run -- COMMAND`.")
    output, bar = context.output, ProgressBar()

    def approve(question: AmberError) -> bool:
        bar.clear()
        if arguments.yes or not context.can_ask:
            return bool(arguments.yes)
        output.line(question.message)
        return context.confirm("Run it?")

    with ExitStack() as stack:
        try:
            with system_errors():
                os.chdir(context.folder)
                workspace = context.workspace(create=True)
                launch, extra = prepare_launch(context, command)
                step = workspace.start_step(
                    command,
                    session=arguments.session,
                    intent=arguments.intent,
                    approve=approve,
                    progress=bar,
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
            step.exit_status = status = _execute(context, launch, extra, step)
    if extra:  # the agent's calls are the steps, and it may have left one open
        workspace.governance.close_calls(step.session)
    changes = workspace.changes(step.session, step=None if extra else step.number)
    _summarise(context, step, changes, arguments.session)
    return status


def _execute(context: Context, command: list[str], extra: dict[str, str], step: Step) -> int:
    environment = {**os.environ, "AMBER_AGENT": "", **extra, "AMBER_SESSION": step.session}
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
    files = list(summarise_files(changes))
    counts = {status: sum(file.status == status for file in files) for status in _STATUSES}
    counts["not_captured"] = sum(not file.captured for file in files)
    counts["ambiguous"] = sum(file.attribution == "ambiguous" for file in files)
    if context.output.as_json:
        context.json(step.info, name=name, exit_status=step.exit_status, **counts)
        return
    where = f"session {name or step.session}" + (f", step {step.number}" if step.number > 1 else "")
    detail = ", ".join(f"{n:,} {kind.replace('_', ' ')}" for kind, n in counts.items() if n)
    context.output.note(
        f"{where}: {plural(len(files), 'path')} changed ({detail}). Next: amber diff, amber undo"
        if files
        else f"{where}: nothing changed."
    )
