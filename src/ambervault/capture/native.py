"""Native snapshots of SQLite databases, made without ever connecting to the live one.

Where `needs_worker` says so, `snapshot` must be called in a worker process.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from stat import S_IMODE

from msgspec.structs import replace

from ambervault.capture.content import SQLITE_HEADER, SQLITE_MAGIC, SQLITE_MIN_PAGE, archive
from ambervault.core.states import File, State, Unknown
from ambervault.store.database import is_corruption
from ambervault.store.objects import Batch, SourceChangedError
from ambervault.system import files, workers

SIDECARS = ("-wal", "-shm", "-journal")

_WAL_HEADER = 32


def may_be_database(size: int) -> bool:
    """Say, without opening it, whether a file of this size could be a database."""
    return size > 0 and size % SQLITE_MIN_PAGE == 0


def needs_worker(size: int, inode: int, known: State | None) -> bool:
    """Say whether opening a file here might drop a lock that this process holds on a database."""
    if not may_be_database(size):
        return False
    was_plain = type(known) is File and known.size > 0
    # Another thread could connect to a database between the look and the open.
    return not (was_plain or workers.is_single_threaded()) or workers.may_have_open(inode)


def sidecars_of(path: bytes) -> list[bytes]:
    names = (path + suffix.encode() for suffix in SIDECARS)
    return [name for name in names if len(os.path.basename(name)) < 256 and files.lstat(name)]


def unit_version(path: bytes) -> list[tuple[int, int, int]]:
    """Return what any commit changes, and merely opening the database does not."""
    statuses = (files.lstat(name) for name in (path, path + b"-wal"))
    return [(s.st_ino, s.st_size, s.st_mtime_ns) for s in statuses if s and s.st_size]


def snapshot(fd: int, path: bytes, batch: Batch, known: State | None) -> File | Unknown:
    """Archive an open file. If it is a database, archive what a reader of it would see."""
    if not os.pread(fd, SQLITE_HEADER, 0).startswith(SQLITE_MAGIC):
        return archive(fd, batch, known)
    before = _version(fd, path)
    if not _logs(path):
        state = archive(fd, batch, known)
        if _version(fd, path) != before:
            raise SourceChangedError
        return state
    copy = batch.scratch_path()
    try:
        copy_unit(fd, path, copy)
        if not _fold(copy):
            return Unknown("unreadable")
        with files.opened(copy, files.READ) as folded:
            return replace(archive(folded, batch, known), mode=S_IMODE(os.fstat(fd).st_mode))
    finally:
        for name in (copy, *sidecars_of(copy)):
            with suppress(FileNotFoundError):
                os.unlink(name)


def _version(fd: int, path: bytes) -> object:
    """Return something that differs if a copy of the unit made meanwhile may be torn."""
    if wal_header := files.read_small(path + b"-wal", _WAL_HEADER):
        # Until the WAL is reset it only grows, and it holds every page that the database gains.
        return wal_header
    status = os.fstat(fd)
    journal = files.read_small(path + b"-journal", _WAL_HEADER)
    return os.pread(fd, SQLITE_HEADER, 0), status.st_size, status.st_mtime_ns, journal


def _logs(path: bytes) -> list[bytes]:
    return [suffix for suffix in (b"-wal", b"-journal") if files.read_small(path + suffix, 1)]


def copy_unit(
    fd: int, path: bytes, copy: bytes, meanwhile: Callable[[], None] = lambda: None
) -> None:
    """Copy a database with its logs, or raise SourceChangedError if the copy may be torn."""
    before = _version(fd, path)
    with files.opened(copy, files.CREATE) as target:
        files.copy(fd, target, meanwhile)
    for suffix in _logs(path):
        try:
            log = files.opened(path + suffix, files.READ)
        except FileNotFoundError:
            raise SourceChangedError from None
        with log as source, files.opened(copy + suffix, files.CREATE) as target:
            files.copy(source, target, meanwhile)
    if _version(fd, path) != before:
        raise SourceChangedError


def _fold(copy: bytes) -> bool:
    """Let SQLite roll back a hot journal, or check the WAL in. Say whether it could."""
    try:
        with closing(sqlite3.connect(copy)) as connection:
            connection.execute("PRAGMA writable_schema = ON")  # tolerate a schema we cannot parse
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("PRAGMA schema_version")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.DatabaseError as error:
        if is_corruption(error):
            return False
        raise
    return True
