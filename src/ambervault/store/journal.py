"""Finding events by number or by session, without reading the ledger from its start."""

import sqlite3
from collections.abc import Iterable

SCHEMA = """
CREATE TABLE offsets (seq INTEGER PRIMARY KEY, offset INTEGER);
CREATE TABLE refusals (session TEXT, seq INTEGER, PRIMARY KEY (session, seq)) WITHOUT ROWID;
CREATE TABLE denials (session TEXT, seq INTEGER, PRIMARY KEY (session, seq)) WITHOUT ROWID;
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

    def add_refusal(self, seq: int, session: str) -> None:
        self._db.execute("INSERT INTO refusals VALUES (?, ?)", (session, seq))

    def refusals(self, session: str) -> list[tuple[int, int]]:
        query = "SELECT seq, offset FROM refusals JOIN offsets USING (seq) WHERE session = ?"
        return self._db.execute(f"{query} ORDER BY seq", (session,)).fetchall()

    def add_denial(self, seq: int, session: str) -> None:
        self._db.execute("INSERT INTO denials VALUES (?, ?)", (session, seq))

    def denials(self, session: str, after: int) -> list[tuple[int, int]]:
        """Return the places of the decisions that denied a write."""
        query = "SELECT seq, offset FROM denials JOIN offsets USING (seq) WHERE session = ?"
        return self._db.execute(f"{query} AND seq > ? ORDER BY seq", (session, after)).fetchall()
