"""The handles through which a program records its agent's work."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ambervault.capture import steps
from ambervault.capture.reader import Progress
from ambervault.core.changes import StepId
from ambervault.store.history import SessionInfo, StepInfo
from ambervault.system.locks import Beacon
from ambervault.workspace.locked import Label, LockedWorkspace

Lock = Callable[[], AbstractContextManager[LockedWorkspace]]


class Step:
    """An open step. No lock is held while it is open. A `with` block finishes it."""

    def __init__(self, lock: Lock, step: StepId, beacon: Beacon, progress: Progress | None) -> None:
        self.session = step.session
        self.number = step.step
        self.exit_status: int | None = None
        """Set this to have a command's status recorded."""
        self.info: StepInfo | None = None
        """The step as it was recorded, once it has finished."""
        self._lock = lock
        self._beacon = beacon
        self._progress = progress

    def mark_interactive(self) -> None:
        """Say that a person takes part, so that the step's changes are ambiguous."""
        self._beacon.raise_flag()

    def __enter__(self) -> "Step":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        step = StepId(self.session, self.number)
        failed = kind is not None or bool(self.exit_status)
        try:
            with self._lock() as locked:
                steps.finish_step(
                    locked.store,
                    step,
                    failed=failed,
                    exit_status=self.exit_status,
                    progress=self._progress,
                )
                self.info = locked.store.history.step(step)
        finally:
            self._beacon.release()


class Session:
    """One run of one agent."""

    def __init__(self, lock: Lock, info: SessionInfo) -> None:
        self.id = info.id
        self.name = info.name
        self._lock = lock

    @contextmanager
    def step(self, label: Label, *, progress: Progress | None = None) -> Iterator[Step]:
        """Record all that changes in the workspace during a `with` block as one step."""
        with self._lock() as locked:
            opened = locked.open_step(self.id, label, progress)
        with Step(self._lock, *opened, progress) as step:
            yield step
