"""The workspace while its lock is held. Capture and writes can be reached only through this."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from ambervault.capture import steps
from ambervault.capture.advance import advance, catch_up_with_gates
from ambervault.capture.reader import Progress
from ambervault.capture.secrets import Scrubber
from ambervault.core import policy
from ambervault.core.changes import StepId
from ambervault.core.errors import IntegrityError, RefusedError, UsageError
from ambervault.core.events import RequestRefused, ToolUse
from ambervault.core.protection import SCAN_ONLY, Protection
from ambervault.core.undo_request import StepNumber, UndoRequest
from ambervault.govern import decisions
from ambervault.govern.authority import Caller
from ambervault.govern.decisions import Mandate, PolicyError
from ambervault.store import identity, lookup
from ambervault.store.history import SessionInfo
from ambervault.store.keeper import Keeper
from ambervault.store.store import Store
from ambervault.system.locks import Beacon
from ambervault.workspace.settings import Settings

if TYPE_CHECKING:
    from ambervault.evidence.inspection import Inspection
    from ambervault.govern.undo import Undo
    from ambervault.recovery.undoing import UndoWithRows

Label = str | Sequence[str]
"""What a step does: a description, a shell script, or the words of a command."""

_MAX_MESSAGE = 2000


class LockedWorkspace:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        self.caller = Caller(settings.tiers, settings.owner, settings.within_session)
        self._has_baseline = False

    @classmethod
    @contextmanager
    def acquire(
        cls, keeper: Keeper, root: bytes, settings: Settings
    ) -> Iterator["LockedWorkspace"]:
        """Take the lock, replay the ledger's tail, and clear up after whoever died."""
        with keeper.lock() as store:
            locked = cls(store, settings)
            if store.is_writable:
                identity.follow_move(store, root)
                if store.index.position.intent:
                    from ambervault.govern.recovery import roll_back

                    roll_back(store, "interrupted")
                if store.index.position.rescue:
                    from ambervault.govern.rescue import record_outcome

                    record_outcome(store)
                steps.close_lost_steps(store, settings.limits)
                locked.settle_checks()
            yield locked

    def settle_checks(self) -> None:
        if self.store.index.position.unchecked:
            from ambervault.govern.rollback import settle_checks

            settle_checks(self.store, self.settings.limits)

    @cached_property
    def scrubber(self) -> Scrubber:
        return Scrubber(self.store, self.settings.secrets)

    def session(self, reference: str) -> SessionInfo:
        return lookup.find_session(self.store.history, reference)

    @contextmanager
    def request(
        self,
        what: str,
        session: str | None = None,
        patch: str | None = None,
        *,
        failures: bool = False,
    ) -> Iterator[None]:
        """Record the refusal, if the block ends in one. With `failures`, a failed check too."""
        self.store.require_intact()
        try:
            yield
        except PolicyError:
            raise  # its decision is the record
        except (RefusedError, IntegrityError) as error:
            if isinstance(error, IntegrityError) and not failures:
                raise
            own = self.own_session()
            message = self.scrubber.scrub(error.message)[:_MAX_MESSAGE]
            self.store.append(
                RequestRefused(
                    session=session or (own.id if own else None),
                    request=what,
                    patch=patch,
                    code=error.code,
                    message=message,
                )
            )
            raise

    def own_session(self) -> SessionInfo | None:
        """Return the session of this workspace that this process runs under, if any."""
        own = (s for name in self.caller.sessions for s in self.store.history.starting_with(name))
        return next(own, None)

    def require_at_work(self, session: SessionInfo | None) -> None:
        """Refuse unless this process may take steps and write, as this session or as a new one."""
        if session and session.kind != "agent":
            raise UsageError(
                "not_an_agent",
                f"Session {session.id} records an undo or a redo.",
                "Start a new one.",
            )
        self.caller.require_unfrozen(self.store.history, session)

    def catch_up_with_open_steps(self) -> None:
        """Record what running steps and background processes have done so far."""
        if self.store.is_writable:
            catch_up = advance if identity.is_busy(self.store) else catch_up_with_gates
            catch_up(self.store, self.settings.limits)

    def mirror_later(self) -> None:
        """Have any mirror brought up to date, by a process that nobody waits for."""
        if self.store.index.position.mirror:
            from ambervault.system.process import start_detached

            home, vault = map(os.fsdecode, self.settings.tiers)
            words = ["-m", "ambervault", "-C", os.fsdecode(self.store.root), "vault", "mirror"]
            start_detached(words, {"AMBER_HOME": home, "AMBER_VAULT": vault})

    def inspect(
        self, session: str, step: StepNumber | None, turn: StepNumber | None
    ) -> "Inspection":
        from ambervault.evidence.inspection import Inspection

        self.catch_up_with_open_steps()
        steps = lookup.find_steps(self.store.history, self.session(session), step, turn=turn)
        whole = step is None and turn is None
        return Inspection(self.store, steps, self.scrubber.redactor, background=whole)

    def has_rows_or_effects(self, session: SessionInfo) -> bool:
        """Say whether taking a session back may involve more than files. It loads nothing."""
        store, root = self.store, session
        while root.target:
            root = store.history.session(root.target)
        kinds = ("rows_recorded", "effect_recorded", "repair_started")
        return bool(
            store.index.position.tracked
            or store.history.has_databases(session.id)
            or any(store.index.journal.filed(root.id, kind) for kind in kinds)
        )

    def undo(self, request: UndoRequest) -> "Undo | UndoWithRows":
        from ambervault.govern.undo import Undo

        store, limits, owner = self.store, self.settings.limits, self.settings.owner
        catch_up_with_gates(store, limits)
        if not self.has_rows_or_effects(self.session(request.session)):
            return Undo(store, limits, request, owner)
        from ambervault.recovery.undoing import UndoWithRows

        return UndoWithRows(store, limits, request, owner, self.scrubber.redactor)

    def start_session(
        self, name: str | None, intent: str, owner: str | None, progress: Progress | None
    ) -> SessionInfo:
        """Start a session on a fresh baseline, or return the one that has this name."""
        if name is not None:
            steps.check_name("a session", name)
            if session := self.store.history.named(name):
                return session
        if owner is not None:
            steps.check_name("an owner", owner)
        with self.request("start a session"):
            self.require_at_work(None)
        limits = self.settings.limits
        steps.take_baseline(self.store, limits, fresh=True, progress=progress)
        self._has_baseline = True
        owner, intent = owner or self.settings.owner, self.scrubber.scrub(intent)
        event = steps.new_session(self.store, "agent", name, owner, intent, limits)
        self.store.append(event)
        return self.store.history.session(event.session or "")

    def permit_step(self, session: SessionInfo, label: Label, *, approve: bool) -> Mandate:
        """Refuse a step that authority or policy does not allow."""
        with self.request("run", session.id):
            self.require_at_work(session)
            verdict = policy.judge_command(self.store.index.position.policy, label)
            if approve and verdict.effect == "ask":
                self.caller.require_person("approve a command")
            mandate = Mandate(
                "run",
                verdict._replace(subject=self.scrubber.scrub(label)),
                self.settings.owner if approve else None,
                "They can run it from a terminal, or with --yes.",
            )
            decisions.enforce(self.store, session.id, mandate)
        return mandate

    def open_step(
        self,
        session: str,
        mandate: Mandate,
        progress: Progress | None,
        patch: str | None = None,
        tool: ToolUse | None = None,
        protection: Protection = SCAN_ONLY,
    ) -> tuple[StepId, Beacon]:
        info = self.store.history.session(session)
        label = mandate.verdict.subject
        if not self._has_baseline:
            seen = self.store.end
            steps.take_baseline(self.store, info.limits, fresh=False, progress=progress)
            if self.store.end != seen:  # it may have found secrets that were not known before
                del self.scrubber
                label = self.scrubber.mask_known(label)
                mandate = mandate._replace(verdict=mandate.verdict._replace(subject=label))
        decision = decisions.decide(self.store, session, mandate)
        return steps.open_step(self.store, info, label, decision, patch, tool, protection)


Lock = Callable[[], AbstractContextManager[LockedWorkspace]]
