"""Telling a tool call's processes from those that an earlier call left running."""

import bisect
import os
import time

from ambervault.system import procfs


class Origins:
    """A tool call begins and ends with a scan, so the scans divide up time."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._calls: list[int | None] = []
        self._known: dict[int, int | None] = {}
        self._has_calls = False

    def scanned(self, seq: int, in_call: bool) -> None:
        self._times.append(time.clock_gettime(time.CLOCK_BOOTTIME))
        self._calls.append(seq if in_call else None)
        self._has_calls |= in_call
        self._known.clear()

    def of(self, thread: int) -> int | None:
        """Return the ledger's length during the first call that started it, or an ancestor."""
        if not self._has_calls or thread in (0, os.getpid()):
            return None
        if thread not in self._known:
            parent, born = procfs.parent_and_birth(thread)
            index = bisect.bisect(self._times, born)
            own = self._calls[index] if index < len(self._calls) else None
            self._known[thread] = self.of(parent) or own
        return self._known[thread]
