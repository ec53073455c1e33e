"""Which folder belongs to which workspace. Derived from the ledgers' binding events."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import msgspec

from ambervault.core import paths
from ambervault.core.errors import IntegrityError
from ambervault.core.events import FORMAT_VERSION, Binding, WorkspaceBound, WorkspaceCreated
from ambervault.store import database
from ambervault.store.layout import Layout, Tiers
from ambervault.store.ledger import Ledger
from ambervault.system import durable, files, locks
from ambervault.system.passes import own_writes

_SCHEMA = """
CREATE TABLE bindings (workspace TEXT PRIMARY KEY, path TEXT, inode TEXT, at TEXT, body BLOB);
CREATE INDEX bindings_by_path ON bindings (path);
CREATE INDEX bindings_by_inode ON bindings (inode)
"""

_binding = msgspec.json.Decoder(Binding).decode


class Registry:
    def __init__(self, tiers: Tiers, connection: sqlite3.Connection) -> None:
        self._tiers = tiers
        self._db = connection

    @classmethod
    @contextmanager
    def open(cls, tiers: Tiers) -> Iterator["Registry"]:
        with own_writes():
            durable.make_folder(tiers.home)
            with (
                locks.locked(tiers.home),
                closing(database.connect(tiers.registry, _SCHEMA, 1)) as connection,
            ):
                yield cls(tiers, connection)

    def _select(self, clause: str, value: str) -> list[tuple[str, Binding]]:
        query = f"SELECT workspace, body FROM bindings WHERE {clause} ORDER BY at DESC"
        return [
            (workspace, _binding(body)) for workspace, body in self._db.execute(query, (value,))
        ]

    def owner_of(self, folder: Binding) -> str | None:
        """Return the workspace that is bound to this very folder, wherever it has been moved."""
        candidates = self._select("inode = ?", str(folder.inode))
        return next((name for name, bound in candidates if bound.is_same_folder(folder)), None)

    def last_at(self, path: bytes) -> list[str]:
        """Return the workspaces that were last seen at a path, newest first."""
        return [workspace for workspace, _ in self._select("path = ?", paths.spell(path))]

    def binding_of(self, workspace: str) -> Binding | None:
        return next((binding for _, binding in self._select("workspace = ?", workspace)), None)

    def bind(self, workspace: str, binding: Binding, at: str) -> None:
        row = (workspace, binding.path, str(binding.inode), at, msgspec.json.encode(binding))
        with self._db:
            self._db.execute("INSERT OR REPLACE INTO bindings VALUES (?, ?, ?, ?, ?)", row)

    def create(self, binding: Binding) -> str:
        layout = Layout(self._tiers, os.urandom(8).hex())
        durable.make_folder(self._tiers.objects)
        durable.make_folder(layout.forensic)
        Ledger(layout.ledger).create(
            WorkspaceCreated(format=FORMAT_VERSION, workspace=layout.workspace, binding=binding)
        )
        self._learn(layout.workspace)
        return layout.workspace

    def discover(self) -> bool:
        """Learn of the vault's ledgers that are not listed here. Say whether there were any."""
        known = {workspace for (workspace,) in self._db.execute("SELECT workspace FROM bindings")}
        names = os.listdir(self._tiers.ledgers) if files.lstat(self._tiers.ledgers) else []
        new = [name.decode() for name in names if name.isalnum() and name.decode() not in known]
        for workspace in new:
            self._learn(workspace)
        return bool(new)

    def _learn(self, workspace: str) -> None:
        last = None
        with suppress(IntegrityError):  # the damage is reported when that workspace is opened
            for event, _ in Ledger(Layout(self._tiers, workspace).ledger).read():
                if isinstance(event, WorkspaceCreated | WorkspaceBound):
                    last = event
        if last:
            self.bind(workspace, last.binding, last.at)
