"""Proposing a plan, and granting it within the limits on exposure."""

import os
import time

from ambervault.capture.steps import check_name
from ambervault.core.errors import RefusedError, UsageError
from ambervault.core.limits import Limits
from ambervault.core.recovery import Part, is_within_scope
from ambervault.core.recovery_events import (
    WORKSPACE,
    GrantIssued,
    GrantRevoked,
    RecoveryProposed,
    ScopeChanged,
)
from ambervault.core.undo_request import UndoRequest
from ambervault.govern.undo import Undo
from ambervault.recovery.attempts import ticket_of
from ambervault.recovery.incident import Incident
from ambervault.recovery.planning import Planner, digest_of
from ambervault.recovery.targets import Targets
from ambervault.store import listings
from ambervault.store.ledger import now, timestamp
from ambervault.store.rowsets import StoredRows

MAX_TTL = 7 * 24 * 3600


def propose(
    incident: Incident, targets: Targets, limits: Limits, request: UndoRequest, by: str, reason: str
) -> int:
    """Record a plan, and return its event's number. It changes nothing else."""
    store = incident.store
    planner = Planner(incident, targets, limits, request, preview=True, for_grant=True)
    files = Undo(store, limits, request, by, running_too=True, without=planner.by_rows).plan()
    parts = planner.parts
    if files.changes:
        count = sum(result.done for result in files.paths)
        part = Part(
            kind="files",
            target=".",
            repairs=count,
            points=count * store.index.position.policy.recovery.points.file,
            request=files.request,
            digest=files.digest,
            without=tuple(planner.by_rows),
        )
        parts = [part, *parts]
    store.append(
        RecoveryProposed(
            session=incident.id,
            by=by,
            reason=reason,
            digest=digest_of(parts),
            parts=parts,
            paths=[*files.paths, *planner.left],
            untracked=planner.untracked,
        )
    )
    return store.end.seq


def require_unfrozen(incident: Incident, scope: str) -> None:
    """Freezing a session freezes `sessions/ID`, and so leaves its recovery a way of its own."""
    frozen = {e.scope: e.frozen for e in incident.store.filed(WORKSPACE, ScopeChanged)}
    if incident.store.history.session(incident.id).state == "frozen":
        frozen[f"sessions/{incident.id}"] = True
    for outer in (outer for outer, is_frozen in frozen.items() if is_frozen):
        if is_within_scope(scope, outer):
            hint = f"A person can lift that with `amber recovery unfreeze {outer}`."
            raise RefusedError("scope_frozen", f"The scope {outer} is frozen.", hint)


def require_current(incident: Incident, plan: str, part: Part) -> None:
    """An insert has no precondition but absence, which does not show that it was never made."""
    for start, end in incident.attempts():
        overlaps = start.part.target == part.target and set(start.part.sources) & set(part.sources)
        if overlaps and end and end.repaired and end.seq > int(plan[1:]):
            message = f"{part.target} has been repaired since plan {plan} was made."
            raise RefusedError("stale_plan", message, "Make a new plan.")


def require_room(incident: Incident, points: int, ceiling: int | None) -> int:
    """Return what the incident will have spent. `ceiling` is what a person has accepted."""
    total, budget = incident.spent() + points, incident.store.index.position.policy.recovery.budget
    spending = f"This would take the incident to {total:,} risk points"
    if total > budget:
        message = f"{spending}, over its budget of {budget:,}."
        raise RefusedError("over_budget", message, "Plan less, or raise the budget in the policy.")
    if ceiling is not None and total > ceiling:
        hint = "A person can approve the plan with --escalate."
        raise RefusedError("approval_required", f"{spending}, past {ceiling:,}.", hint)
    return total


def approve(
    incident: Incident,
    targets: Targets,
    plan: RecoveryProposed,
    *,
    principal: str,
    by: str,
    ttl: int,
    operation: str | None,
    scope: str | None,
    escalate: bool,
) -> GrantIssued:
    store = incident.store
    operation, scope = operation or os.urandom(8).hex(), scope or f"recovery/{incident.id}"
    for kind, name in (("a principal", principal), ("an operation", operation), ("a scope", scope)):
        check_name(kind, name)
    if not 1 <= ttl <= MAX_TTL:
        raise UsageError("bad_ttl", f"A grant cannot last {ttl} seconds.", f"Give 1 to {MAX_TTL}.")
    if store.filed(f"operation/{operation}", GrantIssued):
        message = f"Operation {operation} belongs to another grant."
        raise RefusedError("operation_reused", message, "Give a new one, or none.")
    parts = listings.load_list(store.objects, plan.parts, Part)
    if not any(part.repairs for part in parts):
        raise RefusedError("empty_plan", "The plan repairs nothing.", "There is nothing to grant.")
    _require_sole(incident, f"r{plan.seq}")
    require_unfrozen(incident, scope)
    threshold = store.index.position.policy.recovery.threshold
    done = {a.start.part for a in incident.attempts() if a.is_done}
    points = sum(part.points for part in parts if part not in done)
    for part in parts:
        if part not in done:
            require_current(incident, f"r{plan.seq}", part)
    total = require_room(incident, points, None if escalate else threshold)
    grant = GrantIssued(
        session=incident.id,
        grant=f"g{store.end.seq + 1}",
        plan=f"r{plan.seq}",
        digest=plan.digest,
        principal=principal,
        operation=operation,
        expires_at=timestamp(time.time_ns() + ttl * 10**9),
        scope=scope.strip("/"),
        ceiling=max(total, threshold),
        by=by,
    )
    store.append(grant)  # first, so that no database holds a grant that the record does not
    try:
        for part in parts:
            if part.rows and part.repairs and part not in done:
                ticket = ticket_of(incident, grant, operation, part)
                targets[part.target].grant(ticket, StoredRows(store.objects, part.rows))
    except BaseException:
        store.append(GrantRevoked(session=incident.id, grant=grant.grant, by=by))
        raise
    return grant


def _require_sole(incident: Incident, plan: str) -> None:
    for other in incident.all(GrantIssued):
        if other.plan == plan and now() < other.expires_at and not incident.is_revoked(other.grant):
            message = f"Plan {plan} has the live grant {other.grant}."
            raise RefusedError("already_granted", message, "Use that, or revoke it first.")


def revoke(incident: Incident, targets: Targets, grant: GrantIssued, by: str) -> None:
    """The record comes first, so that a database that is down cannot keep a grant alive here."""
    if not incident.is_revoked(grant.grant):
        incident.store.append(GrantRevoked(session=incident.id, grant=grant.grant, by=by))
    for part in incident.parts(grant):
        if part.rows:
            targets[part.target].revoke(ticket_of(incident, grant, grant.operation, part))
