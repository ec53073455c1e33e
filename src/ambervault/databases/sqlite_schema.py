"""Reading a SQLite database's tables and keys."""

import hashlib
import re
import sqlite3
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from ambervault.core.rows import ForeignKey, Row, Table
from ambervault.databases.target import quoted

RECEIPTS = "ambervault_receipts"
_ROWID_NAMES = ("rowid", "_rowid_", "oid")
_CONTENT = re.compile(r"""(?is)using\s+fts.*\bcontent\s*=\s*["'`\[]?([^"'`\],)]*?)\s*["'`\],)]""")
ROWID = "rowid:"
"""Starts the definition of a table whose first column is its rowid, for want of a key."""


class Schema:
    """Shadow tables are left to their virtual table."""

    def __init__(self, connection: sqlite3.Connection, name: str = "main") -> None:
        self._db, self._name = connection, name
        kinds = dict(self._ask("SELECT name, type FROM pragma_table_list WHERE schema = ?", name))
        self._objects = [
            row
            for row in self._ask(f"SELECT type, name, tbl_name, sql FROM {name}.sqlite_schema")
            if row[3] and kinds.get(row[2]) != "shadow" and row[2] != RECEIPTS
            if not row[1].startswith("sqlite_")
        ]
        self.definitions = {row[1]: row[3] for row in self._objects if row[0] == "table"}
        self.shadows = [table for table, kind in kinds.items() if kind == "shadow"]
        self.triggers = {row[1]: row for row in self._objects if row[0] == "trigger"}
        self.indexed = {
            table: found[1].lower()
            for table, kind in kinds.items()
            if kind == "virtual" and (found := _CONTENT.search(self.definitions[table]))
        }
        """For each full-text index that keeps no text of its own: the table that does, if any."""

    def _ask(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def rows(self) -> set[Row]:
        """Return the rows of `core.rows.SCHEMA`. An index goes with its table's definition."""
        (version,) = self._ask(f"PRAGMA {self._name}.user_version")[0]
        objects: set[Row] = {(*row, self.definitions.get(row[2])) for row in self._objects}
        return objects | {("pragma", "user_version", "", version, None)}

    def columns(self, table: str) -> list[str]:
        query = "SELECT name FROM pragma_table_xinfo(?, ?) WHERE NOT hidden"
        return [column for (column,) in self._ask(query, table, self._name)]

    def table(self, name: str, versions: Mapping[str, str], *, by_rowid: bool = False) -> Table:
        columns = self.columns(name)
        key = [columns.index(column) for column in self._key(name)]
        definition = hashlib.sha256(self.definitions[name].encode()).hexdigest()[:16]
        lower = [column.lower() for column in columns]
        if by_rowid or not key:
            alias = next((alias for alias in _ROWID_NAMES if alias not in lower), None)
            if alias is None:
                raise sqlite3.OperationalError("it has no key, and its rowid is hidden")
            columns, lower, key, definition = (
                [alias, *columns],
                ["", *lower],
                [0],
                ROWID + definition,
            )
        wanted = versions.get(name, "version").lower()
        version = lower.index(wanted) if wanted in lower else None
        version = None if version in key or not self._counts(name, wanted) else version
        return Table(name, tuple(columns), tuple(key), version, self.parents(name), definition)

    def _counts(self, table: str, column: str) -> bool:
        """A `version` that is declared as text is a release's name, and not a counter."""
        query = "SELECT type FROM pragma_table_info(?, ?) WHERE lower(name) = ?"
        types = self._ask(query, table, self._name, column)
        return any(not kind or "INT" in kind.upper() for (kind,) in types)

    def _key(self, table: str) -> list[str]:
        query = "SELECT name FROM pragma_table_info(?, ?) WHERE pk ORDER BY pk"
        return [column for (column,) in self._ask(query, table, self._name)]

    def has_null_key(self, table: str) -> bool:
        """SQLite lets a primary key hold NULL, and then it need not be unique."""
        nulls = " OR ".join(f"{quoted(column)} IS NULL" for column in self._key(table)) or "0"
        return bool(self._ask(f"SELECT 1 FROM {self._name}.{quoted(table)} WHERE {nulls} LIMIT 1"))

    def parents(self, table: str) -> tuple[ForeignKey, ...]:
        """Names in a foreign key may be in any letter case. These are as they were declared."""
        query = (
            'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?, ?) ORDER BY id, seq'
        )
        keys = []
        for _, parts in groupby(self._ask(query, table, self._name), lambda part: part[0]):
            _, (named, *_), columns, targets = zip(*parts, strict=True)
            parent = next((t for t in self.definitions if t.lower() == named.lower()), named)
            listed = self._ask("SELECT name FROM pragma_table_xinfo(?, ?)", parent, self._name)
            declared = {name.lower(): name for (name,) in listed}
            wanted = (
                [declared.get(t.lower(), t) for t in targets] if all(targets) else self._key(parent)
            )
            if len(wanted) == len(columns):
                keys.append(ForeignKey(columns, parent, tuple(wanted)))
        return tuple(keys)
