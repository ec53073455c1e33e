"""Conditional repairs within one SQLite transaction.

The recorded changes include all that triggers and cascades did, so neither fires again. Foreign
keys are checked at the end of each group.
"""

import sqlite3
from collections.abc import Container, Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from ambervault.core.rows import CHANGED_SINCE, SCHEMA, ForeignKey, Row, RowChange, RowSet, Table
from ambervault.databases.sqlite_schema import ROWID, Schema
from ambervault.databases.target import quoted

_PASSES = 4


class _ConflictError(Exception):
    pass


class _Statements(NamedTuple):
    """All take a repair's `before` and then its `after`."""

    write: str
    checks: list[str]
    """Each finds a row if a foreign key is broken."""


class Repairer:
    def __init__(self, connection: sqlite3.Connection, repairs: RowSet) -> None:
        self._db = connection
        self._repairs = repairs
        self._tables = repairs.tables
        self._schema = Schema(connection)
        names = {table.name.lower() for table in self._tables}
        self._triggers: dict[object, Row] = {
            name: row for name, row in self._schema.triggers.items() if row[2].lower() in names
        }
        self._statements: dict[tuple[int, int, bool], _Statements] = {}

    def run(self) -> dict[int, str]:
        """Return the conflicts. A group that broke a constraint is tried again after the others."""
        for name in self._triggers:
            self._db.execute(f"DROP TRIGGER {quoted(str(name))}")
        sequences = self._sequences()
        conflicts = self._pass(None)
        for _ in range(_PASSES):
            again = {group for group, reason in conflicts.items() if reason != CHANGED_SINCE}
            left = self._pass(again) if again else {}
            conflicts = {g: r for g, r in conflicts.items() if g not in again} | left
            if len(left) == len(again):
                break
        for trigger in self._triggers.values():
            self._db.execute(str(trigger[3]))
        names = {table.name.lower() for table in self._tables}
        for index in (quoted(n) for n, content in self._schema.indexed.items() if content in names):
            self._db.execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
        for name, last in sequences.items():  # which a table loses when it is made again
            if name in self._schema.definitions and self._sequences().get(name, 0) < last:
                self._db.execute("DELETE FROM sqlite_sequence WHERE name = ?", (name,))
                self._db.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (name, last))
        return conflicts

    def _sequences(self) -> dict[str, int]:
        query = "SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_sequence'"
        has_any = self._db.execute(query).fetchone()
        return dict(self._db.execute("SELECT name, seq FROM sqlite_sequence")) if has_any else {}

    def _pass(self, only: Container[int] | None) -> dict[int, str]:
        conflicts = {}
        execute = self._db.cursor().execute
        wanted = (r for r in self._repairs if not r.blocked and (only is None or r.group in only))
        for group, members in groupby(wanted, attrgetter("group")):
            first = next(members)
            try:
                simple = self._for(first) if first.alone else None
                if simple is None or simple.checks:
                    self._as_one(chain([first], members))  # noqa: B031
                elif execute(simple.write, _values(first)).rowcount != 1:
                    conflicts[group] = CHANGED_SINCE
            except _ConflictError as conflict:
                conflicts[group] = str(conflict)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode & 0xFF not in _REFUSALS:
                    raise
                conflicts[group] = str(error)
        return conflicts

    def _as_one(self, repairs: Iterable[RowChange]) -> None:
        triggers, checks, altered, broken = dict(self._triggers), [], False, set[str]()
        self._db.execute("SAVEPOINT repair")
        try:
            for repair in repairs:
                if self._tables[repair.table] == SCHEMA:
                    broken = broken if altered else self._broken_views()
                    altered = True
                    self._alter(repair)
                    continue
                statements = self._for(repair)
                if self._db.execute(statements.write, _values(repair)).rowcount != 1:
                    raise _ConflictError(CHANGED_SINCE)
                if statements.checks:
                    checks.append((statements.checks, _values(repair)))
            if altered and not self._broken_views() <= broken:
                raise _ConflictError("a view that has been added since depends on it")
            for check, values in ((check, values) for own, values in checks for check in own):
                if self._is_broken(check, values, altered):
                    raise _ConflictError("a foreign key would be broken")
        except (_ConflictError, sqlite3.DatabaseError):
            if self._db.in_transaction:
                self._db.execute("ROLLBACK TO repair")
            self._triggers = triggers
            raise
        finally:
            if self._db.in_transaction:
                self._db.execute("RELEASE repair")
                if altered:
                    self._reread()

    def _broken_views(self) -> set[str]:
        broken = set()
        for view in (row[1] for row in self._schema.rows() if row[0] == "view"):
            try:
                self._db.execute(f"SELECT * FROM {quoted(view)} LIMIT 0")
            except sqlite3.OperationalError:
                broken.add(view)
        return broken

    def _is_broken(self, check: str, values: Row, altered: bool) -> bool:
        try:
            return self._db.execute(check, values).fetchone() is not None
        except sqlite3.OperationalError as error:
            if altered and str(error).startswith("no such"):  # it has been dropped since
                return False
            raise

    def _reread(self) -> None:
        self._schema, self._statements = Schema(self._db), {}

    def _alter(self, repair: RowChange) -> None:
        kind, name, table, sql, _ = row = repair.before or repair.after or ()
        if kind == "trigger" and repair.before is None:
            if name in self._triggers or name in self._schema.triggers:
                raise _ConflictError(f"there is another trigger {name}")
            self._triggers[name] = row  # it is made when the rows are in place
        elif repair.before is None:
            self._db.execute(f"PRAGMA user_version = {sql:d}" if kind == "pragma" else str(sql))
        elif kind == "trigger" and name in self._triggers:
            if self._triggers.pop(name)[3] != sql:
                raise _ConflictError(f"{name} has been changed since")
        elif row not in self._schema.rows():
            raise _ConflictError(f"{name} has been changed since")
        elif kind != "pragma":
            if kind == "table" and self._is_used(str(table)):
                raise _ConflictError(f"something has been added to {name} since")
            self._db.execute(f"DROP {kind} {quoted(str(name))}")
        self._reread()

    def _is_used(self, table: str) -> bool:
        return (
            any(row[2] == table and row[0] != "table" for row in self._schema.rows())
            or any(row[2] == table for row in self._triggers.values())
            or self._db.execute(f"SELECT 1 FROM {quoted(table)} LIMIT 1").fetchone() is not None
        )

    def _for(self, repair: RowChange) -> _Statements:
        shape = repair.table, repair.changed, repair.before is None
        if (found := self._statements.get(shape)) is None:
            table = self._tables[repair.table]
            recorded = table.columns[table.definition.startswith(ROWID) :]
            if set(self._schema.columns(table.name)) != set(recorded):
                raise _ConflictError("its table has been altered or dropped since")
            found = _Statements(_write(table, repair), list(self._checks(table, repair)))
            self._statements[shape] = found
        return found

    def _checks(self, table: Table, repair: RowChange) -> Iterator[str]:
        touched = {c for n, c in enumerate(table.columns) if repair.changed >> n & 1}
        recorded, count = set(table.columns), len(_values(repair))

        def slots(names: tuple[str, ...], offset: int) -> list[str]:
            relevant = recorded.issuperset(names) and (not touched or touched.intersection(names))
            return [f"?{table.columns.index(name) + offset + 1}" for name in names if relevant]

        for key in self._schema.parents(table.name) if repair.after else ():
            if new := slots(key.columns, count - len(table.columns)):
                present = " AND ".join(f"{slot} NOTNULL" for slot in new)
                yield f"SELECT 1 WHERE {present} AND {_orphaned(key, new)} AND ?{count} IS ?{count}"
        for child in self._schema.definitions if repair.before else ():
            for key in self._schema.parents(child):
                if key.parent == table.name and (old := slots(key.parent_columns, 0)):
                    yield (
                        f"SELECT 1 FROM {quoted(child)} WHERE {_equal(key.columns, old)}"
                        f" AND {_orphaned(key, old)} AND ?{count} IS ?{count}"
                    )


_REFUSALS = (sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_MISMATCH)


def _values(repair: RowChange) -> Row:
    return (repair.before or ()) + (repair.after or ())


def _equal(columns: Iterable[str], slots: Iterable[str]) -> str:
    return " AND ".join(f"{quoted(c)} = {slot}" for c, slot in zip(columns, slots, strict=True))


def _orphaned(key: ForeignKey, slots: list[str]) -> str:
    return (
        f"NOT EXISTS (SELECT 1 FROM {quoted(key.parent)} WHERE {_equal(key.parent_columns, slots)})"
    )


def matching(table: Table) -> str:
    """Return the condition that a row is exactly the first parameters.

    A quoted name that is no column would be taken for a string, unless it is qualified.
    """
    columns = [f"{quoted(table.name)}.{quoted(column)}" for column in table.columns]
    by_key = " AND ".join(f"{columns[n]} = ?{n + 1}" for n in table.key)
    slots = ", ".join(f"?{n + 1} COLLATE BINARY" for n in range(len(columns)))
    return f"{by_key} AND ({', '.join(columns)}) IS ({slots})"


def _write(table: Table, repair: RowChange) -> str:
    """OR ABORT overrides a table's own ON CONFLICT REPLACE, which would delete another row."""
    name, width = quoted(table.name), len(table.columns)
    columns = [quoted(column) for column in table.columns]
    if repair.after is None:
        return f"DELETE FROM {name} WHERE {matching(table)}"
    if repair.before is not None:
        sets = (f"{c} = ?{width + n + 1}" for n, c in enumerate(columns) if repair.changed >> n & 1)
        whole = f"?{2 * width} IS ?{2 * width}"  # so that the statement takes every value
        return f"UPDATE OR ABORT {name} SET {', '.join(sets)} WHERE {matching(table)} AND {whole}"
    slots, unless = [f"?{n + 1}" for n in range(width)], ""
    if table.definition.startswith(ROWID):  # which means nothing, and is given to the next row
        slots[0] = f"(SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM {name} WHERE {columns[0]} = ?1))"
        unless = f" WHERE NOT EXISTS (SELECT 1 FROM {name} WHERE {matching(table)})"
    return f"INSERT OR ABORT INTO {name} ({', '.join(columns)}) SELECT {', '.join(slots)}{unless}"
