"""Finding events by number or by session, without reading the ledger from its start."""

import sqlite3
from collections.abc import Iterable

SCHEMA = """
CREATE TABLE offsets (seq INTEGER PRIMARY KEY, offset INTEGER);
CREATE TABLE topics (topic TEXT, kind TEXT, seq INTEGER, PRIMARY KEY (topic, kind, seq))
    WITHOUT ROWID;
CREATE TABLE mentions (session TEXT, seq INTEGER, PRIMARY KEY (session, seq)) WITHOUT ROWID
"""


class Journal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def add(self, seq: int, offset: int, sessions: Iterable[str]) -> None:
        self._db.execute("INSERT INTO offsets VALUES (?, ?)", (seq, offset))
        for session in sessions:
            self._db.execute("INSERT INTO mentions VALUES (?, ?)", (session, seq))

    def places(self, session: str | None, after: int, limit: int) -> list[tuple[int, int]]:
        """Return the number and offset of the next events, or of those that concern a session."""
        if session is None:
            query = "SELECT seq, offset FROM offsets WHERE seq > ? ORDER BY seq LIMIT ?"
            return self._db.execute(query, (after, limit)).fetchall()
        query = (
            "SELECT seq, offset FROM mentions JOIN offsets USING (seq)"
            " WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?"
        )
        return self._db.execute(query, (session, after, limit)).fetchall()

    def file(self, seq: int, topic: str, kind: str) -> None:
        self._db.execute("INSERT INTO topics VALUES (?, ?, ?)", (topic, kind, seq))

    def filed(self, topic: str, kind: str, after: int = 0) -> list[tuple[int, int]]:
        """Return the places of one kind of event on a topic, which is most often a session."""
        query = "SELECT seq, offset FROM topics JOIN offsets USING (seq)"
        clause = "WHERE topic = ? AND kind = ? AND seq > ? ORDER BY seq"
        return self._db.execute(f"{query} {clause}", (topic, kind, after)).fetchall()
