"""The row changes between two snapshots of a SQLite database."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from urllib.parse import quote

from ambervault.core.rows import SCHEMA, Row, RowChange, Table
from ambervault.core.states import File
from ambervault.databases.sqlite_schema import Schema
from ambervault.databases.target import quoted
from ambervault.store.objects import Objects


class Comparison:
    """Go through it once. `unreadable` then names each table that could not be compared."""

    def __init__(
        self, objects: Objects, before: File, after: File, versions: Mapping[str, str]
    ) -> None:
        self._objects, self._sides, self._versions = objects, (before, after), versions
        self.tables = [SCHEMA]
        self.unreadable: dict[str, str] = {}

    def __iter__(self) -> Iterator[RowChange]:
        with closing(sqlite3.connect("file::memory:", uri=True)) as self._db:
            try:
                old, new = map(self._attach, ("old", "new"), self._sides)
                yield from _schema_changes(old.rows(), new.rows())
            except sqlite3.DatabaseError as error:
                self.unreadable[SCHEMA.name] = str(error)
                return
            for name in sorted({*old.definitions, *new.definitions}):
                try:
                    yield from self._table(name, old, new)
                except sqlite3.DatabaseError as error:  # whose message may quote a value
                    self.unreadable[name] = str(error).partition(" with text")[0]

    def _attach(self, name: str, state: File) -> Schema:
        self._objects.verify(state.sha256)
        path = quote(os.fsencode(self._objects.path(state.sha256)))
        self._db.execute(f"ATTACH ? AS {name}", (f"file:{path}?immutable=1",))
        return Schema(self._db, name)

    def _table(self, name: str, old: Schema, new: Schema) -> Iterator[RowChange]:
        sides = [side for side in (old, new) if name in side.definitions]
        is_same = old.definitions.get(name) == new.definitions.get(name)
        if is_same and name in old.fed and name in new.fed:
            return
        by_rowid = any(side.has_null_key(name) for side in sides)
        for side in sides[: 1 if is_same else 2]:
            table = side.table(name, self._versions, by_rowid=by_rowid)
            self.tables.append(table)
            for before, after in (
                self._differences(table) if is_same else self._all(table, side is old)
            ):
                row = before or after or ()
                yield RowChange(
                    len(self.tables) - 1, tuple(row[n] for n in table.key), before, after
                )

    def _all(self, table: Table, is_old: bool) -> Iterator[tuple[Row | None, Row | None]]:
        source = f"{'old' if is_old else 'new'}.{quoted(table.name)}"
        for row in self._db.execute(f"SELECT {_listed('t', table)} FROM {source} t"):
            yield (row, None) if is_old else (None, row)

    def _differences(self, table: Table) -> Iterator[tuple[Row | None, Row | None]]:
        name, width = quoted(table.name), len(table.columns)
        columns = [quoted(column) for column in table.columns]
        joined = " AND ".join(f"a.{columns[n]} = b.{columns[n]}" for n in table.key)
        differs = " ".join(  # a CASE, since a long chain of ORs is too deep for SQLite
            f"WHEN a.{c} IS NOT b.{c} COLLATE BINARY OR typeof(a.{c}) != typeof(b.{c}) THEN 1"
            for c in columns
        )
        for row in self._db.execute(
            f"SELECT {_listed('a', table)}, {_listed('b', table)} FROM old.{name} a"
            f" LEFT JOIN new.{name} b ON {joined} WHERE CASE {differs} END"
        ):
            yield row[:width], None if row[width + table.key[0]] is None else row[width:]
        for row in self._db.execute(
            f"SELECT {_listed('b', table)} FROM new.{name} b"
            f" WHERE NOT EXISTS (SELECT 1 FROM old.{name} a WHERE {joined})"
        ):
            yield None, row


def _listed(alias: str, table: Table) -> str:
    return ", ".join(f"{alias}.{quoted(column)}" for column in table.columns)


def _schema_changes(old: set[Row], new: set[Row]) -> Iterator[RowChange]:
    """An object that was altered is one that went and another that came."""
    yield from (RowChange(0, row, row, None) for row in sorted(old - new, key=repr))
    yield from (RowChange(0, row, None, row) for row in sorted(new - old, key=repr))
