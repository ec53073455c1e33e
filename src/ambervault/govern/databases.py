"""Changing a live SQLite database through SQLite, so that its other users stay in step.

Call these only in a worker process: see `system.workers`.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from ambervault.capture import native
from ambervault.capture.reader import read_path
from ambervault.core.results import RACED
from ambervault.core.reversal import ConflictError
from ambervault.core.states import Database, same, same_content
from ambervault.store.objects import Batch, Objects, damaged
from ambervault.system import files

BUSY = "the database is in use"

_WAIT_SECONDS = 1.0
_CLOCK_TICK = 0.02
_CANNOT_WRITE = (
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_CANTOPEN,
)


def restore(objects: Objects, path: bytes, expected: Database, new: Database) -> None:
    """Replace a database's content in one SQLite transaction, if it is still `expected`."""
    batch = Batch(objects, 1)
    version = native.unit_version(path)
    time.sleep(_CLOCK_TICK)  # from here on, any commit changes a time stamp
    if os.path.realpath(path) != path or not same(
        read_path(path, expected.size, batch, None), expected
    ):
        raise ConflictError(RACED)
    batch.publish()
    locked = False

    def check(status: int, remaining: int, total: int) -> None:
        nonlocal locked
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise ConflictError(BUSY)
        # The first page is copied, so the write lock is held, and nothing is committed yet.
        if not locked and native.unit_version(path) != version:
            raise ConflictError(RACED)
        locked = True

    if not same_content(expected, new):
        with (
            closing(_open_copy(objects, batch, new)) as source,
            _refusals(),
            closing(_connect(path)) as live,
        ):
            source.backup(live, pages=1, progress=check)
            if source.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
                with suppress(sqlite3.OperationalError):  # other connections hold it in WAL mode
                    live.execute("PRAGMA journal_mode = DELETE")
    if new.mode != expected.mode:
        os.chmod(path, new.mode)


def _open_copy(objects: Objects, batch: Batch, state: Database) -> sqlite3.Connection:
    copy = batch.scratch_path()
    with objects.open(state.sha256) as source, files.opened(copy, files.CREATE) as target:
        files.copy(source, target)
        if files.digest(target) != state.sha256:
            raise damaged(state.sha256)
    connection = sqlite3.connect(copy, isolation_level=None)
    if connection.execute("PRAGMA page_count").fetchone()[0] == 1:
        # A backup of one page commits before the check can run. A spare table's page is harmless.
        connection.executescript("CREATE TABLE spare (x); DROP TABLE spare")
    return connection


def drop_sidecars(path: bytes) -> None:
    """Have SQLite fold in and delete the sidecars that a database's last user left behind."""
    with _refusals(), closing(_connect(path)) as connection:
        if connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            connection.execute("PRAGMA journal_mode = PERSIST")
            connection.execute("PRAGMA journal_mode = DELETE")
    if native.sidecars_of(path):
        raise ConflictError(BUSY)


def _connect(path: bytes) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = error.sqlite_errorcode & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise ConflictError(BUSY) from None
        if code in _CANNOT_WRITE:
            raise ConflictError(f"SQLite cannot write it: {error}") from None
        raise
