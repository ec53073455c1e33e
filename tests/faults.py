"""Failing, or dying at, the n-th file operation of a piece of work."""

import errno
import fcntl
import itertools
import mmap
import os
import signal
import traceback

from ambervault import AmberError
from ambervault.store.index import Index
from ambervault.system import libc

WRITING = [
    *[(os, name) for name in ("write", "fsync", "ftruncate", "rename", "link", "symlink")],
    *[(os, name) for name in ("unlink", "mkdir", "rmdir", "chmod", "fchmod")],
    *[(libc, name) for name in ("rename_exchange", "rename_noreplace", "syncfs")],
    (Index, "commit"),
]
READING = [
    *[(os, name) for name in ("open", "read", "pread", "lstat", "stat", "fstat", "statvfs")],
    *[(os, name) for name in ("scandir", "listdir", "readlink")],
    (fcntl, "flock"),
]

FINISHED, FAULT_SURVIVED, FAILED, KILLED = 0, 10, 11, -signal.SIGKILL


def count_operations(work, fault):
    """Run `work` in a child, and return how many points `fault` has in it."""
    source, sink = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            counter = _arm(-1, fault, None)[1]
            work()
            os.write(sink, b"%d" % next(counter))
        finally:
            os._exit(0)
    os.close(sink)
    os.waitpid(pid, 0)
    with open(source) as answer:
        return int(answer.read())


def run_with_fault(work, point, fault, only=None):
    """Run `work` in a child, and say how it ended. FINISHED means that it never got that far.

    `fault` is "kill", "EIO" for one failure, or "ENOSPC" for a disk that stays full. `only` names
    the one kind of operation to count.
    """
    pid = os.fork()
    if pid:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    status = 1
    try:
        struck, _ = _arm(point, fault, only)
        try:
            work()
            status = FAULT_SURVIVED if struck[0] else FINISHED
        except AmberError:
            assert struck[0]
            status = FAILED
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _arm(point, fault, only):
    counter, victim = itertools.count(), os.getpid()
    struck = mmap.mmap(-1, 1)  # shared, since the fault may strike in a forked worker or gate

    def wrap(real, name):
        def operation(*arguments, **options):
            if name == "write" and arguments[0] == 2:  # which is for the test to read
                return real(*arguments)
            if next(counter) == point or (
                struck[0] and fault == "ENOSPC" and name in ("write", "mkdir")
            ):
                struck[0] = 1
                if name == "write" and len(arguments[1]) > 1:
                    real(arguments[0], arguments[1][: len(arguments[1]) // 2])
                if fault == "kill":
                    os.kill(victim, signal.SIGKILL)
                    os._exit(1)
                raise OSError(getattr(errno, fault), "injected")
            return real(*arguments, **options)

        return operation

    for owner, name in WRITING + (READING if fault == "EIO" else []):
        if only in (None, name):
            setattr(owner, name, wrap(getattr(owner, name), name))
    return struck, counter
