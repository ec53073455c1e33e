"""Plans, grants and receipts as callers see them, and the report that ties them together."""

from typing import Literal

from msgspec.structs import replace

from ambervault.core.errors import AmberError, IntegrityError
from ambervault.core.paths import ROOT
from ambervault.core.recovery import Part, RowConflict
from ambervault.core.recovery_events import (
    ConflictsAccepted,
    EffectRecorded,
    GrantIssued,
    RecoveryProposed,
    RowsRecorded,
)
from ambervault.core.redaction import Redactor
from ambervault.core.results import PathResult, Status
from ambervault.core.states import Database, Record, same
from ambervault.govern.present import Present
from ambervault.recovery import showing
from ambervault.recovery.incident import Attempt, Incident, by_id
from ambervault.recovery.rows import Repaired
from ambervault.recovery.targets import Targets
from ambervault.store import listings
from ambervault.store.ledger import now
from ambervault.store.rowsets import StoredRows


class RecoveryPlan(Record, frozen=True, kw_only=True, omit_defaults=False):
    plan: str
    session: str
    at: str
    by: str
    reason: str
    digest: str
    points: int
    parts: list[Part]
    paths: list[PathResult]
    """Its files, its requests, and all that is beyond its reach."""
    conflicts: list[RowConflict]
    untracked: list[PathResult]


class Grant(Record, frozen=True, kw_only=True, omit_defaults=False):
    grant: str
    plan: str
    state: Literal["live", "expired", "revoked"]
    principal: str
    session: str
    """With `origins`, the original operations."""
    origins: list[int]
    resources: list[str]
    digest: str
    """Binds each row or path, its permitted mutation and its precondition."""
    expires_at: str
    operation: str
    scope: str
    by: str


class PartReceipt(Record, frozen=True, kw_only=True, omit_defaults=False):
    target: str
    kind: str
    outcome: Literal["done", "not_run", "unknown"]
    grant: str | None
    operation: str | None
    at: str | None
    origins: tuple[int, ...]
    repaired: int
    conflicts: int
    points: int
    detail: str
    holding: int | None = None
    """In a report: how many of the repairs still hold, if that could be checked."""


class Receipt(Record, frozen=True, kw_only=True, omit_defaults=False):
    """Evidence of what a grant did. It says nothing of the state now."""

    status: Status
    grant: str
    operation: str
    undo: str | None
    parts: list[PartReceipt]
    conflicts: list[RowConflict]
    replayed: bool


class RecoveryReport(Record, frozen=True, kw_only=True, omit_defaults=False):
    status: Status
    session: str
    plans: list[RecoveryPlan]
    grants: list[Grant]
    receipts: list[PartReceipt]
    conflicts: list[RowConflict]
    """Those that are open."""
    unknown: list[PartReceipt]
    pending: list[str]
    """The targets of the newest plan that have not been repaired, and those that no plan covers."""
    irreversible: list[PathResult]
    out_of_reach: list[PathResult]
    untracked: list[PathResult]
    spent: int
    budget: int


class Reporter:
    def __init__(self, incident: Incident, redactor: Redactor) -> None:
        self._incident, self._redactor = incident, redactor
        self._store, self._objects = incident.store, incident.store.objects

    def plan(self, event: RecoveryProposed) -> RecoveryPlan:
        parts = listings.load_list(self._objects, event.parts, Part)
        return RecoveryPlan(
            plan=f"r{event.seq}",
            session=self._incident.id,
            at=event.at,
            by=event.by,
            reason=listings.load_text(self._objects, event.reason),
            digest=event.digest,
            points=sum(part.points for part in parts),
            parts=parts,
            paths=listings.load_list(self._objects, event.paths, PathResult)
            + [self._request(part) for part in parts if part.kind == "effect"],
            conflicts=[conflict for part in parts for conflict in self._conflicts(part, {})],
            untracked=listings.load_list(self._objects, event.untracked, PathResult),
        )

    def _request(self, part: Part) -> PathResult:
        effect = by_id(self._store, part.target, EffectRecorded)
        assert effect.compensation
        what = listings.load_text(self._objects, effect.description)
        body = f", with the body {effect.body.sha256}" if effect.body else ""
        request = f"{effect.compensation.method} {effect.compensation.url}{body}"
        return PathResult(part.target, "restored", f"{what}: {request}")

    def _conflicts(self, part: Part, found: dict[int, str]) -> list[RowConflict]:
        if part.rows is None:
            return [RowConflict(part.target, "", "", reason) for reason in found.values()]
        if not (found or part.blocked):
            return []
        repairs = StoredRows(self._objects, part.rows)
        return list(showing.conflicts(part.target, repairs, found, self._redactor))

    def grant(self, event: GrantIssued) -> Grant:
        parts, is_live = self._incident.parts(event), now() < event.expires_at
        copied = ("grant", "plan", "principal", "digest", "expires_at", "operation", "scope", "by")
        return Grant(
            state="revoked"
            if self._incident.is_revoked(event.grant)
            else "live"
            if is_live
            else "expired",
            session=self._incident.id,
            origins=sorted({seq for part in parts for seq in part.sources}),
            resources=[part.target for part in parts],
            **{name: getattr(event, name) for name in copied},
        )

    def _part(self, part: Part, attempt: Attempt | None, holding: int | None = None) -> PartReceipt:
        start, end = attempt or (None, None)
        is_done = bool(attempt and attempt.is_done)
        return PartReceipt(
            target=part.target,
            kind=part.kind,
            outcome=end.outcome if end else "unknown" if start else "not_run",
            grant=start.grant if start else None,
            operation=start.operation if start else None,
            at=end.at if end else None,
            origins=part.sources,
            repaired=end.repaired if end else 0,
            conflicts=part.blocked + (part.repairs - end.repaired if end and is_done else 0),
            points=end.points if end else 0,
            detail=end.detail if end else "",
            holding=holding,
        )

    def _found(self, attempt: Attempt | None) -> dict[int, str]:
        return self._incident.conflicts(attempt.end) if attempt and attempt.end else {}

    def receipt(self, grant: GrantIssued, *, replayed: bool) -> Receipt:
        latest = {attempt.start.part: attempt for attempt in self._incident.attempts()}
        parts = [(part, latest.get(part)) for part in self._incident.parts(grant)]
        receipts = [self._part(part, attempt) for part, attempt in parts]
        plan = by_id(self._store, grant.plan, RecoveryProposed)
        paths = listings.load_list(self._objects, plan.paths, PathResult)
        whole = all(r.outcome == "done" and not r.conflicts for r in receipts)
        return Receipt(
            status="complete" if whole and all(path.done for path in paths) else "partial",
            grant=grant.grant,
            operation=grant.operation,
            undo=next((attempt.start.session for _, attempt in parts if attempt), None),
            parts=receipts,
            conflicts=[c for part, a in parts for c in self._conflicts(part, self._found(a))],
            replayed=replayed,
        )

    def report(self, targets: Targets) -> RecoveryReport:
        incident = self._incident
        reach, tried = targets.take_in(incident), incident.attempts()
        proposals = incident.all(RecoveryProposed)
        plans = [self.plan(event) for event in proposals]
        done = {attempt.start.part: attempt for attempt in tried if attempt.is_done}
        newest = plans[-1].parts if plans else []
        accepted = max((event.seq for event in incident.all(ConflictsAccepted)), default=0)
        # A later plan for the same changes lists again whatever is still in conflict.
        rulings: list[tuple[int, Part, Attempt | None]] = [
            (a.start.seq, p, a) for p, a in done.items()
        ]
        rulings += [(proposals[-1].seq, part, None) for part in newest if part not in done]
        last = {
            (part.target, part.sources): (seq, part, a)
            for seq, part, a in sorted(rulings, key=lambda r: r[0])
        }
        conflicts = [
            conflict
            for seq, part, attempt in last.values()
            if seq > accepted
            for conflict in self._conflicts(part, self._found(attempt))
        ]
        effects = {f"e{effect.seq}": effect for effect in incident.all(EffectRecorded)}
        named = {*effects, *(result.path for result in reach.left)}
        left = [p for p in (plans[-1].paths if plans else []) if not p.done and p.path not in named]
        if plans and proposals[-1].seq > accepted:
            conflicts += (
                RowConflict(p.path, "", "", p.reason) for p in left if p.result == "conflict"
            )
        pending = {part.target for part in newest if part.repairs and part not in done}
        settled = {part.target for part in done}
        pending |= {name for name, e in effects.items() if e.compensation and name not in settled}
        pending |= (
            self._unplanned({seq for part in (*done, *newest) for seq in part.sources})
            if done
            else set()
        )
        receipts = [self._part(p, a, self._holding(a, targets)) for p, a in done.items()]
        report = RecoveryReport(
            status="nothing",
            session=incident.id,
            plans=plans,
            grants=[self.grant(event) for event in incident.all(GrantIssued)],
            receipts=receipts,
            conflicts=conflicts,
            unknown=[self._part(a.start.part, a) for a in tried if a.is_unknown],
            pending=sorted(pending),
            irreversible=[
                PathResult(name, "unrecoverable", listings.load_text(self._objects, e.description))
                for name, e in effects.items()
                if e.compensation is None
            ],
            out_of_reach=reach.left + [path for path in left if path.result != "conflict"],
            untracked=reach.untracked,
            spent=incident.spent(),
            budget=self._store.index.position.policy.recovery.budget,
        )
        is_open = (
            conflicts or pending or report.unknown or report.irreversible or report.out_of_reach
        )
        return replace(report, status="partial" if is_open else "complete" if done else "nothing")

    def _unplanned(self, covered: set[int]) -> set[str]:
        """Return the targets with changes that no plan has dealt with, such as another step's."""
        incident, history = self._incident, self._store.history
        found = {e.database for e in incident.all(RowsRecorded) if e.rows and e.seq not in covered}
        for recorded in history.changes(history.steps(incident.id), background=True):
            is_covered = recorded.seq in covered and isinstance(recorded.change.before, Database)
            if recorded.change.is_shown and not (recorded.reversed or is_covered):
                found.add(ROOT)
        return found

    def _holding(self, attempt: Attempt, targets: Targets) -> int | None:
        part, history = attempt.start.part, self._store.history
        if not self._store.is_writable:
            return None
        if part.kind == "files":
            found = history.changes(history.steps(attempt.start.session or ""))
            changes = [r.change for r in found if r.change.is_shown]
            present = Present(self._store, {change.path for change in changes})
            return sum(same(present.state(change.path), change.after) for change in changes)
        try:
            repaired = Repaired(self._incident, attempt) if part.rows else None
            return targets[part.target].count_holding(repaired) if repaired else None
        except AmberError as error:
            if isinstance(error, IntegrityError):
                raise
            return None
