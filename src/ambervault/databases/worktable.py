"""Netting an incident's row changes into ordered repairs, on disk so that memory stays bounded."""

import sqlite3
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter

import msgspec

from ambervault.core.rows import SCHEMA, RowChange, RowEvent, RowSet, Table, repair_of
from ambervault.core.ties import Ties

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE events (tbl, key, mark, seq, body);
CREATE TABLE repairs (n INTEGER PRIMARY KEY, grp, alone, rank, depth, mark, blocked, body)
"""
_encode = msgspec.msgpack.Encoder().encode
_change = msgspec.msgpack.Decoder(RowChange).decode
_TIED = "a row that it is tied to is in conflict"


class Worktable:
    """Add each event's changes, call `plan`, and then go through the repairs.

    `keys_hold` says that foreign keys are enforced while the repairs are made.
    """

    def __init__(self, *, keys_hold: bool) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_TABLES)
        self._keys_hold = keys_hold
        self._numbers: dict[Table, int] = {}
        self._reverses: dict[int, Container[int] | None] = {}
        self.tables: list[Table] = []
        self.blocked: Mapping[int, str] = {}
        """Further groups that are not to be tried."""

    def close(self) -> None:
        self._db.close()

    def add(self, seq: int, changes: RowSet, reverses: Container[int] | None) -> None:
        self._reverses[seq] = reverses
        numbers: dict[int, int] = {}

        def rows() -> Iterator[tuple[int, bytes, int, int, bytes]]:
            for change in changes:
                if change.table not in numbers:
                    table = changes.tables[change.table]
                    numbers[change.table] = self._numbers.setdefault(table, len(self._numbers))
                number = numbers[change.table]
                bare = RowChange(number, change.key, change.before, change.after, change.mark)
                yield number, _encode(change.key), change.mark, seq, _encode(bare)

        self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows())
        self.tables = list(self._numbers)

    def histories(self) -> Iterator[list[RowEvent]]:
        """Yield each row's events, oldest first. A host and a snapshot may have seen the same."""
        rows = self._db.execute(
            "SELECT tbl, key, seq, body FROM events ORDER BY 1, 2, mark, 3, rowid"
        )
        for _, own in groupby(rows, itemgetter(0, 1)):
            distinct = (next(alike) for _, alike in groupby(own, itemgetter(3)))
            yield [
                RowEvent(seq, _change(body), self._reverses[seq]) for _, _, seq, body in distinct
            ]

    def plan(self, chosen: Container[int]) -> None:
        found = (repair_of(self.tables[e[0].change.table], e, chosen) for e in self.histories())
        self._db.executemany(
            "INSERT INTO repairs VALUES (?1, ?1, 1, ?2, 0, ?3, ?4, ?5)",
            (
                (n, self._rank(r), r.mark, r.blocked, _encode(r))
                for n, r in enumerate(filter(None, found))
            ),
        )
        self._tie()
        self._db.executescript(
            "CREATE TABLE groups AS SELECT grp, max(blocked) AS blocked FROM repairs GROUP BY grp"
            " ORDER BY min(CASE WHEN alone THEN min(rank, 5) ELSE 4 END), max(mark) DESC, grp;"
            " CREATE INDEX by_group ON repairs (grp)"
        )

    def _rank(self, repair: RowChange) -> int:
        """Make room first, unless children hold their parents in place."""
        table = self.tables[repair.table]
        if table == SCHEMA:
            is_table = repair.key[0] == "table"
            return (2 if is_table else 1) if repair.before else (3 if is_table else 6)
        if not table.key:
            return 4  # each change is taken back in turn, newest first
        return 0 if repair.after is None else 5 if repair.before is None else 4

    def _tie(self) -> None:
        def repairs(clause: str) -> Iterable[tuple[int, RowChange]]:
            rows = self._db.execute(f"SELECT n, body FROM repairs WHERE {clause}")
            return ((number, _change(body)) for number, body in rows)

        if SCHEMA in self.tables or any(table.parents for table in self.tables):
            ties = Ties(self.tables, {str(r.key[1]) for _, r in repairs("rank IN (2, 3)")})
            for number, repair in repairs("1"):
                ties.add(number, repair)
            self._db.executemany(
                "UPDATE repairs SET grp = ?2, alone = 0, depth = ?3 WHERE n = ?1", ties.groups()
            )

    def __iter__(self) -> Iterator[RowChange]:
        order = "rank"
        if self._keys_hold:  # parents come before their children, and go after them
            order = "rank DESC, CASE rank WHEN 0 THEN -depth WHEN 5 THEN depth END, mark DESC"
        for group, blocked, alone, own, body in self._db.execute(
            "SELECT g.rowid, g.blocked, alone, r.blocked, body FROM groups g"
            f" CROSS JOIN repairs r USING (grp) ORDER BY g.rowid, {order}, n"
        ):
            repair = _change(body)
            repair.group, repair.alone = group, bool(alone)
            repair.blocked = own or (blocked and _TIED) or self.blocked.get(group, "")
            yield repair
