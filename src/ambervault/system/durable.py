"""Getting bytes to stable storage. No other module syncs."""

import fcntl
import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from ambervault.system import libc

_BULK = 24
"""Above this many files, one sync of the whole file system is quicker than one for each."""


def sync(fd: int) -> None:
    if sys.platform == "darwin":
        fcntl.fcntl(fd, fcntl.F_FULLFSYNC)  # plain fsync leaves data in the drive's cache
    else:
        os.fsync(fd)


def sync_folder(path: bytes) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        sync(fd)
    finally:
        os.close(fd)


def write_back(folder: bytes) -> None:
    """Sync a folder's file system early, so that a later sync has less to wait for."""
    if libc.LINUX:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            libc.syncfs(fd)
        finally:
            os.close(fd)


def make_folder(path: bytes) -> None:
    """Create a folder that only its owner can enter, with any missing parents, durably."""
    try:
        os.stat(path)
    except FileNotFoundError:
        parent = os.path.dirname(path)
        make_folder(parent)
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        sync_folder(parent)


def write_all(fd: int, content: bytes) -> None:
    done = os.write(fd, content)
    while done < len(content):
        done += os.write(fd, memoryview(content)[done:])


def replace_file(path: bytes, content: bytes) -> None:
    """Give a path this content, whole and durably. The caller keeps other writers out."""
    fd = os.open(path + b".new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        write_all(fd, content)
        sync(fd)
    finally:
        os.close(fd)
    os.rename(path + b".new", path)
    sync_folder(os.path.dirname(path))


class Flusher:
    """Makes a known number of files durable, by whichever way is quicker for that number.

    Everything that was added is durable once `flush` has returned.
    """

    def __init__(self, count: int) -> None:
        self.bulk = libc.LINUX and count > _BULK

    def add(self, fd: int) -> None:
        if not self.bulk:
            sync(fd)

    def flush(self, folders: Iterable[int]) -> None:
        """`folders` must cover each file system on which something was added."""
        devices = set()
        for fd in folders if self.bulk else ():
            device = os.fstat(fd).st_dev
            if device not in devices:
                devices.add(device)
                libc.syncfs(fd)
