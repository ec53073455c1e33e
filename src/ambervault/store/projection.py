"""What each event does to the index."""

from msgspec.structs import replace

from ambervault.core import events
from ambervault.core import recovery_events as recovery
from ambervault.core.chain import Link
from ambervault.core.changes import Change, StepId
from ambervault.core.events import AnyEvent
from ambervault.core.leases import Lease, digest_of
from ambervault.core.recovery_events import RecoveryEvent
from ambervault.core.states import same
from ambervault.store.history import SessionInfo, StepInfo, StepOutcome
from ambervault.store.index import Index
from ambervault.store.ledger import LedgerHead
from ambervault.store.listings import load_list, load_text
from ambervault.store.objects import Objects


class Projection:
    def __init__(self, index: Index, objects: Objects) -> None:
        self._index = index
        self._history = index.history
        self._objects = objects

    def apply(self, event: AnyEvent, link: Link) -> None:
        self._workspace(event)
        self._sessions(event)
        self._patches(event)
        self._leases(event)
        if isinstance(event, RecoveryEvent):
            self._recovery(event)
        position = self._index.position
        self._index.journal.add(link.seq, position.head.link.offset, concerned(event))
        position.head = LedgerHead(link)

    def _workspace(self, event: AnyEvent) -> None:
        position = self._index.position
        match event:
            case events.WorkspaceCreated() | events.WorkspaceBound():
                position.binding = event.binding
            case events.TurnStarted():
                prompt = load_text(self._objects, event.prompt)
                self._history.add_turn(event.session or "", event.turn, event.seq, prompt)
            case events.PolicyChanged():
                position.policy, position.policy_seq = event.policy, event.seq
            case events.ContentRemoved():
                gone = load_list(self._objects, event.objects, str)
                self._index.add_tombstones(gone, event.reason, event.at)
            case events.MirrorSet():
                position.mirror = event if event.url else None
            case events.NoticesTaken():
                position.segments = event.segments
            case events.HeadMoved():
                self._history.put_head(event.repository, event.seq, event.head)
            case events.BaselineCaptured():
                self._index.apply(load_list(self._objects, event.changes, Change))
                position.has_baseline = True
            case events.ChangesRecorded():
                changes = load_list(self._objects, event.changes, Change)
                self._index.apply(changes)
                self._history.add_changes(
                    event.seq, event.at, event.attribution, event.steps, changes
                )
            case events.TransactionCommitted():
                changes = load_list(self._objects, event.changes, Change)
                self._index.apply([change for change in changes if not change.is_noop])
                step = StepId(event.session or "", event.step)
                self._history.add_changes(event.seq, event.at, "gated", [step], changes)
                self._authorise(changes, event.at)

    def _sessions(self, event: AnyEvent) -> None:
        match event:
            case events.SessionStarted():
                self._start_session(event)
            case events.SessionStateChanged():
                session = self._history.session(event.session or "")
                self._history.put_session(replace(session, state=event.state))
            case events.RequestRefused(session=str(session_id)):
                self._index.journal.file(event.seq, session_id, "refusal")
            case events.StepStarted():
                self._start_step(event)
            case events.StepFinished():
                self._end_step(event, event.outcome)
                if event.outcome == "unreported":
                    self._history.withdraw_claims(StepId(event.session or "", event.step))
            case events.TransactionPrepared():
                self._start_step(event)
                self._index.position.intent = event
            case events.TransactionCommitted():
                self._end_step(event, "committed")
                if event.patch:
                    self._commit_patch(event, event.patch)
                self._index.position.intent = None
            case events.TransactionAborted():
                self._end_step(event, "aborted")
                self._index.position.intent = None

    def _patches(self, event: AnyEvent) -> None:
        patches, unchecked = self._index.patches, self._index.position.unchecked
        match event:
            case events.PolicyDecided(action="write", effect="deny", session=str(session)):
                self._index.journal.file(event.seq, session, "denial")
            case events.PatchProposed():
                changes = load_list(self._objects, event.changes, Change)
                patches.add(event, load_text(self._objects, event.intent), changes)
            case events.PatchApproved():
                patches.update(event.patch, status="ready", approved_by=event.by)
            case events.PatchChecked():
                patches.add_check(event, unchecked.get(event.patch, ""))
                if event.exit_status == 0:
                    unchecked.pop(event.patch, None)
            case events.RequestRefused(request="rollback after check"):
                unchecked.pop(event.patch or "", None)

    def _leases(self, event: AnyEvent) -> None:
        leases = self._index.leases
        match event:
            case events.VaultCheckoutSaved():
                leases.add_binding(event.dest, event.seq)
            case events.LeaseGranted():
                leases.put(
                    Lease(
                        lease=event.lease,
                        fence=event.seq,
                        session=event.session or "",
                        scope=event.scope,
                        owner=event.owner,
                        intent=event.intent,
                        started_at=event.at,
                        expires_at=event.expires_at,
                        version=event.version,
                        expected=event.state,
                    )
                )
            case events.AmberArchived(kind="quarantine_ungated", session=str(session)):
                self._index.journal.file(event.seq, session, "quarantine")
            case events.BypassDetected():
                leases.update(event.lease, flagged=(event.actual_sha256, event.ctime_ns))
            case events.LeaseReleased():
                leases.update(event.lease, closed=event.content_check)
            case events.RescuePrepared():
                self._index.position.rescue = event
            case events.RescueOutcome():
                self._index.position.rescue = None

    def _recovery(self, event: RecoveryEvent) -> None:
        position, kind = self._index.position, str(event.__struct_config__.tag)
        topic = getattr(event, "incident", None) or event.session or recovery.WORKSPACE
        self._index.journal.file(event.seq, topic, kind)
        match event:
            case recovery.GrantIssued():
                self._index.journal.file(event.seq, f"operation/{event.operation}", kind)
            case recovery.DatabaseTracked():
                others = position.tracked - {event.database}
                position.tracked = others | {event.database} if event.connection else others
            case recovery.RepairFinished() if event.step:
                label = f"repair {event.target}: {event.repaired:,} done"
                step = StepInfo(
                    event.session or "", event.step, label, event.at, event.attempt, "", None
                )
                self._history.put_step(
                    replace(step, outcome="committed", ended_at=event.at, end_seq=event.seq)
                )

    def _authorise(self, changes: list[Change], at: str) -> None:
        """A gated write to a leased file is what its lease expects from then on."""
        if leases := self._index.leases.open():
            for change in changes:
                if lease := leases.get(change.path):
                    if not same(change.before, lease.expected):
                        lease = replace(
                            lease, quarantined=(*lease.quarantined, digest_of(change.before))
                        )
                    if lease.authorises(change):
                        lease = replace(lease, expected=change.after, written_at=at)
                    self._index.leases.put(lease)

    def _commit_patch(self, event: events.TransactionCommitted, patch: str) -> None:
        position = self._index.position
        if self._history.session(event.session or "").kind != "agent":
            position.unchecked.pop(patch, None)
            return
        check = position.intent.check if position.intent else None
        if check is not None:
            position.unchecked[patch] = check
        self._index.patches.update(
            patch,
            status="applied" if check is None else "checking",
            decision=event.decision,
            step=event.step,
            transaction=event.seq,
        )

    def _start_session(self, event: events.SessionStarted) -> None:
        self._history.add_session(
            SessionInfo(
                id=event.session or "",
                name=event.name,
                kind=event.kind,
                owner=event.owner,
                intent=load_text(self._objects, event.intent),
                started_at=event.at,
                seq=event.seq,
                limits=event.limits,
                target=event.target,
            )
        )

    def _start_step(self, event: events.StepStarted | events.TransactionPrepared) -> None:
        step = StepInfo(
            session=event.session or "",
            step=event.step,
            label=load_text(self._objects, event.label),
            started_at=event.at,
            start_seq=event.seq,
            decision=event.decision,
            patch=event.patch,
            turn=self._history.session(event.session or "").turns or None,
        )
        if isinstance(event, events.StepStarted):
            step = replace(
                step,
                tool=event.tool,
                protection=event.protection,
                branch=event.branch,
                head=event.head,
            )
        self._history.put_step(step)

    def _end_step(
        self,
        event: events.StepFinished | events.TransactionCommitted | events.TransactionAborted,
        outcome: StepOutcome,
    ) -> None:
        step = self._history.step(StepId(event.session or "", event.step))
        step = replace(step, outcome=outcome, ended_at=event.at, end_seq=event.seq)
        if isinstance(event, events.StepFinished):
            step = replace(step, exit_status=event.exit_status, interactive=event.interactive)
        self._history.put_step(step)


def concerned(event: AnyEvent) -> set[str]:
    """Return the sessions in whose audit an event belongs."""
    sessions = {event.session}
    if isinstance(event, events.ChangesRecorded | events.PolicyViolated):
        sessions.update(step.session for step in event.steps)
    elif isinstance(event, events.SessionStarted | events.UndoIncomplete):
        sessions.add(event.target)
    elif isinstance(event, recovery.RepairStarted | recovery.RepairFinished):
        sessions.add(event.incident)
    return {session for session in sessions if session}
