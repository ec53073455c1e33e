"""The kernel's hold on a checked-out file. docs/checkout.md says exactly what it excludes."""

import fcntl
import os
import signal
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from ambervault.system import files, locks, workers

_F_SETOWN_EX = 15
_F_OWNER_TID = 0
_PATROL_SECONDS = 0.2


class FileBusyError(Exception):
    """Another process has the file locked, or open for writing. The message says which."""


class Guard:
    """Holds `flock`, and on Linux a read lease, on whichever file is at a path."""

    def __init__(self, path: bytes) -> None:
        self._path = path
        self._mutex = threading.RLock()
        self._fd: int | None = None
        self._leased = False
        self._stamp: tuple[int, ...] = ()
        self._thread: threading.Thread | None = None
        self._listener: int | None = None
        self._done = threading.Event()
        try:
            self._take()
        except BaseException:
            self._drop()
            raise

    @property
    def kinds(self) -> tuple[str, ...]:
        return () if self._fd is None else ("flock", "lease") if self._leased else ("flock",)

    def _take(self) -> None:
        self._stamp = _stamp_of(self._path)
        if self._fd is not None and self._stamp[:1] != (os.fstat(self._fd).st_ino,):
            self._drop()
        if self._fd is None:
            self._fd = os.open(self._path, files.READ)
            workers.lockless.add(self._fd)
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._drop()
            raise FileBusyError("is locked by another process") from None
        if not self._leased:
            taken = locks.take_lease(self._fd, exclusive=False)
            if taken is False:
                raise FileBusyError("is open for writing")
            self._leased = bool(taken)
        if self._leased and self._listener:
            # The notice goes to our own thread, so the host's signal handlers are left alone.
            fcntl.fcntl(self._fd, _F_SETOWN_EX, struct.pack("ii", _F_OWNER_TID, self._listener))

    def _drop(self) -> None:
        if self._fd is not None:
            self._let_writer_in()
            with suppress(OSError):  # this is for forked children's copies; closing does the rest
                fcntl.flock(self._fd, fcntl.LOCK_UN)
            workers.lockless.discard(self._fd)
            os.close(self._fd)
            self._fd = None

    def _let_writer_in(self) -> None:
        if self._fd is not None and self._leased:
            self._leased = False
            with suppress(OSError):  # the kernel has taken it back already
                locks.drop_lease(self._fd)

    def follow(self) -> None:
        """Take hold again, of the file that is at the path now. What fails is tried again later."""
        with self._mutex, suppress(OSError, FileBusyError):
            if not self._done.is_set():
                self._take()

    def patrol(self, look: Callable[[], None]) -> None:
        """Call `look` in a thread: before a foreign writer is let in, and after any change."""
        self._thread = threading.Thread(target=self._patrol, args=(look,), daemon=True)
        self._thread.start()

    def _patrol(self, look: Callable[[], None]) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [locks.LEASE_SIGNAL])
        self._listener = threading.get_native_id()
        seen = self._stamp
        while not self._done.is_set():
            self.follow()
            with self._mutex:
                waiting = self._fd is not None and self._leased and locks.is_lease_broken(self._fd)
            if waiting or self._stamp != seen:
                seen = self._stamp
                try:
                    look()
                finally:
                    with self._mutex:
                        if waiting:
                            self._let_writer_in()
            if sys.platform == "linux":
                signal.sigtimedwait([locks.LEASE_SIGNAL], _PATROL_SECONDS)
            else:
                self._done.wait(_PATROL_SECONDS)

    def release(self) -> None:
        """Call this with no lock held that `look` needs."""
        with self._mutex:
            self._done.set()
            self._drop()
        if self._thread and self._thread.ident:
            if self._thread.is_alive():
                with suppress(ProcessLookupError):
                    signal.pthread_kill(self._thread.ident, locks.LEASE_SIGNAL)
            self._thread.join()
            self._thread = None


def _stamp_of(path: bytes) -> tuple[int, ...]:
    status = files.lstat(path)
    return (status.st_ino, status.st_size, status.st_ctime_ns) if status else ()
