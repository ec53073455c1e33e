import os
from argparse import REMAINDER, ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack

from ambervault.cli.context import Context
from ambervault.cli.launching import keep_recorder, prepare_launch
from ambervault.cli.progress import ProgressBar
from ambervault.core import paths
from ambervault.core.errors import AmberError, UsageError
from ambervault.core.words import plural
from ambervault.evidence.files import summarise_files
from ambervault.system import process, terminal
from ambervault.workspace.access import system_errors
from ambervault.workspace.locate import ADOPT_HINT
from ambervault.workspace.running import Runner
from ambervault.workspace.step import Step

NOT_STARTED = 125
NOT_EXECUTABLE = 126
NOT_FOUND = 127

_STATUSES = ("added", "modified", "deleted")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--session", metavar="NAME", help="start this session, or add a step to it")
    parser.add_argument("--intent", default="", metavar="TEXT", help="what a new session is for")
    parser.add_argument(
        "--confine", action="store_true", help="let it write only the workspace and exempt places"
    )
    parser.add_argument("--no-gate", action="store_true", help="see changes by scanning alone")
    parser.add_argument("-y", "--yes", action="store_true", help="approve it if policy asks")
    parser.add_argument(
        "command", nargs=REMAINDER, metavar="-- COMMAND", help="the program and its arguments"
    )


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
        stack.callback(bar.clear)
        try:
            with system_errors():
                os.chdir(context.folder)
                workspace = context.workspace(create=True)
                runner = workspace.runner(gate=not arguments.no_gate, confine=arguments.confine)
                stack.callback(runner.close)
                if outer := runner.join(command):
                    output.note(f"This runs within session {outer}, and is recorded as its work.")
                    stack.enter_context(process.signals_held())
                    return _execute(context, runner, command, {}, lambda: None)
                launch, extra = prepare_launch(context, command)
                hooked = bool(extra)
                if hooked or arguments.confine:
                    extra |= keep_recorder(workspace)
                step = workspace.start_step(
                    command,
                    session=arguments.session,
                    intent=arguments.intent,
                    approve=approve,
                    progress=bar,
                    runner=runner,
                )
        except AmberError as error:
            bar.clear()
            output.error(error)
            return NOT_STARTED
        bar.clear()
        if workspace.predecessor:
            output.note(f"This folder is new. {ADOPT_HINT}")
        stack.enter_context(process.signals_held())
        extra = {"AMBER_AGENT": "", "AMBER_RECORDER": "", **extra, "AMBER_SESSION": step.session}
        extra["AMBER_STEP"] = str(step.number)
        if runner.has_databases:
            label = f"-c ambervault.session={step.session}"
            extra["PGOPTIONS"] = f"{os.environ.get('PGOPTIONS', '')} {label}".lstrip()
        with step:
            step.exit_status = _execute(context, runner, launch, extra, step.mark_interactive)
        if hooked:  # the agent's calls are the steps, and it may have left one open
            workspace.governance.close_calls(step.session)
    for left in workspace.databases.take_in(step.session) if runner.has_databases else ():
        output.note(f"{left.path}: {left.reason}")
    _summarise(context, runner, step, arguments.session, hooked)
    return step.exit_status


def _execute(
    context: Context,
    runner: Runner,
    command: list[str],
    extra: dict[str, str],
    on_input: Callable[[], None],
) -> int:
    environment = {**os.environ, **extra}
    if os.path.realpath(environment.get("PWD", "/")) != context.folder:
        environment["PWD"] = context.folder

    def failed(error: OSError) -> int:
        context.output.note(f"Cannot run {command[0]}: {error.strerror}.")
        return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE

    context.output.flush()
    with terminal.watching_for_input(on_input) as watch:
        # With --json, standard output is kept for the one document.
        return runner.run(
            command,
            environment,
            output_to_stderr=context.output.as_json,
            on_start=watch,
            on_failure=failed,
        )


def _summarise(context: Context, runner: Runner, step: Step, name: str | None, whole: bool) -> None:
    output = context.output
    assert step.info
    changes, refused = runner.outcome(step.info, whole=whole)
    files = list(summarise_files(changes))
    counts = {status: sum(file.status == status for file in files) for status in _STATUSES}
    counts["not_captured"] = sum(not file.captured for file in files)
    counts["ambiguous"] = sum(file.attribution == "ambiguous" for file in files)
    counts["outside"] = sum(paths.is_outside(file.path) for file in files)
    if runner.tried_to_elevate and step.exit_status and os.geteuid():
        output.note("The gate stops sudo and su from working. Run with --no-gate to use them.")
    if output.as_json:
        fields = {"exit_status": step.exit_status, "refused": len(refused)}
        context.json(step.info, name=name, no_gate=runner.no_gate, **fields, **counts)
        return
    if refused:
        more = f", and {len(refused) - 1:,} more (see `amber report`)" if refused[1:] else ""
        output.note(f"Refused a write to {refused[0].subject}: {refused[0].reason}{more}.")
    where = f"session {name or step.session}" + (f", step {step.number}" if step.number > 1 else "")
    if runner.no_gate:
        where += f", by scanning alone ({runner.no_gate})"
    detail = ", ".join(f"{n:,} {kind.replace('_', ' ')}" for kind, n in counts.items() if n)
    output.note(
        f"{where}: {plural(len(files), 'path')} changed ({detail}). Next: amber diff, amber undo"
        if files
        else f"{where}: no file changed. `amber diff` shows any rows that did."
        if runner.has_databases
        else f"{where}: nothing changed."
    )
