from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from ambervault.cli.arguments import Actions, add_session
from ambervault.cli.context import Context
from ambervault.cli.progress import ProgressBar
from ambervault.cli.reports import print_review
from ambervault.core.words import shorten
from ambervault.workspace.governance import Governance, RunningProcess


def configure(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    start = actions.add("start", _start, "Start a session, for patches or for `run --session`")
    start.add_argument("name", metavar="NAME", help="what to call it")
    start.add_argument("--intent", default="", metavar="TEXT", help="what it is for")
    start.add_argument("--owner", metavar="NAME", help="the agent's name; default: yours")
    add_session(actions.add("review", _review, "Show its decisions, and what needs a person"))
    for name, change, summary in (
        (
            "freeze",
            Governance.freeze,
            "Refuse its further steps and writes, and list its processes",
        ),
        ("unfreeze", Governance.unfreeze, "Let it work again"),
        ("end", Governance.end, "Close it"),
    ):
        action = actions.add(name, _set_state, summary)
        action.add_argument("session", metavar="SESSION", help="a name, an id, or last")
        action.set_defaults(change=change)


def _start(context: Context, arguments: Namespace) -> int:
    workspace, bar = context.workspace(create=True), ProgressBar()
    try:
        session = workspace.start_session(
            arguments.name, intent=arguments.intent, owner=arguments.owner, progress=bar
        )
    finally:
        bar.clear()
    info = workspace.session(session.id)
    if context.output.as_json:
        context.json(info, session=info.id)
    else:
        context.output.line(f"Session {info.title} ({info.id}) is {info.state}.")
    return 0


def _review(context: Context, arguments: Namespace) -> int:
    review = context.workspace().audit.review(arguments.session)
    if context.output.as_json:
        context.json(review)
    else:
        print_review(context.output, review)
    return 0


def _set_state(context: Context, arguments: Namespace) -> int:
    workspace, output = context.workspace(), context.output
    change: Callable[[Governance, str], list[RunningProcess]] = arguments.change
    session = workspace.session(arguments.session).id
    processes = change(workspace.governance, session)
    info = workspace.session(session)
    if output.as_json:
        context.json(session=session, state=info.state, processes=processes)
        return 0
    output.line(f"Session {info.title} is {info.state}.")
    if processes:
        output.line(("These of its processes still run, and can still write directly:", "yellow"))
        output.table([[str(p.pid), shorten(p.command, 100)] for p in processes], "  ")
    return 0
