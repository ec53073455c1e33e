from argparse import ArgumentParser, Namespace
from itertools import groupby

from ambervault.cli.arguments import add_session
from ambervault.cli.context import Context
from ambervault.cli.reports import print_session, refusal_row, step_row
from ambervault.core.words import describe, local_time, shorten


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
    refusals = workspace.audit.refusals(session.id)
    prompts = workspace.prompts(session.id)
    if output.as_json:
        turns = [{"turn": turn, "prompt": prompt} for turn, prompt in prompts.items()]
        context.json(session=session, turns=turns, steps=steps, refusals=refusals)
        return
    print_session(output, session)
    for turn, own in groupby(steps, lambda step: step.turn):
        if turn:
            output.line((f"Turn {turn}: {shorten(prompts[turn], 100)}", "bold"))
        output.table([step_row(step) for step in own])
    output.table([refusal_row(refusal) for refusal in refusals])


def _path(context: Context, path: str, reference: str | None) -> None:
    workspace, output = context.workspace(), context.output
    (absolute,) = context.paths([path])
    history = workspace.history(absolute)
    if reference:
        only = workspace.session(reference).id
        history = [entry for entry in history if any(author.session == only for author in entry.by)]
    if output.as_json:
        context.json(path=workspace.relative(absolute), changes=history)
        return
    if not history:
        output.line(f"No change to {workspace.relative(absolute)} has been recorded.")
    with output.paged():
        for entry in history:
            output.line(
                (entry.change.path, "bold"),
                f"  {local_time(entry.at)}  {entry.attribution}",
                ("  undone" if entry.reversed else "", "yellow"),
            )
            for author in entry.by:
                task = f" ({shorten(author.intent)})" if author.intent else ""
                where = f"session {author.name or author.session}{task}, step {author.step}"
                output.line(f"  by {author.owner}, {where}: {shorten(author.label)}")
            output.line(("  - ", "red"), describe(entry.change.before))
            output.line(("  + ", "green"), describe(entry.change.after))
