from argparse import ArgumentParser, Namespace

from ambervault.cli.arguments import add_session
from ambervault.cli.context import Context
from ambervault.cli.output import Cell, local_time, plural
from ambervault.cli.states import describe
from ambervault.store.history import StepInfo


def configure(parser: ArgumentParser) -> None:
    add_session(parser, default=None)
    parser.add_argument("--path", metavar="P", help="show this path's history, across sessions")


def run(context: Context, arguments: Namespace) -> int:
    if arguments.path is None:
        _steps(context, arguments.session or "last")
    else:
        _path(context, arguments.path, arguments.session)
    return 0


def _steps(context: Context, reference: str) -> None:
    workspace, output = context.workspace(), context.output
    session = workspace.session(reference)
    steps = workspace.steps(session.id)
    if output.as_json:
        context.json(session=session, steps=steps)
        return
    name = f" ({session.name})" if session.name else ""
    output.line((f"Session {session.id}{name}", "bold"), f", by {session.owner}")
    if session.intent:
        output.line(session.intent)
    output.table(
        [
            [
                (str(step.step), "cyan"),
                local_time(step.started_at),
                plural(step.changes, "change"),
                _outcome(step),
                step.label,
            ]
            for step in steps
        ]
    )


def _outcome(step: StepInfo) -> Cell:
    text = step.outcome if step.exit_status is None else f"exit {step.exit_status}"
    well = step.outcome in ("finished", "committed")
    return text + (", interactive" if step.interactive else ""), None if well else "yellow"


def _path(context: Context, path: str, reference: str | None) -> None:
    workspace, output = context.workspace(), context.output
    (absolute,) = context.paths([path])
    history = workspace.history(absolute)
    if reference:
        only = workspace.session(reference).id
        history = [entry for entry in history if any(step.session == only for step in entry.steps)]
    if output.as_json:
        context.json(path=workspace.relative(absolute), changes=history)
        return
    if not history:
        output.line(f"No change to {workspace.relative(absolute)} has been recorded.")
    with output.paged():
        for entry in history:
            who = ", ".join(f"{step.session} step {step.step}" for step in entry.steps) or "no step"
            output.line(
                (entry.change.path, "bold"),
                f"  {local_time(entry.at)}  {who} ({entry.attribution})",
                ("  undone" if entry.reversed else "", "yellow"),
            )
            output.line(("  - ", "red"), describe(entry.change.before))
            output.line(("  + ", "green"), describe(entry.change.after))
