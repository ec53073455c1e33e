"""The index: everything that is derived from the ledger. Delete it, and it is rebuilt."""

import os

import msgspec
from msgspec.structs import replace

from ambervault.core import events
from ambervault.core.chain import Link
from ambervault.core.changes import Change, StepId
from ambervault.core.events import AnyEvent, Binding, TransactionPrepared
from ambervault.store import database, history, tree
from ambervault.store.history import History, SessionInfo, StepInfo, StepOutcome
from ambervault.store.ledger import LedgerHead
from ambervault.store.listings import load_list, load_text
from ambervault.store.objects import Objects
from ambervault.store.tree import Tree
from ambervault.system import files

_VERSION = 1
_SCHEMA = (
    f"CREATE TABLE position (id INTEGER PRIMARY KEY, body BLOB); {tree.SCHEMA}; {history.SCHEMA}"
)


class Position(msgspec.Struct):
    """How far the index has come, and the few facts that every command needs."""

    head: LedgerHead = LedgerHead()
    binding: Binding | None = None
    has_baseline: bool = False
    intent: TransactionPrepared | None = None
    """A transaction that has no outcome yet."""


_position = msgspec.json.Decoder(Position).decode


class Index:
    def __init__(self, path: bytes, objects: Objects) -> None:
        self._path = path
        self._objects = objects
        self._db = database.connect(path, _SCHEMA, _VERSION)
        self._opened_as = self._identity()
        self.tree = Tree(self._db)
        self.history = History(self._db)
        self.position = Position()

    def _identity(self) -> tuple[int, int | None]:
        status = files.lstat(self._path)
        return os.getpid(), status.st_ino if status else None

    def is_current(self) -> bool:
        """Say whether the connection is still to the file on disk, and this process's own."""
        return self._identity() == self._opened_as

    def close(self) -> None:
        self._db.close()

    def reload(self) -> None:
        """Drop whatever was not committed, and see what other processes have."""
        self._db.rollback()
        self.tree.forget()
        row = self._db.execute("SELECT body FROM position").fetchone()
        self.position = _position(row[0]) if row else Position()

    def commit(self) -> None:
        self.tree.flush()
        row = (msgspec.json.encode(self.position),)
        self._db.execute("INSERT OR REPLACE INTO position VALUES (0, ?)", row)
        self._db.commit()

    def apply(self, event: AnyEvent, link: Link) -> None:
        match event:
            case events.WorkspaceCreated() | events.WorkspaceBound():
                self.position.binding = event.binding
            case events.SessionStarted():
                self._start_session(event)
            case events.StepStarted():
                self._start_step(event, event.branch, event.head)
            case events.StepFinished():
                self._end_step(event, event.outcome)
            case events.BaselineCaptured():
                self.tree.apply(load_list(self._objects, event.changes, Change))
                self.position.has_baseline = True
            case events.ChangesRecorded():
                changes = load_list(self._objects, event.changes, Change)
                self.tree.apply(changes)
                self.history.add_changes(
                    event.seq, event.at, event.attribution, event.steps, changes
                )
            case events.HeadMoved():
                self.history.put_head(event.repository, event.seq, event.head)
            case events.TransactionPrepared():
                self._start_step(event, None, None)
                self.position.intent = event
            case events.TransactionCommitted():
                self._commit_transaction(event)
            case events.TransactionAborted():
                self._end_step(event, "aborted")
                self.position.intent = None
        self.position.head = LedgerHead(link)

    def _start_session(self, event: events.SessionStarted) -> None:
        intent = load_text(self._objects, event.intent)
        self.history.add_session(
            SessionInfo(
                event.session or "",
                event.name,
                event.kind,
                event.owner,
                intent,
                event.at,
                event.seq,
                event.limits,
            )
        )

    def _start_step(
        self, event: events.StepStarted | TransactionPrepared, branch: str | None, head: str | None
    ) -> None:
        label = load_text(self._objects, event.label)
        self.history.put_step(
            StepInfo(event.session or "", event.step, label, event.at, event.seq, branch, head)
        )

    def _end_step(
        self,
        event: events.StepFinished | events.TransactionCommitted | events.TransactionAborted,
        outcome: StepOutcome,
    ) -> None:
        step = self.history.step(StepId(event.session or "", event.step))
        step = replace(step, outcome=outcome, ended_at=event.at, end_seq=event.seq)
        if isinstance(event, events.StepFinished):
            step = replace(step, exit_status=event.exit_status, interactive=event.interactive)
        self.history.put_step(step)

    def _commit_transaction(self, event: events.TransactionCommitted) -> None:
        changes = load_list(self._objects, event.changes, Change)
        self.tree.apply(change for change in changes if not change.is_noop)
        step = StepId(event.session or "", event.step)
        self.history.add_changes(event.seq, event.at, "gated", [step], changes)
        self._end_step(event, "committed")
        self.position.intent = None
