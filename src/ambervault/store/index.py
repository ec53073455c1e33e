"""The index: everything that is derived from the ledger. Delete it, and it is rebuilt."""

import os
from collections.abc import Iterable, Sequence

import msgspec

from ambervault.core.changes import Change
from ambervault.core.events import Binding, MirrorSet, RescuePrepared, TransactionPrepared
from ambervault.core.merkle import Frontier
from ambervault.core.policy import Policy
from ambervault.store import (
    database,
    history,
    journal,
    leases,
    patches,
    sightings,
    tombstones,
    tree,
)
from ambervault.store.history import History
from ambervault.store.ledger import LedgerHead
from ambervault.store.tree import Tree
from ambervault.system import files

_VERSION = 2
_SCHEMA = ";".join(
    [
        "CREATE TABLE position (id INTEGER PRIMARY KEY, body BLOB)",
        *(
            table.SCHEMA
            for table in (tree, history, journal, patches, leases, sightings, tombstones)
        ),
    ]
)


class Position(msgspec.Struct):
    """How far the index has come, and the few facts that every command needs."""

    head: LedgerHead = LedgerHead()
    binding: Binding | None = None
    has_baseline: bool = False
    intent: TransactionPrepared | None = None
    """A transaction that has no outcome yet."""
    rescue: RescuePrepared | None = None
    """Likewise a rescue."""
    policy: Policy = msgspec.field(default_factory=Policy)
    policy_seq: int = 0
    unchecked: dict[str, str] = msgspec.field(default_factory=dict)
    """The patches that are applied but have not passed their check, with its command."""
    frontier: Frontier = msgspec.field(default_factory=Frontier)
    """It may lag the head by a few lines."""
    mirror: MirrorSet | None = None
    is_excerpt: bool = False
    """The ledger is a bundle's, and can only be read."""
    tracked: frozenset[str] = frozenset()
    segments: tuple[str, ...] = ()
    """The gates' segments that were last taken in."""


_position = msgspec.json.Decoder(Position).decode


class Index:
    def __init__(self, path: bytes | None) -> None:
        """With no path it is in memory, and starts empty."""
        self._path = path
        self._db = database.connect(path, _SCHEMA, _VERSION)
        self._opened_as = self._identity()
        self.tree = Tree(self._db)
        self.history = History(self._db)
        self.journal = journal.Journal(self._db)
        self.patches = patches.Patches(self._db)
        self.leases = leases.Leases(self._db)
        self.sightings = sightings.Sightings(self._db)
        self.position = Position()

    def _identity(self) -> tuple[int, int | None]:
        status = files.lstat(self._path) if self._path else None
        return os.getpid(), status.st_ino if status else None

    def is_current(self) -> bool:
        """Say whether the connection is still to the file on disk, and this process's own."""
        return self._identity() == self._opened_as

    def version(self) -> int:
        """Return a number that changes whenever another process commits."""
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    def close(self) -> None:
        self._db.close()

    def reload(self) -> None:
        """Drop whatever was not committed, and see what other processes have."""
        self._db.rollback()
        self.tree.forget()
        row = self._db.execute("SELECT body FROM position").fetchone()
        self.position = _position(row[0]) if row else Position()

    def apply(self, changes: Sequence[Change]) -> None:
        self.history.note_secret_files(changes)
        self.tree.apply(change for change in changes if not change.beyond)
        self.sightings.put((change.path, (change.after, ())) for change in changes if change.beyond)

    def add_tombstones(self, digests: Iterable[str], reason: str, at: str) -> None:
        tombstones.add(self._db, digests, reason, at)

    def commit(self) -> None:
        self.tree.flush()
        row = (msgspec.json.encode(self.position),)
        self._db.execute("INSERT OR REPLACE INTO position VALUES (0, ?)", row)
        self._db.commit()
