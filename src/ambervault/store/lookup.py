"""Turning the names that people give for sessions and steps into the records themselves."""

from ambervault.core.errors import AmberError, UsageError
from ambervault.core.undo_request import StepNumber
from ambervault.store.history import History, SessionInfo, StepInfo


def find_session(history: History, reference: str) -> SessionInfo:
    """Accept a name, an id, a unique prefix of either, or `last`."""
    if reference == "last":
        idle = (session for session in history.newest(1) if session.kind == "agent")
        session = next(history.latest("agent"), None) or next(idle, None)
        if session is None:
            raise AmberError(
                "no_session", "No command has run here yet.", "Start with `amber run -- COMMAND`."
            )
        return session
    if not reference.isprintable() or not reference:
        raise _unknown(reference)
    if session := history.named(reference):
        return session
    matches = history.starting_with(reference)
    matches = [match for match in matches if match.id == reference] or matches
    if len(matches) > 1:
        names = ", ".join(match.title for match in matches)
        raise UsageError(
            "ambiguous_session", f"{reference!r} could be any of: {names}.", "Type more of it."
        )
    if not matches:
        raise _unknown(reference)
    return matches[0]


def _unknown(reference: str) -> AmberError:
    return AmberError(
        "unknown_session", f"There is no session {reference!r}.", "`amber sessions` lists them."
    )


def find_undo(history: History, reference: str | None) -> SessionInfo:
    """Return the named undo, or else the newest that has not been redone."""
    if reference is not None and reference != "last":
        session = find_session(history, reference)
        if session.kind != "undo":
            raise UsageError(
                "not_an_undo",
                f"Session {reference} is not an undo.",
                "`amber sessions` lists them.",
            )
        return session
    newest = None
    for session in history.latest("undo"):
        newest = newest or session
        changes = history.changes(history.steps(session.id))
        if any(not recorded.reversed and not recorded.change.is_noop for recorded in changes):
            return session
        has_only_rows = not session.changes and session.label.startswith("repair ")
        if has_only_rows and not history.taking_back(session.id):
            return session
    if newest is None:
        raise AmberError(
            "no_undo", "Nothing has been undone here.", "`amber sessions` lists what ran."
        )
    return newest


def find_steps(
    history: History,
    session: SessionInfo,
    step: StepNumber | None = None,
    from_step: StepNumber | None = None,
    turn: StepNumber | None = None,
) -> list[StepInfo]:
    """Return one step, those from one on, those of one turn, or all."""
    if sum(choice is not None for choice in (step, from_step, turn)) > 1:
        raise UsageError("usage", "Steps were chosen in several ways.", "Give one of them.")
    if turn is not None:
        number = _numbered(session, "turn", turn, session.turns)
        return [found for found in history.steps(session.id) if found.turn == number]
    given = from_step if step is None else step
    if given is None:
        return history.steps(session.id)
    number = _numbered(session, "step", given, session.steps)
    return history.steps(session.id, number, session.steps if step is None else number)


def _numbered(session: SessionInfo, what: str, given: StepNumber, count: int) -> int:
    number = count if given == "last" else given
    if not 1 <= number <= count:
        raise AmberError(
            f"unknown_{what}",
            f"Session {session.title} has no {what} {given}.",
            f"`amber log {session.id}` lists its {count}.",
        )
    return number
