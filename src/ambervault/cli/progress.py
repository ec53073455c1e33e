"""A progress bar that appears only when a capture turns out to be long."""

import os
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 0.5
_REDRAW = 0.1


class ProgressBar:
    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._next: float | None = None

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        self._next = self._next or now + _PATIENCE
        if now >= self._next and os.isatty(2):
            self._next = now + _REDRAW
            bar = self._bar = self._bar or _start()
            bar.update(bar.task_ids[0], completed=done, total=total, refresh=True)

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = self._next = None


def _start() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    # Without its refresh thread, this process can still fork its workers.
    bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False)
    bar.add_task("amber: archiving")
    bar.start()
    return bar
