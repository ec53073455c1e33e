"""Opening the SQLite files of the operational tier, all of which can be derived again."""

import os
import sqlite3
from contextlib import suppress

_UNUSABLE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def connect(path: bytes | None, schema: str, version: int) -> sqlite3.Connection:
    """Open a derived database. One that is corrupt, or of another version, starts empty."""
    connection = _existing(path, version) if path else None
    if connection:
        return connection
    connection = _open(path) if path else sqlite3.connect(":memory:", check_same_thread=False)
    connection.executescript(
        f"PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
        f"BEGIN; {schema}; PRAGMA user_version = {version}; COMMIT"
    )
    return connection


def _existing(path: bytes, version: int) -> sqlite3.Connection | None:
    try:
        connection = _open(path)
        if connection.execute("PRAGMA user_version").fetchone()[0] == version:
            return connection
        connection.close()
    except sqlite3.DatabaseError as error:
        if not is_corruption(error):
            raise
    discard(path)
    return None


def is_corruption(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _UNUSABLE


def discard(path: bytes) -> None:
    for suffix in (b"-wal", b"-shm", b""):
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)


def _open(path: bytes) -> sqlite3.Connection:
    with suppress(FileExistsError):  # SQLite would let others read it, and its sidecars too
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
    # In WAL mode this may lose the last commits but never corrupts, and a lag is replayed.
    connection.execute("PRAGMA synchronous = NORMAL")
    return connection
