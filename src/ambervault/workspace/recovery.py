"""Recovery under authority: an agent proposes, an approver grants, and an executor runs."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from ambervault.capture.steps import check_name
from ambervault.core import recovery_events as events
from ambervault.core.errors import UsageError
from ambervault.core.recovery_events import GrantIssued, RecoveryProposed
from ambervault.core.undo_request import UndoRequest
from ambervault.recovery import grants
from ambervault.recovery.budgets import Budget
from ambervault.recovery.execution import Execution, Finding
from ambervault.recovery.incident import Incident, by_id
from ambervault.recovery.recording import RowOperation, record_rows
from ambervault.recovery.report import Grant, Receipt, RecoveryPlan, RecoveryReport, Reporter
from ambervault.recovery.targets import Targets
from ambervault.workspace.access import Access
from ambervault.workspace.locked import LockedWorkspace
from ambervault.workspace.settings import StrPath

DEFAULT_TTL = 900


def propose(
    locked: LockedWorkspace, request: UndoRequest, reason: str, url: str | None
) -> RecoveryPlan:
    store, session = locked.store, locked.session(request.session)
    if session.kind != "agent":
        message = f"Session {session.id} records an undo or a redo."
        raise UsageError("not_an_agent", message, "`amber redo` takes back a recovery.")
    incident, own = Incident(store, session), locked.own_session()
    by = f"session {own.title}" if own else locked.caller.name
    with locked.request("propose a recovery", session.id):
        masked = locked.scrubber.scrub(reason)
        seq = grants.propose(
            incident, Targets(store, url), locked.settings.limits, request, by, masked
        )
    return _reporter(locked, incident).plan(by_id(store, f"r{seq}", RecoveryProposed))


def _reporter(locked: LockedWorkspace, incident: Incident) -> Reporter:
    return Reporter(incident, locked.scrubber.redactor)


@contextmanager
def _granted(
    access: Access, grant: str, act: str
) -> Iterator[tuple[LockedWorkspace, Incident, GrantIssued]]:
    with access.lock() as locked:
        event = by_id(locked.store, grant, GrantIssued)
        incident = Incident(locked.store, locked.session(event.session or ""))
        with locked.request(f"{act} {grant}", incident.id):
            locked.caller.require_person(f"{act} a grant")
            yield locked, incident, event


class Approver:
    """`workspace.approver()`. An agent's processes can only read through it."""

    def __init__(self, access: Access, url: str | None, budget: Budget | None) -> None:
        self._access, self._url, self._budget = access, url, budget

    def plan(self, plan: str) -> RecoveryPlan:
        with self._access.lock() as locked:
            event = by_id(locked.store, plan, RecoveryProposed)
            incident = Incident(locked.store, locked.session(event.session or ""))
            return _reporter(locked, incident).plan(event)

    def approve(
        self,
        plan: str,
        principal: str,
        *,
        ttl: int = DEFAULT_TTL,
        operation: str | None = None,
        scope: str | None = None,
        escalate: bool = False,
    ) -> Grant:
        """Let one principal run one plan, once. `escalate` accepts passing the threshold."""
        with self._access.lock() as locked:
            event = by_id(locked.store, plan, RecoveryProposed)
            incident = Incident(locked.store, locked.session(event.session or ""))
            with locked.request(f"approve {plan}", incident.id):
                locked.caller.require_person("approve a recovery")
                grant = grants.approve(
                    incident,
                    Targets(locked.store, self._url),
                    event,
                    principal=principal,
                    by=locked.caller.name,
                    ttl=ttl,
                    operation=operation,
                    scope=scope,
                    escalate=escalate,
                )
            return _reporter(locked, incident).grant(grant)

    def revoke(self, grant: str) -> Grant:
        with _granted(self._access, grant, "revoke") as (locked, incident, event):
            grants.revoke(incident, Targets(locked.store, self._url), event, locked.caller.name)
            return _reporter(locked, incident).grant(event)

    def reconcile(
        self,
        grant: str,
        *,
        outcome: Finding | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Receipt:
        """Find out what a grant did. `outcome` is for a request of which reading cannot tell."""
        with _granted(self._access, grant, "reconcile") as (locked, incident, event):
            targets, limits = Targets(locked.store, self._url), locked.settings.limits
            execution = Execution(incident, event, targets, limits, headers or {}, self._budget)
            execution.reconcile(outcome, locked.caller.name)
            return _reporter(locked, incident).receipt(event, replayed=True)

    def accept_conflicts(self, session: str = "last") -> None:
        """Close a session's open conflicts: their rows and files are to stay as they are."""
        with self._access.lock() as locked, locked.request("accept conflicts"):
            locked.caller.require_person("close conflicts")
            incident = Incident(locked.store, locked.session(session))
            locked.store.append(
                events.ConflictsAccepted(session=incident.id, by=locked.caller.name)
            )

    def freeze(self, scope: str, *, frozen: bool = True) -> None:
        """Stop all approving and running in a scope and below it, or let it go on."""
        check_name("a scope", scope)
        with self._access.lock() as locked, locked.request("freeze a scope"):
            locked.caller.require_person("freeze or unfreeze a scope")
            event = events.ScopeChanged(
                scope=scope.strip("/"), frozen=frozen, by=locked.caller.name
            )
            locked.store.append(event)
            Targets(locked.store, self._url).freeze(event.scope, frozen)

    def record(self, session: str, database: StrPath, operations: Iterable[RowOperation]) -> None:
        """Record what the host did to a SQLite database for a session. The host is trusted."""
        path = self._access.spell(database)
        with self._access.lock() as locked, locked.request("record rows"):
            locked.caller.require_person("vouch for row changes")
            record_rows(locked.store, locked.session(session).id, path, operations)

    def report(self, session: str = "last") -> RecoveryReport:
        with self._access.lock() as locked:
            incident = Incident(locked.store, locked.session(session))
            return _reporter(locked, incident).report(Targets(locked.store, self._url))


class Executor:
    """`workspace.executor(principal)`. It can run that principal's grants, and nothing else."""

    def __init__(
        self, access: Access, principal: str, url: str | None, budget: Budget | None
    ) -> None:
        self._access, self._principal, self._url, self._budget = access, principal, url, budget

    def run(
        self, grant: str, operation: str | None = None, *, headers: Mapping[str, str] | None = None
    ) -> Receipt:
        """A retry returns the stored receipt. `headers` go with each compensating request."""
        with _granted(self._access, grant, "run") as (locked, incident, event):
            targets, limits = Targets(locked.store, self._url), locked.settings.limits
            execution = Execution(incident, event, targets, limits, headers or {}, self._budget)
            replayed = execution.run(self._principal, operation)
            return _reporter(locked, incident).receipt(event, replayed=replayed)
