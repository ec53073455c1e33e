"""Marking a process so that all its descendants carry the mark, whatever their environment.

The mark is the soft value of RLIMIT_LOCKS, a limit that Linux has not enforced since 2.4.25. Like
any limit it is inherited through fork, exec and setsid, and it outlives the marking process.
"""

import os
import resource
import sys
import threading
from contextlib import suppress
from typing import NamedTuple

from ambervault.system import procfs

BITS = 56

_RLIMIT_LOCKS = 10
_TAG = 0x41 << BITS
_guard = threading.Lock()
_held: list[int] = []
_inherited: list[int] = []


class Process(NamedTuple):
    pid: int
    words: list[str]


def are_available() -> bool:
    return (
        sys.platform == "linux" and resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY
    )


def add(mark: int) -> None:
    """Have the children that this process starts from now on carry a mark."""
    with _guard:
        if are_available():
            if not _held:
                _inherited[:] = resource.getrlimit(_RLIMIT_LOCKS)[:1]
            _held.append(_TAG | mark)
            resource.setrlimit(_RLIMIT_LOCKS, (_held[-1], resource.RLIM_INFINITY))


def remove(mark: int) -> None:
    with _guard:
        if _TAG | mark in _held:
            _held.remove(_TAG | mark)
            resource.setrlimit(_RLIMIT_LOCKS, ((_inherited + _held)[-1], resource.RLIM_INFINITY))


def put_on(pid: int, mark: int) -> None:
    """Mark another process of this user's, for as long as it lives."""
    if are_available():
        resource.prlimit(pid, _RLIMIT_LOCKS, (_TAG | mark, resource.RLIM_INFINITY))


def shed() -> None:
    if are_available():
        resource.setrlimit(_RLIMIT_LOCKS, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


def _forget() -> None:
    _held.clear()  # to a forked child, the mark is an inherited one


os.register_at_fork(after_in_child=_forget)


def inherited() -> list[int]:
    """Return the mark that this process was started with, and then its ancestors'."""
    if sys.platform != "linux":
        return []
    own = _inherited[0] if _held else _limit(0)
    limits = [own, *map(_limit, procfs.lineage(os.getppid()))]
    return [limit ^ _TAG for limit in limits if limit >> BITS == _TAG >> BITS]


def carrying(mark: int) -> list[Process]:
    """Return the other processes that have a mark, or an ancestor that has."""
    pids = procfs.pids() if are_available() else []
    marked = {pid for pid in (*pids, os.getpid()) if _limit(pid) == _TAG | mark}
    found = (
        Process(pid, procfs.words(pid))
        for pid in (pids if marked else ())
        if not marked.isdisjoint(procfs.lineage(pid))
    )
    return [process for process in found if process.words]


def _limit(pid: int) -> int:
    with suppress(ProcessLookupError, PermissionError):
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    return resource.RLIM_INFINITY
