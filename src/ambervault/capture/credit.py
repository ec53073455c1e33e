"""Turning changes into events: one for each group that has the same maker."""

from collections.abc import Iterator, Sequence

from ambervault.capture.gates import Gates
from ambervault.capture.repositories import Repositories
from ambervault.core.attribution import Claim, attribute
from ambervault.core.changes import Attribution, Change, StepId
from ambervault.core.events import (
    AnyEvent,
    ChangesRecorded,
    PolicyDecided,
    PolicyViolated,
    StepFinished,
)
from ambervault.core.policy import violations
from ambervault.core.spans import Trace
from ambervault.store.history import StepInfo
from ambervault.store.store import Store
from ambervault.system.locks import Beacon

_Credit = tuple[Attribution, tuple[StepId, ...]]


class Credit:
    """`then` are the events that will follow in the same append."""

    def __init__(
        self, store: Store, gates: Gates, running: Sequence[StepInfo], then: Sequence[AnyEvent]
    ) -> None:
        self._store = store
        self._gates = gates
        self._decisions = {step.id: step.decision for step in running}
        done = {
            StepId(event.session or "", event.step)
            for event in then
            if type(event) is StepFinished and event.outcome == "finished"
        }
        self._claims = [self._claim(step, step.id in done) for step in running]

    def _claim(self, step: StepInfo, succeeded: bool) -> Claim:
        beacon, gate = self._store.layout.beacon(step.session, step.step), step.protection.gate
        covered = gate in self._gates.seeing
        in_doubt = (
            Beacon.is_flagged(beacon) or not Beacon.is_lit(beacon) or bool(gate and not covered)
        )
        return Claim(
            step.id, step.tool.declared if step.tool else None, in_doubt, succeeded, covered
        )

    def refusals(self) -> list[AnyEvent]:
        """Return a decision for each write that a gate refused. They go first in the append."""
        found = (
            (delivery.handover.session, refusal)
            for delivery in self._gates.deliveries
            for refusal in delivery.handover.refusals
        )
        return [
            PolicyDecided(
                session=session,
                decision=f"d{seq}",
                action="write",
                subject=refusal.path[:1000],
                effect="deny",
                rule=refusal.rule,
                reason=refusal.reason,
                policy=self._store.index.position.policy_seq,
                approved_by=None,
            )
            for seq, (session, refusal) in enumerate(found, self._store.end.seq + 1)
        ]

    def events(
        self, traced: Sequence[tuple[Change, tuple[Trace, ...]]], repositories: Repositories
    ) -> Iterator[AnyEvent]:
        """Yield the events for changes that are all to different paths."""
        by_path = any(claim.declared for claim in self._claims)
        known: dict[tuple[Trace, ...], _Credit] = {}
        groups: dict[_Credit, list[Change]] = {}
        for change, traces in traced:
            if by_path or traces not in known:
                known[traces] = attribute(change, self._claims, traces)
            groups.setdefault(known[traces], []).append(change)
        for (attribution, steps), group in groups.items():
            for part in repositories.split_work(group) if steps else [group]:
                if part:
                    yield from self._recorded(attribution, steps, part)

    def _recorded(
        self, attribution: Attribution, steps: tuple[StepId, ...], changes: list[Change]
    ) -> Iterator[AnyEvent]:
        sessions = {step.session for step in steps}
        session = next(iter(sessions)) if len(sessions) == 1 else None
        yield ChangesRecorded(
            session=session,
            attribution=attribution,
            steps=steps,
            decisions=tuple(self._decisions.get(step, "") for step in steps),
            changes=changes,
        )
        if steps and (found := violations(self._store.index.position.policy, changes)):
            yield PolicyViolated(session=session, steps=steps, violations=found)
