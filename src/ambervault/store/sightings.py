"""The last-seen states of paths beyond the scan: skipped ones, and those outside the workspace."""

import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from ambervault.store.tree import Entry

SCHEMA = "CREATE TABLE sightings (path TEXT PRIMARY KEY, entry BLOB) WITHOUT ROWID"

_entry = msgspec.json.Decoder(Entry).decode


class Sightings:
    """They spare the gate from saving a file again while its stamp is the same."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def entry(self, path: str) -> Entry | None:
        row = self._db.execute("SELECT entry FROM sightings WHERE path = ?", (path,)).fetchone()
        entry: Entry | None = _entry(row[0]) if row else None
        return entry

    def all(self) -> Iterator[tuple[str, Entry]]:
        return ((path, _entry(row)) for path, row in self._db.execute("SELECT * FROM sightings"))

    def put(self, entries: Iterable[tuple[str, Entry]]) -> None:
        rows = ((path, msgspec.json.encode(entry)) for path, entry in entries)
        self._db.executemany("INSERT OR REPLACE INTO sightings VALUES (?, ?)", rows)
