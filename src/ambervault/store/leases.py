"""The index's tables of leases, and of the bindings of Primary versions."""

import sqlite3

import msgspec
from msgspec.structs import replace

from ambervault.core.errors import RefusedError
from ambervault.core.leases import Lease

SCHEMA = """
CREATE TABLE leases (id TEXT PRIMARY KEY, open INTEGER, body BLOB);
CREATE INDEX open_leases ON leases (open) WHERE open;
CREATE TABLE bindings (dest TEXT, seq INTEGER, PRIMARY KEY (dest, seq)) WITHOUT ROWID
"""

_lease = msgspec.json.Decoder(Lease).decode


class Leases:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def put(self, lease: Lease) -> None:
        row = (lease.lease, lease.closed is None, msgspec.json.encode(lease))
        self._db.execute("INSERT OR REPLACE INTO leases VALUES (?, ?, ?)", row)

    def update(self, lease: str, **fields: object) -> None:
        self.put(replace(self.require(lease), **fields))

    def require(self, lease: str) -> Lease:
        query = "SELECT body FROM leases WHERE id = ?"
        row = self._db.execute(query, (lease,)).fetchone() if lease.isalnum() else None
        if row is None:
            raise RefusedError(
                "unknown_lease", f"There is no lease {lease[:40]!r}.", "`amber status` lists them."
            )
        return _lease(row[0])

    def open(self) -> dict[str, Lease]:
        """Return, by scope, the leases that have not been closed. They may have expired."""
        rows = self._db.execute("SELECT body FROM leases INDEXED BY open_leases WHERE open")
        return {lease.scope: lease for lease in (_lease(body) for (body,) in rows)}

    def add_binding(self, dest: str, seq: int) -> None:
        self._db.execute("INSERT INTO bindings VALUES (?, ?)", (dest, seq))

    def bindings(self, dest: str) -> list[tuple[int, int]]:
        """Return the number and offset of each event that binds a version."""
        query = "SELECT seq, offset FROM bindings JOIN offsets USING (seq) WHERE dest = ?"
        return self._db.execute(query, (dest,)).fetchall()
