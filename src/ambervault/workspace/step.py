"""An open step."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ambervault.capture import steps
from ambervault.capture.reader import Progress
from ambervault.core.protection import SCAN_ONLY
from ambervault.govern.authority import mark_of
from ambervault.govern.decisions import Mandate
from ambervault.store.history import StepInfo
from ambervault.system import marks
from ambervault.workspace.locked import Lock, LockedWorkspace

if TYPE_CHECKING:
    from ambervault.workspace.running import Runner


class Step:
    """A `with` block finishes it. No lock is held meanwhile.

    The processes that are started inside the block are the session's: they have no authority.
    """

    def __init__(
        self,
        lock: Lock,
        locked: LockedWorkspace,
        session: str,
        mandate: Mandate,
        progress: Progress | None = None,
        patch: str | None = None,
        runner: "Runner | None" = None,
    ) -> None:
        protection = runner.protection if runner else SCAN_ONLY
        self._id, self._beacon = locked.open_step(
            session, mandate, progress, patch, None, protection
        )
        if runner:
            try:
                runner.prepare(locked, session)
            except BaseException:
                self._beacon.release()
                raise
        self.session = session
        self.number = self._id.step
        self.exit_status: int | None = None
        """Set this to have a command's status recorded."""
        self.info: StepInfo | None = None
        """The step as it was recorded, once it has finished."""
        self._mark = mark_of(locked.settings.tiers, session)
        self._lock = lock
        self._progress = progress
        self._then: Callable[[LockedWorkspace], None] | None = None

    def mark_interactive(self) -> None:
        """Say that a person takes part, so that the step's changes are ambiguous."""
        self._beacon.raise_flag()

    def on_finish(self, action: Callable[[LockedWorkspace], None]) -> None:
        """Have something done under the lock that finishes the step."""
        self._then = action

    def __enter__(self) -> "Step":
        marks.add(self._mark)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        marks.remove(self._mark)
        try:
            with self._lock() as locked:
                steps.finish_step(
                    locked.store,
                    self._id,
                    "failed" if kind is not None or self.exit_status else "finished",
                    exit_status=self.exit_status,
                    progress=self._progress,
                )
                self.info = locked.store.history.step(self._id)
                if self._then:
                    self._then(locked)
        finally:
            self._beacon.release()
