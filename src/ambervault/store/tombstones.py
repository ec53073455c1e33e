"""The index's table of objects that were removed on purpose."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress

from ambervault.core.errors import RemovedError
from ambervault.system import files

SCHEMA = "CREATE TABLE tombstones (sha256 TEXT PRIMARY KEY, reason TEXT, at TEXT) WITHOUT ROWID"

_WORDS = {
    "pruned": "was pruned on {}",
    "purged": "was purged on {}",
    "not_mirrored": "held a secret, so it was not in the mirror that was fetched on {}",
    "withheld": "is not in this bundle",
}


def add(connection: sqlite3.Connection, digests: Iterable[str], reason: str, at: str) -> None:
    rows = ((sha256, reason, at) for sha256 in digests)
    connection.executemany("INSERT OR REPLACE INTO tombstones VALUES (?, ?, ?)", rows)


def find(index: bytes, sha256: str) -> RemovedError | None:
    """Objects are read without the lock, so this has a connection of its own."""
    if files.lstat(index):
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(index)) as db:
            for reason, at in db.execute(
                "SELECT reason, at FROM tombstones WHERE sha256 = ?", (sha256,)
            ):
                message = f"Object {sha256} {_WORDS[reason].format(at[:10])}."
                return RemovedError(f"object_{reason}", message, "Only its digest is kept here.")
    return None
