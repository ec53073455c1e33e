"""Running a grant's parts, each once, and reconciling those whose outcome was lost."""

from collections.abc import Mapping
from typing import Literal

from ambervault.core.errors import AmberError, RefusedError, UsageError
from ambervault.core.limits import Limits
from ambervault.core.recovery import Part
from ambervault.core.recovery_events import EffectRecorded, GrantIssued, RepairStarted
from ambervault.govern.undo import Undo
from ambervault.recovery import attempts, grants, http
from ambervault.recovery.budgets import Budget
from ambervault.recovery.incident import Attempt, Incident, by_id
from ambervault.recovery.targets import Targets
from ambervault.store.ledger import now

Finding = Literal["applied", "not_applied"]


class Execution:
    def __init__(
        self,
        incident: Incident,
        grant: GrantIssued,
        targets: Targets,
        limits: Limits,
        headers: Mapping[str, str],
        budget: Budget | None,
    ) -> None:
        self._incident, self._grant, self._targets = incident, grant, targets
        self._store, self._limits = incident.store, limits
        self._headers, self._budget = headers, budget

    def run(self, principal: str, operation: str | None) -> bool:
        """Run what has not been run. Say whether there was nothing: the call is a replay."""
        grant = self._grant
        if principal != grant.principal:
            message = f"Grant {grant.grant} is for {grant.principal}, and not for {principal}."
            raise RefusedError("wrong_principal", message, "Nothing was changed.")
        if operation not in (None, grant.operation):
            message = f"Grant {grant.grant} is for another operation than {operation}."
            raise RefusedError("wrong_operation", message, "A retry keeps its operation's id.")
        self._require_live()
        self._settle_files()
        pending = self._pending()
        for part in pending:
            self._require_live()
            grants.require_unfrozen(self._incident, grant.scope)
            grants.require_current(self._incident, grant.plan, part)
            unknown = [a for a in self._incident.attempts() if a.is_unknown and a.start.grant]
            # A database answers a retry with its receipt. Nothing else may follow an unknown.
            mine = [a.start for a in unknown if part.rows and self._is_mine(a, part)]
            if len(unknown) > len(mine):
                message = "The outcome of an earlier repair is unknown, so nothing more is sent."
                raise RefusedError("outcome_unknown", message, "Run `amber recovery reconcile`.")
            if not mine:
                left = sum(later.points for later in pending[pending.index(part) :])
                grants.require_room(self._incident, left, grant.ceiling)
            if not self._attempt(mine[0] if mine else self._start(part)):
                break
        return not pending

    def _is_mine(self, attempt: Attempt, part: Part) -> bool:
        return attempt.start.grant == self._grant.grant and attempt.start.part == part

    def _require_live(self) -> None:
        name, hint = self._grant.grant, "`amber recovery reconcile` reads what it has done."
        if self._incident.is_revoked(name):
            raise RefusedError("grant_revoked", f"Grant {name} has been revoked.", hint)
        if now() >= self._grant.expires_at:
            raise RefusedError("grant_expired", f"Grant {name} has expired.", hint)

    def _pending(self) -> list[Part]:
        """A part that another grant has completed is not run again."""
        done = {attempt.start.part for attempt in self._incident.attempts() if attempt.is_done}
        return [p for p in self._incident.parts(self._grant) if p.repairs and p not in done]

    def _start(self, part: Part) -> RepairStarted:
        incident, grant = self._incident, self._grant
        earlier = [attempt.start.session for attempt in incident.attempts(grant.operation)]
        key = f"{self._store.layout.workspace}/{grant.grant}/{self._store.end.seq}"
        held = (
            self._budget.reserve(key, grant.scope, part.kind, part.points) if self._budget else None
        )
        undo = (
            earlier[0]
            if earlier
            else attempts.open_undo(incident, incident.session, grant.principal)
        )
        return attempts.start(incident, undo or "", part, grant.operation, grant.grant, held)

    def _attempt(self, started: RepairStarted) -> bool:
        """Say whether its outcome is known."""
        try:
            if started.part.kind == "rows":
                attempts.repair_rows(self._incident, self._targets, started)
            elif started.part.kind == "files":
                self._undo_files(started)
            else:
                effect, body = self._effect(started)
                assert effect.compensation
                key = f"{self._store.layout.workspace}-{started.part.target}"
                sent = http.send(effect.compensation, body, key, self._headers)
                self._finish_effect(started, sent)
                if sent.result == "not_run":
                    message = f"Effect {started.part.target} was not compensated: {sent.detail}."
                    raise AmberError("not_sent", message, "The grant can be run again.")
                return sent.result != "unknown"
            return True
        finally:
            self._settle_budget(started.seq)

    def _undo_files(self, started: RepairStarted) -> None:
        part = started.part
        assert part.request
        try:
            undo = Undo(
                self._store, self._limits, part.request, self._grant.principal, without=part.without
            )
            result = undo.apply(part.digest, within=started.session, grant=self._grant.grant)
        except RefusedError as error:
            if error.code != "stale_plan":
                attempts.finish(self._incident, started, "not_run", detail=error.message)
                raise
            stale = {0: "the files have changed since the plan was made"}
            attempts.finish(self._incident, started, "done", conflicts=stale)
            return
        self._finish_files(started, sum(path.done for path in result.paths))

    def _finish_files(self, started: RepairStarted, done: int) -> None:
        part = started.part
        raced = {0: "some files changed just before the write"} if done < part.repairs else {}
        points = part.points * done // part.repairs
        attempts.finish(
            self._incident, started, "done", repaired=done, points=points, conflicts=raced
        )

    def _settle_files(self) -> None:
        """A transaction on files has an outcome in the ledger, once the lock has been taken."""
        for started, end in self._incident.attempts():
            if end is None and started.part.kind == "files":
                steps = self._store.history.steps(started.session or "")
                own = [step for step in steps if step.start_seq > started.seq]
                if own and own[-1].outcome == "committed":
                    whole = len(own) == 1  # each earlier try was rolled back, and gave up a path
                    self._finish_files(
                        started, started.part.repairs - (0 if whole else len(own) - 1)
                    )
                else:
                    attempts.finish(self._incident, started, "not_run", detail="it was rolled back")

    def _effect(self, started: RepairStarted) -> tuple[EffectRecorded, bytes]:
        effect = by_id(self._store, started.part.target, EffectRecorded)
        return effect, self._store.objects.read(effect.body.sha256) if effect.body else b""

    def _finish_effect(self, started: RepairStarted, sent: http.Sent) -> None:
        result, detail = sent
        applied = result == "applied"
        attempts.finish(
            self._incident,
            started,
            "not_run" if result == "not_run" else "unknown" if result == "unknown" else "done",
            repaired=int(applied),
            points=started.part.points * applied,
            conflicts={0: f"it has changed since ({detail})"} if result == "conflict" else {},
            detail=detail,
        )

    def _settle_budget(self, only: int | None = None) -> None:
        for started, end in self._incident.attempts(self._grant.operation):
            is_due = end and end.outcome != "unknown" and only in (None, started.seq)
            if self._budget and started.reservation and end and is_due:
                self._budget.settle(started.reservation, end.points)

    def reconcile(self, finding: Finding | None, by: str) -> None:
        """Learn what happened, and send nothing that changes anything. The grant may be dead."""
        incident, grant = self._incident, self._grant
        self._settle_files()
        attempts.settle(incident, self._targets)
        own = incident.attempts(grant.operation)
        unknown = [a.start for a in own if a.is_unknown and a.start.part.kind == "effect"]
        if finding and not unknown:
            raise UsageError("nothing_unknown", "No outcome is unknown.", "Leave out --outcome.")
        for started in unknown:
            effect, body = self._effect(started)
            assert effect.compensation
            said = http.Sent("applied" if finding == "applied" else "not_run", f"as {by} found")
            seen = said if finding else http.inspect(effect.compensation, body, self._headers)
            self._finish_effect(started, seen)
        self._settle_budget()
