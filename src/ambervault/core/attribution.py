"""How we know who made a change."""

from collections.abc import Sequence
from typing import NamedTuple

from ambervault.core.changes import BACKGROUND, Attribution, Change, StepId
from ambervault.core.spans import Trace
from ambervault.core.states import Absent, Directory


class Claim(NamedTuple):
    """A step that was open while a change was made."""

    step: StepId
    declared: tuple[str, ...] | None
    """The only paths that it may write, or None if it may write any."""
    in_doubt: bool
    """It was interactive, spanned a permission prompt or lost its owner."""
    succeeded: bool
    """It has just reported that it did its work."""
    covered: bool = False
    """A gate gives notice of all its writes."""


def attribute(
    change: Change, claims: Sequence[Claim], traces: Sequence[Trace] = ()
) -> tuple[Attribution, tuple[StepId, ...]]:
    """Return a change's attribution, and the steps that may have made it."""
    uncovered = [claim for claim in claims if not claim.covered]
    if not traces:
        return _by_steps(change, uncovered)
    writers = dict.fromkeys(claim for trace in traces for claim in _writers(change, claims, trace))
    steps = tuple(claim.step for claim in writers)
    certainties = {trace.certainty for trace in traces}
    if "mixed" in certainties or len({step.session for step in steps}) > 1:
        return "ambiguous", steps
    if "shared" in certainties:
        return _by_steps(change, list(dict.fromkeys([*writers, *uncovered])))
    return "traced", steps


def _writers(change: Change, claims: Sequence[Claim], trace: Trace) -> list[Claim]:
    own = [claim for claim in claims if claim.step in trace.steps]
    return (
        [claim for claim in own if _names(claim, change)]
        or [claim for claim in own if claim.declared is None]
        or [Claim(StepId(trace.session, BACKGROUND), None, in_doubt=True, succeeded=False)]
    )


def _by_steps(change: Change, claims: Sequence[Claim]) -> tuple[Attribution, tuple[StepId, ...]]:
    named = [claim for claim in claims if _names(claim, change)]
    # An edit that is known to have been made outweighs another session's command.
    sessions = {claim.step.session for claim in named if claim.succeeded}
    able = [
        claim
        for claim in claims
        if claim in named
        or (claim.declared is None and (not sessions or claim.step.session in sessions))
    ]
    steps = tuple(claim.step for claim in able)
    if not able:
        return "ungated", ()
    if any(claim.in_doubt for claim in able) or len({step.session for step in steps}) > 1:
        return "ambiguous", steps
    return "declared" if named else "inferred", steps


def _names(claim: Claim, change: Change) -> bool:
    """Naming a file also names the folders that are made for it, or that go with it."""
    if not claim.declared:
        return False
    if change.path in claim.declared:
        return True
    comes_or_goes = {type(change.before), type(change.after)} == {Absent, Directory}
    return comes_or_goes and any(path.startswith(f"{change.path}/") for path in claim.declared)
