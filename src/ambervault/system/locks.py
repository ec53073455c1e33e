"""Locks that the kernel releases when their holder dies, and probes for open handles."""

import fcntl
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ambervault.system import procfs
from ambervault.system.files import lstat, opened

LEASE_SIGNAL = signal.SIGURG
"""Tells of an open that breaks a lease. The default, SIGIO, would kill; this one is ignored."""


@contextmanager
def locked(folder: bytes, *, shared: bool = False) -> Iterator[None]:
    """Lock a folder. There is no lock file to go stale, or to be deleted under a holder."""
    with opened(folder, os.O_RDONLY | os.O_DIRECTORY) as fd:
        fcntl.flock(fd, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(fd, fcntl.LOCK_UN)  # closing is not enough if a forked child has a copy


class Beacon:
    """A file that is locked for as long as its maker lives. Others can see it, and its flag."""

    def __init__(self, path: bytes) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
        fcntl.flock(self._fd, fcntl.LOCK_EX)

    def raise_flag(self) -> None:
        os.pwrite(self._fd, b"!", 0)

    def release(self) -> None:
        with suppress(OSError):  # this is for forked children's copies; closing does the rest
            fcntl.flock(self._fd, fcntl.LOCK_UN)
        os.close(self._fd)

    @staticmethod
    def is_flagged(path: bytes) -> bool:
        status = lstat(path)
        return status is not None and status.st_size > 0

    @staticmethod
    def is_lit(path: bytes) -> bool:
        try:
            with opened(path, os.O_RDONLY) as fd:
                fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False


def is_open_elsewhere(fd: int, *, for_writing: bool) -> bool | None:
    """Say whether a file that is open here for reading has other handles.

    The answer is None where the kernel will not tell: off Linux, for another user's file, and
    on file systems without leases.
    """
    taken = take_lease(fd, exclusive=not for_writing)
    if taken:
        drop_lease(fd)
    return None if taken is None else not taken


def take_lease(fd: int, *, exclusive: bool) -> bool | None:
    """Take a file lease. Return False if other handles prevent it, None if none can be had."""
    if sys.platform != "linux":
        return None
    try:
        fcntl.fcntl(fd, fcntl.F_SETSIG, LEASE_SIGNAL)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK if exclusive else fcntl.F_RDLCK)
    except BlockingIOError:
        return False if _leases_are_local(fd) else None
    except OSError:
        return None
    return True


def drop_lease(fd: int) -> None:
    fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)


def is_lease_broken(fd: int) -> bool:
    """Say whether someone is waiting for a read lease to be dropped."""
    return fcntl.fcntl(fd, fcntl.F_GETLEASE) != fcntl.F_RDLCK


def _leases_are_local(fd: int) -> bool:
    """NFS and SMB refuse a lease that their server has not delegated, with the same error."""
    return not procfs.filesystem_of(fd).startswith((b"nfs", b"cifs", b"smb"))
