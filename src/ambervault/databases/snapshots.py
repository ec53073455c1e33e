"""The row changes between two snapshots of a SQLite database."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from urllib.parse import quote

from ambervault.core.rows import SCHEMA, Row, RowChange, Table
from ambervault.core.states import File
from ambervault.databases.sqlite_schema import ROWID, Schema
from ambervault.databases.target import quoted
from ambervault.store.objects import Objects


class Comparison:
    """Go through it once. `unreadable` then names each table that could not be compared."""

    def __init__(
        self, objects: Objects, before: File, after: File, versions: Mapping[str, str]
    ) -> None:
        self._objects, self._sides, self._versions = objects, (before, after), versions
        self._changed: set[str] = set()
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
            for name, content in old.indexed.items():
                if content not in self._changed and self._index_differs(name, old, new):
                    self.unreadable[name] = "it is a full-text index, and does not hold its text"

    def _index_differs(self, name: str, old: Schema, new: Schema) -> bool:
        """One whose table has changed is rebuilt with the repair."""
        return any(
            shadow not in new.shadows
            or self._db.execute(
                f"SELECT * FROM {a}.{quoted(shadow)} EXCEPT SELECT * FROM {b}.{quoted(shadow)}"
            ).fetchone()
            for shadow in old.shadows
            for a, b in (("old", "new"), ("new", "old"))
            if shadow.rpartition("_")[0] == name
        )

    def _attach(self, name: str, state: File) -> Schema:
        self._objects.verify(state.sha256)
        path = quote(os.fsencode(self._objects.path(state.sha256)))
        self._db.execute(f"ATTACH ? AS {name}", (f"file:{path}?immutable=1",))
        return Schema(self._db, name)

    def _table(self, name: str, old: Schema, new: Schema) -> Iterator[RowChange]:
        sides = [side for side in (old, new) if name in side.definitions]
        is_same = old.definitions.get(name) == new.definitions.get(name)
        if any(name in side.indexed for side in sides):
            return
        by_rowid = any(side.has_null_key(name) for side in sides)
        for side in sides[: 1 if is_same else 2]:
            table = side.table(name, self._versions, by_rowid=by_rowid)
            self.tables.append(table)
            for before, after in (
                self._differences(table) if is_same else self._all(table, side is old)
            ):
                row = before or after or ()
                self._changed.add(name.lower())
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
        if table.definition.startswith(ROWID) and self._is_renumbered(name, columns):
            yield from self._by_content(name, columns)
            return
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

    def _is_renumbered(self, name: str, columns: list[str]) -> bool:
        """VACUUM gives new rowids to the rows of a table that has no key."""
        every, values = ", ".join(columns), ", ".join(columns[1:])
        gone, come = (
            f"SELECT {values} FROM (SELECT {every} FROM {a}.{name}"
            f" EXCEPT SELECT {every} FROM {b}.{name})"
            for a, b in (("old", "new"), ("new", "old"))
        )
        return self._db.execute(f"{gone} INTERSECT {come} LIMIT 1").fetchone() is not None

    def _by_content(self, name: str, columns: list[str]) -> Iterator[tuple[Row | None, Row | None]]:
        """Pair off the rows that are alike, and yield the rest."""
        aliases = [f"c{n}" for n in range(len(columns))]
        listed = ", ".join(
            f"{c} COLLATE BINARY AS {a}" for c, a in zip(columns, aliases, strict=True)
        )
        values = ", ".join(aliases[1:])
        sides = " UNION ALL ".join(
            f"SELECT {n} AS side, *, row_number() OVER (PARTITION BY {values}) AS nth"
            f" FROM (SELECT {listed} FROM {side}.{name})"
            for n, side in enumerate(("old", "new"))
        )
        for is_new, *row in self._db.execute(
            f"SELECT side, c0, {values} FROM ({sides}) GROUP BY {values}, nth"
            " HAVING count(*) = 1 ORDER BY 1"
        ):
            yield (None, tuple(row)) if is_new else (tuple(row), None)


def _listed(alias: str, table: Table) -> str:
    return ", ".join(f"{alias}.{quoted(column)}" for column in table.columns)


def _schema_changes(old: set[Row], new: set[Row]) -> Iterator[RowChange]:
    """An object that was altered is one that went and another that came."""
    yield from (RowChange(0, row, row, None) for row in sorted(old - new, key=repr))
    yield from (RowChange(0, row, None, row) for row in sorted(new - old, key=repr))
