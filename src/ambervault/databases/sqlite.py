"""A SQLite database as the target of granted repairs.

Whoever can repair the file could also edit a grant that was kept in it. So the grant stays in the
ledger, whose lock the executor holds, and the file keeps only the receipt.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from urllib.parse import quote

import msgspec

from ambervault.core.errors import RefusedError, UsageError
from ambervault.core.rows import SCHEMA, RowSet, Table
from ambervault.databases.sqlite_repairs import Repairer, matching
from ambervault.databases.sqlite_schema import RECEIPTS, Schema
from ambervault.databases.target import Completion, NotRunError, Ticket, quoted
from ambervault.store.ledger import now

_WAIT_SECONDS = 5
_RECEIPTS = f"""CREATE TABLE IF NOT EXISTS {RECEIPTS} (
    operation TEXT PRIMARY KEY, grant_id TEXT UNIQUE, principal TEXT, at TEXT, conflicts TEXT
) WITHOUT ROWID"""


class SqliteTarget:
    """`snapshot` is a copy in the vault, for reading without touching the live file."""

    def __init__(self, path: bytes, snapshot: bytes | None) -> None:
        self._path = path
        self._snapshot = snapshot

    @contextmanager
    def _connected(self, *, reading: bool = False) -> Iterator[sqlite3.Connection]:
        uri = f"file:{quote(self._path)}?mode=rw"
        if reading and self._snapshot:
            uri = f"file:{quote(self._snapshot)}?immutable=1"
        try:
            if os.path.realpath(self._path) != self._path:
                raise sqlite3.OperationalError("its path now leads through a link")
            options = {"timeout": _WAIT_SECONDS, "isolation_level": None}
            with closing(sqlite3.connect(uri, uri=True, **options)) as connection:  # type: ignore[call-overload]
                yield connection
        except sqlite3.DatabaseError as error:
            busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
            raise NotRunError(
                "database_busy" if busy else "database_error",
                "The database is in use." if busy else f"SQLite cannot use the database: {error}.",
                "Try again.",
            ) from None

    def preview(self, repairs: RowSet, incident: str) -> dict[int, str]:
        with self._connected(reading=True) as source, closing(sqlite3.connect("")) as copy:
            source.backup(copy)
            copy.execute("BEGIN")
            return Repairer(copy, repairs).run()

    def grant(self, ticket: Ticket, repairs: RowSet) -> None:
        pass

    def revoke(self, ticket: Ticket) -> None:
        pass

    def run(self, ticket: Ticket, repairs: RowSet) -> Completion:
        with self._connected() as db:
            db.executescript(
                "PRAGMA foreign_keys = OFF; PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE"
            )
            if now() >= ticket.expires_at:  # it may have waited for the lock
                raise RefusedError("grant_expired", "The grant has expired.", "Ask for a new one.")
            if earlier := _completion(db, ticket):
                return earlier
            conflicts = Repairer(db, repairs).run()
            receipt = ticket.operation, ticket.grant, ticket.principal, now()
            db.execute(_RECEIPTS)
            db.execute(
                f"INSERT INTO {RECEIPTS} VALUES (?, ?, ?, ?, ?)",
                (*receipt, msgspec.json.encode(conflicts).decode()),
            )
            db.execute("COMMIT")
            return Completion(conflicts)

    def completion(self, ticket: Ticket) -> Completion | None:
        with self._connected() as db:
            return _completion(db, ticket)

    def count_holding(self, changes: RowSet) -> int:
        with self._connected() as db:
            db.execute("BEGIN")
            schema, count = Schema(db), 0
            objects = schema.rows()
            for change in changes:
                table, row = changes.tables[change.table], change.after or change.before or ()
                if table == SCHEMA:
                    is_there = row in objects
                elif table.name not in schema.definitions:
                    is_there = False
                else:
                    is_there = _has(db, table, row)
                count += is_there == (change.after is not None)
            return count

    def table(self, name: str, versions: Mapping[str, str]) -> Table:
        with self._connected() as db:
            schema = Schema(db)
            if name not in schema.definitions:
                raise UsageError("unknown_table", f"There is no table {name!r}.", "Check its name.")
            return schema.table(name, versions)


def _has(db: sqlite3.Connection, table: Table, row: tuple[object, ...]) -> bool:
    try:
        query = f"SELECT 1 FROM {quoted(table.name)} WHERE {matching(table)}"
        return db.execute(query, row).fetchone() is not None
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise
        return False  # the table has been altered


def _completion(db: sqlite3.Connection, ticket: Ticket) -> Completion | None:
    if not db.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (RECEIPTS,)).fetchone():
        return None
    query = (
        f"SELECT operation, grant_id, conflicts FROM {RECEIPTS} WHERE operation = ? OR grant_id = ?"
    )
    for operation, grant, conflicts in db.execute(query, (ticket.operation, ticket.grant)):
        if (operation, grant) != (ticket.operation, ticket.grant):
            message = f"Operation {operation} was completed under another grant."
            raise RefusedError("operation_reused", message, "Approve the plan with a new one.")
        return Completion(msgspec.json.decode(conflicts, type=dict[int, str]))
    return None
