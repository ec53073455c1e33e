"""Recording a try at a part: its intent before the target is touched, and then its outcome."""

from collections.abc import Mapping
from contextlib import suppress

from ambervault.capture.steps import new_session
from ambervault.core.changes import Change, StepId
from ambervault.core.errors import AmberError, IntegrityError, RefusedError
from ambervault.core.events import AnyEvent, ChangesRecorded
from ambervault.core.recovery import Conflict, Part, RepairOutcome
from ambervault.core.recovery_events import GrantIssued, RepairFinished, RepairStarted
from ambervault.core.rows import kind_of
from ambervault.core.states import Database, same
from ambervault.databases.target import Completion, NotRunError, Ticket, is_postgres
from ambervault.govern.live import look
from ambervault.recovery.incident import Incident, by_id
from ambervault.recovery.targets import Targets
from ambervault.store.history import SessionInfo
from ambervault.store.objects import Batch
from ambervault.store.rowsets import StoredRows
from ambervault.system.handles import Handles

_NEVER = "9999-01-01T00:00:00Z"


def open_undo(incident: Incident, target: SessionInfo, owner: str) -> str:
    """Start the session that records what is taken back."""
    kind = "redo" if target.kind == "undo" else "undo"
    event = new_session(incident.store, kind, None, owner, "", target.limits, target.id)  # type: ignore[arg-type]
    incident.store.append(event)
    return event.session or ""


def ticket_of(incident: Incident, grant: GrantIssued | None, operation: str, part: Part) -> Ticket:
    """A person's own undo has no grant but their confirmation."""
    workspace = incident.store.layout.workspace
    if grant is None:
        return Ticket(
            f"{workspace}/{operation}", operation, None, _NEVER, incident.id, "", part.sources
        )
    name = f"{workspace}/{grant.grant}"
    return Ticket(
        name,
        grant.operation,
        grant.principal,
        grant.expires_at,
        incident.id,
        f"{workspace}/{grant.scope}",
        part.sources,
    )


def _ticket(incident: Incident, start: RepairStarted) -> Ticket:
    grant = by_id(incident.store, start.grant, GrantIssued) if start.grant else None
    return ticket_of(incident, grant, start.operation, start.part)


def start(
    incident: Incident,
    undo: str,
    part: Part,
    operation: str,
    grant: str | None = None,
    reservation: str | None = None,
) -> RepairStarted:
    event = RepairStarted(
        seq=incident.store.end.seq + 1,
        session=undo,
        incident=incident.id,
        grant=grant,
        operation=operation,
        part=part,
        reservation=reservation,
    )
    incident.store.append(event)
    return event


def finish(
    incident: Incident,
    started: RepairStarted,
    outcome: RepairOutcome,
    *,
    repaired: int = 0,
    points: int = 0,
    conflicts: Mapping[int, str] | None = None,
    mark: int = 0,
    detail: str = "",
) -> RepairFinished:
    """A part that is not files becomes a step of its undo here."""
    store, part = incident.store, started.part
    is_step = outcome == "done" and part.kind != "files"
    end = RepairFinished(
        session=started.session,
        incident=incident.id,
        attempt=started.seq,
        target=part.target,
        step=store.history.session(started.session or "").steps + 1 if is_step else 0,
        outcome=outcome,
        repaired=repaired,
        points=points,
        conflicts=[Conflict(*conflict) for conflict in sorted((conflicts or {}).items())],
        mark=mark,
        detail=detail[:1000],
    )
    store.append(end, *(_file_change(incident, started, end) if is_step and part.rows else ()))
    return end


def _file_change(incident: Incident, started: RepairStarted, end: RepairFinished) -> list[AnyEvent]:
    """Bring the tree up to a repaired file, so that no open step is credited with the repair."""
    store, part = incident.store, started.part
    before = None if is_postgres(part.target) else store.tree.state(part.target)
    if not isinstance(before, Database):
        return []
    batch = Batch(store.objects, 1)
    with Handles(store.root) as handles:
        after = look(store, handles, part.target, batch, before).state
    store.publish(batch)
    if not isinstance(after, Database) or same(before, after):
        return []
    # The change that follows a repair's event stands for it among the path's changes.
    own = {found.seq for found in store.history.changes_to(part.target)}
    reverses = tuple(
        n for seq in part.sources for n in [seq if seq in own else seq + 1] if n in own
    )
    is_whole = not (end.conflicts or part.blocked)
    change = Change(part.target, before, after, "superseded", reverses=reverses if is_whole else ())
    step = StepId(started.session or "", end.step)
    return [
        ChangesRecorded(
            session=step.session,
            attribution="gated",
            steps=(step,),
            decisions=("",),
            changes=[change],
        )
    ]


def repair_rows(incident: Incident, targets: Targets, started: RepairStarted) -> RepairFinished:
    part = started.part
    assert part.rows
    try:
        repairs = StoredRows(incident.store.objects, part.rows)
        completion = targets[part.target].run(_ticket(incident, started), repairs)
    except AmberError as error:
        # An error at the commit, or a lost connection, says nothing. Only the receipt does.
        if not isinstance(error, NotRunError) or error.code == "database_busy":
            finish(incident, started, "not_run", detail=error.message)
        raise
    return completed(incident, started, completion)


def completed(incident: Incident, started: RepairStarted, completion: Completion) -> RepairFinished:
    part, (conflicts, mark) = started.part, completion
    repaired, points = part.repairs, part.points
    if conflicts and part.rows:
        repairs = StoredRows(incident.store.objects, part.rows)
        prices = incident.store.index.position.policy.recovery.points
        for repair in repairs:
            if repair.group in conflicts:
                repaired -= 1
                points -= getattr(prices, kind_of(repairs.tables[repair.table], repair))
    return finish(
        incident,
        started,
        "done",
        repaired=repaired,
        points=max(points, 0),
        conflicts=conflicts,
        mark=mark,
    )


def settle(incident: Incident, targets: Targets) -> dict[str, str]:
    """Learn from the databases' receipts what became of repairs whose outcome is not on record.

    Returns why, for each database that could not be asked.
    """
    failures = {}
    for grant in incident.all(GrantIssued):
        _take_up_direct_runs(incident, targets, grant)
    for started, end in incident.attempts():
        if end is None and started.part.rows:
            try:
                completion = targets[started.part.target].completion(_ticket(incident, started))
            except AmberError as error:
                if isinstance(error, IntegrityError):
                    raise
                failures[started.part.target] = f"a repair's outcome is unknown. {error.message}"
                continue
            if completion:
                completed(incident, started, completion)
            else:
                finish(incident, started, "not_run", detail="the database has no receipt")
    return failures


def _take_up_direct_runs(incident: Incident, targets: Targets, grant: GrantIssued) -> None:
    """A worker may have called PostgreSQL itself. Start an attempt, for its receipt to finish."""
    tried = {a.start.part for a in incident.attempts() if a.is_done or a.is_unknown}
    for part in incident.parts(grant):
        if is_postgres(part.target) and part not in tried:
            with suppress(NotRunError, RefusedError):  # taking in its journal reports that
                if targets[part.target].completion(
                    ticket_of(incident, grant, grant.operation, part)
                ):
                    undo = open_undo(incident, incident.session, grant.principal)
                    start(incident, undo, part, grant.operation, grant.grant)
