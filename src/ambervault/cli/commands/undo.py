from argparse import ArgumentParser, Namespace

from ambervault.cli import undoing
from ambervault.cli.arguments import add_session, add_steps
from ambervault.cli.context import Context
from ambervault.core.errors import RefusedError
from ambervault.core.words import shorten
from ambervault.store.history import SessionInfo


def configure(parser: ArgumentParser) -> None:
    add_session(parser, default=None)
    add_steps(parser)
    parser.add_argument(
        "--include-ambiguous", action="store_true", help="also what someone else may have done"
    )
    parser.add_argument(
        "--include-ungated", action="store_true", help="also what changed between the steps"
    )
    undoing.add_options(parser)


def run(context: Context, arguments: Namespace) -> int:
    options = undoing.common_options(context, arguments)
    options["step"], options["from_step"] = arguments.step, arguments.from_step
    options["turn"] = arguments.turn
    options["include_ambiguous"] = arguments.include_ambiguous
    options["include_ungated"] = arguments.include_ungated
    return undoing.take_back(context, arguments, _choose(context, arguments.session), options)


def _choose(context: Context, reference: str | None) -> SessionInfo:
    workspace = context.workspace()
    session = workspace.session("last" if reference is None else reference)
    others = workspace.overlapping(session.id) if reference is None else []
    if not others:
        return session
    candidates = [session, *others]
    if context.can_ask:
        context.output.line("These sessions were at work at the same time:")
        context.output.table([[c.id, c.name or "", shorten(c.label)] for c in candidates], "  ")
        if answer := context.ask("Which one is to be undone?"):
            return workspace.session(answer)
    names = ", ".join(candidate.title for candidate in candidates)
    raise RefusedError(
        "which_session",
        f"Several sessions were at work at the same time: {names}.",
        "Name one: `amber undo SESSION`.",
    )
