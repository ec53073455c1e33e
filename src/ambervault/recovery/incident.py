"""All that the ledger says of the recovery from one agent's session."""

import re
from typing import NamedTuple, TypeVar

from ambervault.core import recovery_events as events
from ambervault.core.errors import AmberError
from ambervault.core.events import AnyEvent
from ambervault.core.recovery import Conflict, Part
from ambervault.core.recovery_events import GrantIssued, RepairFinished, RepairStarted
from ambervault.store import listings
from ambervault.store.history import SessionInfo
from ambervault.store.store import Store

Kind = TypeVar("Kind", bound=AnyEvent)


class Attempt(NamedTuple):
    """One try at one part. It has no end if its executor died."""

    start: RepairStarted
    end: RepairFinished | None

    @property
    def is_done(self) -> bool:
        return self.end is not None and self.end.outcome == "done"

    @property
    def is_unknown(self) -> bool:
        return self.end is None or self.end.outcome == "unknown"


class Incident:
    def __init__(self, store: Store, session: SessionInfo) -> None:
        """`session` may be any undo or redo of the agent's."""
        while session.target:
            session = store.history.session(session.target)
        self.store = store
        self.session = session
        self.id = session.id

    def all(self, kind: type[Kind]) -> list[Kind]:
        return self.store.filed(self.id, kind)

    def attempts(self, operation: str | None = None) -> list[Attempt]:
        ends = {end.attempt: end for end in self.all(RepairFinished)}
        starts = (s for s in self.all(RepairStarted) if operation in (None, s.operation))
        return [Attempt(start, ends.get(start.seq)) for start in starts]

    def spent(self) -> int:
        """Return the risk points of its grants' repairs. One of unknown outcome counts in full."""
        return sum(
            start.part.points if end is None or end.outcome == "unknown" else end.points
            for start, end in self.attempts()
            if start.grant
        )

    def is_revoked(self, grant: str) -> bool:
        return any(revoked.grant == grant for revoked in self.all(events.GrantRevoked))

    def parts(self, grant: GrantIssued) -> list[Part]:
        plan = by_id(self.store, grant.plan, events.RecoveryProposed)
        return listings.load_list(self.store.objects, plan.parts, Part)

    def conflicts(self, end: RepairFinished) -> dict[int, str]:
        found = listings.load_list(self.store.objects, end.conflicts, Conflict)
        return {conflict.group: conflict.reason for conflict in found}


_NOUNS: dict[type, tuple[str, str]] = {
    events.RecoveryProposed: ("r", "plan"),
    GrantIssued: ("g", "grant"),
    events.EffectRecorded: ("e", "effect"),
}


def by_id(store: Store, name: str, kind: type[Kind]) -> Kind:
    """The id of a plan, a grant or an effect is a letter and its event's number."""
    letter, noun = _NOUNS[kind]
    number = re.fullmatch(letter + "([1-9][0-9]{0,14})", name)
    for event in store.events(None, int(number[1]) - 1, 1) if number else ():
        if isinstance(event, kind):
            return event
    message = f"There is no {noun} {name[:40]!r}."
    raise AmberError(f"unknown_{noun}", message, "`amber recovery report` lists them.")
