"""Every object in the vault: who names it, when it was last in use, and whether it is needed."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ambervault.capture.gates import has_gates
from ambervault.core import paths
from ambervault.core.errors import IntegrityError, UsageError
from ambervault.core.recovery_events import GrantIssued, GrantRevoked
from ambervault.core.states import File
from ambervault.store.history import SessionInfo
from ambervault.store.keeper import Keeper
from ambervault.store.layout import Layout, Tiers
from ambervault.store.ledger import now, timestamp
from ambervault.store.mirroring import read_progress
from ambervault.store.naming import named_by
from ambervault.store.projection import concerned
from ambervault.store.store import Store
from ambervault.system import files, locks
from ambervault.system.passes import own_writes

IDLE_DAYS = 7
_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE stored (sha256 TEXT PRIMARY KEY, size INTEGER, at TEXT) WITHOUT ROWID;
CREATE TABLE uses (
    sha256 TEXT, workspace TEXT, what TEXT, role TEXT, at TEXT, need TEXT,
    PRIMARY KEY (sha256, workspace, what)) WITHOUT ROWID
"""
_USE = """INSERT INTO uses VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET at = max(at, excluded.at), need = coalesce(need, excluded.need)"""


class Census:
    """Its tables are on disk. The vault is locked for as long as it is in use."""

    def __init__(self, tiers: Tiers, *, exclusive: bool) -> None:
        self.tiers = tiers
        self._exclusive = exclusive
        self.db = sqlite3.connect("")
        self.db.executescript(_TABLES)
        self.roots: dict[str, str] = {}
        self.faults: list[IntegrityError] = []
        """For each workspace whose needs cannot be known."""
        self.has_sealed = False

    @classmethod
    @contextmanager
    def take(cls, tiers: Tiers, *, exclusive: bool) -> Iterator["Census"]:
        census = cls(tiers, exclusive=exclusive)
        with own_writes(), locks.locked(tiers.vault, shared=not exclusive), closing(census.db):
            census.db.executemany("INSERT INTO stored VALUES (?, ?, ?)", _stored(tiers))
            for name in sorted(filter(bytes.isalnum, os.listdir(tiers.ledgers))):
                try:
                    with census.opened(name.decode()) as (_, store):
                        census._count(store)
                except IntegrityError as error:
                    message = f"Workspace {name.decode()}: {error.message}"
                    census.faults.append(IntegrityError(error.code, message, error.hint))
            yield census

    @contextmanager
    def opened(self, workspace: str) -> Iterator[tuple[Keeper, Store]]:
        keeper = Keeper(Layout(self.tiers, workspace))
        with closing(keeper), keeper.lock(has_vault=self._exclusive) as store:
            store.require_intact()
            yield keeper, store

    def versions(self, workspace: str, path: str) -> list[str]:
        """Return the digests of all that has been at a path, or below it."""
        query = "SELECT sha256, what FROM uses WHERE workspace = ? AND role = 'file'"
        rows = self.db.execute(query, (workspace,))
        if found := [name for name, what in rows if paths.is_within(what, (path,))]:
            return found
        hint = "Check the path. For what a sealed ledger names, use --secret or a digest."
        raise UsageError("unknown_path", f"No file has been recorded at {path}.", hint)

    def _count(self, store: Store) -> None:
        layout, position = store.layout, store.index.position
        workspace, self.roots[layout.workspace] = layout.workspace, store.binding.path
        self.has_sealed |= any(name.startswith(b"sealed-") for name in os.listdir(layout.forensic))
        needs = _sessions_in_use(store)
        mirrored = (
            read_progress(layout, position.mirror.url or "").link.seq if position.mirror else None
        )
        for event, _ in store.ledger.read(store.end):
            need = next(filter(None, map(needs.get, concerned(event))), None) if needs else None
            need = need or (
                "not mirrored yet" if mirrored is not None and event.seq > mirrored else None
            )
            self.db.executemany(
                _USE,
                (
                    (
                        name,
                        workspace,
                        what,
                        role,
                        event.at,
                        "the record" if role in ("list", "text") else need,
                    )
                    for name, what, role in named_by(store.objects, event)
                ),
            )
        entries = [
            *store.tree.below(paths.ROOT),
            *(store.index.sightings.all() if has_gates(store) else ()),
        ]
        current = ((path, state) for path, (state, _) in entries if isinstance(state, File))
        self.db.executemany(
            _USE.replace("coalesce(need, excluded.need)", "excluded.need"),
            (
                (state.sha256, workspace, path, "file", "", "current files")
                for path, state in current
            ),
        )


def _stored(tiers: Tiers) -> Iterator[tuple[str, int, str]]:
    for shard in os.scandir(tiers.objects):
        for entry in os.scandir(shard.path) if shard.is_dir() else ():
            if entry.name.endswith(b".obj") and (status := files.lstat(entry.path)):
                yield entry.name[:-4].decode(), status.st_size, timestamp(status.st_mtime_ns)


def _sessions_in_use(store: Store) -> dict[str, str]:
    """Return why each session's content must stay."""
    history, recently = store.history, timestamp(time.time_ns() - IDLE_DAYS * 86400 * 10**9)
    needs = {step.session: "open sessions" for step in history.running()}
    needs |= {lease.session: "leases" for lease in store.index.leases.open().values()}
    if intent := store.index.position.intent:
        needs[intent.session or ""] = "open sessions"
    gates = {session.id for session in history.newest(1)} if has_gates(store) else set()
    for session in history.newest(None):
        revoked = {event.grant for event in store.filed(session.id, GrantRevoked)}
        grants = store.filed(session.id, GrantIssued)
        if any(now() < grant.expires_at and grant.grant not in revoked for grant in grants):
            needs[session.id] = "grants"
        elif session.id in gates or _is_open(store, session, recently):
            needs[session.id] = "open sessions"
    return needs


def _is_open(store: Store, session: SessionInfo, recently: str) -> bool:
    """A run with no name ends with its command. A named session ends when told, or when idle."""
    if session.kind != "agent" or session.state != "open":
        return session.state == "frozen"
    if any(
        patch.status in ("ready", "pending", "checking")
        for patch in store.index.patches.of(session.id)
    ):
        return True
    steps = store.history.steps(session.id, session.steps)
    return (
        session.name is not None
        and (steps[-1].started_at if steps else session.started_at) > recently
    )
