"""The index's table of patches."""

import sqlite3
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from ambervault.core.changes import Change
from ambervault.core.errors import AmberError
from ambervault.core.events import PatchChecked, PatchProposed
from ambervault.core.states import Record, Stored

SCHEMA = """
CREATE TABLE patches (id TEXT UNIQUE, session TEXT, body BLOB, changes BLOB);
CREATE INDEX patches_by_session ON patches (session)
"""

PatchStatus = Literal["ready", "pending", "checking", "applied", "rolled_back"]


class Check(Record, frozen=True, omit_defaults=False):
    """The evidence of a patch's check."""

    command: str
    passed: bool
    exit_status: int | None
    """None if the check did not come to an end."""
    output: Stored | None


class Patch(Record, frozen=True, omit_defaults=False):
    patch: str
    session: str
    status: PatchStatus
    intent: str
    proposed_at: str
    paths: tuple[str, ...]
    decision: str
    """The latest decision that let it go ahead, or that which held it at its proposal."""
    approved_by: str | None = None
    step: int | None = None
    transaction: int | None = None
    """The rollback pointer: the `seq` of the commit, which holds every earlier state."""
    check: Check | None = None


_encode = msgspec.json.Encoder().encode
_patch = msgspec.json.Decoder(Patch).decode
_changes = msgspec.json.Decoder(list[Change]).decode


class Patches:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def add(self, event: PatchProposed, intent: str, changes: Sequence[Change]) -> None:
        session, paths = event.session or "", tuple(change.path for change in changes)
        status: PatchStatus = "ready" if event.effect == "allow" else "pending"
        patch = Patch(event.patch, session, status, intent, event.at, paths, event.decision)
        row = (event.patch, session, _encode(patch), _encode(changes))
        self._db.execute("INSERT INTO patches VALUES (?, ?, ?, ?)", row)

    def update(self, patch: str, **fields: object) -> None:
        (found,) = self._select("id = ?", patch)
        row = (_encode(replace(found, **fields)), patch)
        self._db.execute("UPDATE patches SET body = ? WHERE id = ?", row)

    def add_check(self, event: PatchChecked, command: str) -> None:
        check = Check(command, event.exit_status == 0, event.exit_status, event.output)
        self.update(event.patch, status="applied", check=check)

    def _select(self, clause: str, value: str) -> list[Patch]:
        rows = self._db.execute(f"SELECT body FROM patches WHERE {clause}", (value,)).fetchall()
        return [_patch(body) for (body,) in rows]

    def require(self, patch: str, session: str | None = None) -> Patch:
        for found in self._select("id = ?", patch) if patch.isalnum() else ():
            if session in (None, found.session):
                return self._current(found)
        raise AmberError(
            "unknown_patch",
            f"Session {session} has no patch {patch[:40]!r}.",
            f"`amber patch list {session}` lists them.",
        )

    def of(self, session: str) -> list[Patch]:
        return [
            self._current(patch) for patch in self._select("session = ? ORDER BY rowid", session)
        ]

    def changes(self, patch: str) -> list[Change]:
        row = self._db.execute("SELECT changes FROM patches WHERE id = ?", (patch,)).fetchone()
        return _changes(row[0])

    def _current(self, patch: Patch) -> Patch:
        """A patch is rolled back while its changes are reversed, by whatever means."""
        if patch.status != "applied" or not patch.paths:
            return patch
        query = "SELECT path FROM changes WHERE seq = ? AND reversed"
        undone = {path for (path,) in self._db.execute(query, (patch.transaction,))}
        return replace(patch, status="rolled_back") if undone.issuperset(patch.paths) else patch
