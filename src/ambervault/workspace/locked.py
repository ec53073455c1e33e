"""The workspace while its lock is held. Capture and writes can be reached only through this."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ambervault.capture import steps
from ambervault.capture.advance import advance
from ambervault.capture.reader import Progress
from ambervault.capture.secrets import redactor_for
from ambervault.core.changes import StepId
from ambervault.core.errors import RefusedError, UsageError
from ambervault.core.events import RequestRefused
from ambervault.core.redaction import Redactor
from ambervault.store import identity
from ambervault.store.history import SessionInfo
from ambervault.store.store import Keeper, Store
from ambervault.system.locks import Beacon
from ambervault.workspace.settings import Settings

Label = str | Sequence[str]
"""What a step does: a description, or the words of a command."""


class LockedWorkspace:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        self._has_baseline = False

    @classmethod
    @contextmanager
    def acquire(
        cls, keeper: Keeper, root: bytes, settings: Settings
    ) -> Iterator["LockedWorkspace"]:
        """Take the lock, replay the ledger's tail, and clear up after whoever died."""
        with keeper.lock() as store:
            if not store.damage:
                identity.follow_move(store, root)
                if store.index.position.intent:
                    from ambervault.govern.recovery import roll_back

                    roll_back(store, "interrupted")
                steps.close_lost_steps(store, settings.limits)
            yield cls(store, settings)

    def redactor(self) -> Redactor:
        return redactor_for(self.store, self.settings.secrets)

    @contextmanager
    def recording_refusals(self, request: str, session: str | None = None) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            self.store.append(
                RequestRefused(
                    session=session, request=request, code=error.code, message=error.message[:2000]
                )
            )
            raise

    def catch_up_with_open_steps(self) -> None:
        """Record what running steps have done so far."""
        if not self.store.damage and identity.is_busy(self.store):
            advance(self.store, self.settings.limits)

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
        limits = self.settings.limits
        steps.take_baseline(self.store, limits, fresh=True, progress=progress)
        self._has_baseline = True
        masked = self.redactor().mask_text(intent) if intent else ""
        event = steps.new_session(
            self.store, "agent", name, owner or self.settings.owner, masked, limits
        )
        self.store.append(event)
        return self.store.history.session(event.session or "")

    def open_step(
        self, session: str, label: Label, progress: Progress | None
    ) -> tuple[StepId, Beacon]:
        info = self.store.history.session(session)
        if info.kind != "agent":
            raise UsageError(
                "not_an_agent", f"Session {session} records an {info.kind}.", "Start a new session."
            )
        if not self._has_baseline:
            steps.take_baseline(self.store, info.limits, fresh=False, progress=progress)
        redactor = self.redactor()
        if not isinstance(label, str):
            # Masked word by word first, since quoting would hide a secret that holds a quote.
            label = shlex.join(redactor.mask_text(word) for word in label)
        return steps.open_step(self.store, info, redactor.mask_text(label))
