"""Sending a record to its mirror: objects, then the lines that name them, then a checkpoint.

It does not hold the workspace's lock. The ledger only grows, and no prune takes what is unsent.
"""

import sqlite3
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from ambervault.core import chain
from ambervault.core.chain import Link
from ambervault.core.errors import AmberError, RemovedError
from ambervault.core.events import AnyEvent, MirrorSet, WorkspaceCreated
from ambervault.core.redaction import Redactor
from ambervault.core.states import Record
from ambervault.custody import checkpoints
from ambervault.custody.remotes import Version, open_remote
from ambervault.custody.secrecy import bears_secret
from ambervault.custody.shelf import THREADS, Shelf, Slip, by_key, tampering
from ambervault.store import database
from ambervault.store.layout import Layout
from ambervault.store.mirroring import MirrorProgress, read_progress, write_progress
from ambervault.store.naming import Named, named_by
from ambervault.store.store import Store
from ambervault.system import files

_PIECE_BYTES = 8 << 20
_AT_ONCE = 256
_SCHEMA = "CREATE TABLE sent (url, sha256, version, PRIMARY KEY (sha256, url)) WITHOUT ROWID"


class Mirrored(Record, frozen=True, kw_only=True, omit_defaults=False):
    url: str
    events: int
    """How many the mirror now has."""
    sent_events: int
    sent_objects: int
    held_back: int
    tampering: list[str]


def sent_copies(layout: Layout) -> sqlite3.Connection:
    """Each object that has been sent, where, and its version there."""
    return database.connect(layout.mirror + b"/sent.sqlite", _SCHEMA, 1)


def ledger_name(first: bytes) -> str:
    """A ledger that was rebuilt keeps its name, and so is caught. Only a seal starts another."""
    event = chain.read_one(first, 1)
    is_later = isinstance(event, WorkspaceCreated) and event.sealed
    return f"{event.at[:19].replace(':', '')}-{sha256(first).hexdigest()[:8]}" if is_later else "0"


class Mirror:
    """Make it under the workspace's lock. Run it under the mirror's."""

    def __init__(self, store: Store, settings: MirrorSet, redactor: Redactor) -> None:
        self._layout, self._objects, self._ledger = store.layout, store.objects, store.ledger
        self._end, self._root = store.end, store.binding.path
        self._checkpoint = checkpoints.of_store(store)
        self._settings, self._url = settings, settings.url or ""
        self._redactor = None if settings.secrets else redactor
        self._sent_objects = self._held_back = 0

    def run(self, *, check: bool) -> Mirrored:
        self._progress = read_progress(self._layout, self._url)
        try:
            first = next(self._ledger.lines())
            remote = open_remote(self._url, self._settings.lock_days)
            self._shelf = Shelf(remote, self._layout.workspace, ledger_name(first))
            with (
                closing(sent_copies(self._layout)) as self._sent,
                ThreadPoolExecutor(THREADS) as self._pool,
            ):
                self._agree(sha256(first).hexdigest())
                start = self._progress.link.seq
                self._send(chain.read_one(first, 1))
                found = list(self._check()) if check else []
        except (AmberError, OSError) as error:
            self._save(error=error.message if isinstance(error, AmberError) else str(error))
            raise
        return Mirrored(
            url=self._url,
            events=self._end.seq,
            sent_events=self._end.seq - start,
            sent_objects=self._sent_objects,
            held_back=self._held_back,
            tampering=found,
        )

    def _save(self, **fields: object) -> None:
        self._progress = replace(self._progress, **fields)
        write_progress(self._layout, self._progress)

    def _agree(self, first: str) -> None:
        """Make sure that the ledger extends all that the mirror has witnessed."""
        progress, shelf = self._progress, self._shelf
        # Our own note is good if the line that it ends at is still there: that binds all before.
        is_known = progress.first == first and self._ledger.has(progress.link)
        if is_known and progress.witnessed:
            last = shelf.checkpoint(progress.witnessed)
            listed = shelf.remote.versions(
                shelf.checkpoints, shelf.checkpoint(progress.witnessed - 1)
            )
            is_known = {version.key for version in listed} == {last}
        if is_known:
            return
        link = chain.START
        if theirs := shelf.newest_checkpoint():
            checkpoints.require_extension(self._ledger, self._layout.workspace, theirs)
            link = next(link for _, link in self._ledger.read() if link.seq == theirs.size)
        with self._sent:
            self._sent.execute("DELETE FROM sent WHERE url = ?", (self._url,))
            found = by_key(shelf.remote.versions(shelf.objects)).items()
            self._note([(key[-68:-4], versions[0].id) for key, versions in found])
        self._progress = MirrorProgress(self._url, first, link, link.seq)
        self._save()

    def _note(self, copies: list[tuple[str, str]]) -> None:
        rows = ((self._url, *copy) for copy in copies)
        self._sent.executemany("INSERT OR IGNORE INTO sent VALUES (?, ?, ?)", rows)

    def _pieces(self, start: Link, end: Link) -> Iterator[tuple[Link, Link, list[AnyEvent]]]:
        events: list[AnyEvent] = []
        for event, link in self._ledger.read(end, start) if start.seq < end.seq else ():
            events.append(event)
            if link.seq == end.seq or link.offset - start.offset >= _PIECE_BYTES:
                yield start, link, events
                start, events = link, []
                if link.seq == end.seq:
                    return

    def _send(self, first: AnyEvent) -> None:
        shelf, progress = self._shelf, self._progress
        if self._settings.secrets and not progress.secrets:  # what was held back before
            for _, _, events in self._pieces(chain.START, progress.link):
                self._send_objects(events)
        if (
            isinstance(first, WorkspaceCreated)
            and first.sealed
            and first.sealed.sha256
            and not progress.link.seq
        ):
            with open(self._layout.sealed(first.sealed.sha256), "rb") as sealed:
                shelf.remote.put(shelf.object(first.sealed.sha256), sealed)
        for start, end, events in self._pieces(progress.link, self._end):
            name = f"{start.seq + 1:012}-{end.seq:012}"
            shelf.write(
                shelf.slips + name,
                msgspec.json.encode(Slip(self._root, self._send_objects(events))),
            )
            shelf.write(shelf.pieces + name, self._ledger.between(start, end))
            self._save(link=end)
        if self._progress.witnessed < self._end.seq == self._progress.link.seq:
            shelf.write(shelf.checkpoint(self._end.seq), self._checkpoint.encode())
        self._save(witnessed=self._progress.link.seq, secrets=self._settings.secrets, error=None)

    def _send_objects(self, events: list[AnyEvent]) -> list[str]:
        """Return those that are held back."""
        names: dict[str, set[Named]] = {}
        query = "SELECT 1 FROM sent WHERE url = ? AND sha256 = ?"
        for named in (named for event in events for named in named_by(self._objects, event)):
            if (
                named.sha256 in names
                or not self._sent.execute(query, (self._url, named.sha256)).fetchone()
            ):
                names.setdefault(named.sha256, set()).add(named)
        pending, held = list(names.items()), list[str]()
        for at in range(0, len(pending), _AT_ONCE):
            batch = pending[at : at + _AT_ONCE]
            done = list(
                zip(batch, self._pool.map(lambda item: self._put(*item), batch), strict=True)
            )
            copies = [(name, version) for (name, _), version in done if version is not None]
            unsent = (name for (name, _), version in done if version is None)
            held += (name for name in unsent if files.lstat(self._objects.path(name)))
            with self._sent:
                self._note(copies)
            self._sent_objects += len(copies)
        self._held_back += len(held)
        return sorted(held)

    def _put(self, name: str, uses: set[Named]) -> str | None:
        try:
            if self._redactor and any(
                bears_secret(self._objects, use, self._redactor) for use in uses
            ):
                return None
            self._objects.verify(name)
            with self._objects.open(name) as fd, open(fd, "rb", closefd=False) as source:
                return self._shelf.remote.put(self._shelf.object(name), source)
        except RemovedError:
            return None

    def _check(self) -> Iterator[str]:
        """List the whole mirror, and send again any object whose version is gone."""
        shelf = self._shelf
        listed = list(shelf.remote.versions(shelf.top))
        yield from tampering(listed)
        there = by_key(listed)
        query = "SELECT sha256, version FROM sent WHERE url = ?"
        for name, version in self._sent.execute(query, (self._url,)).fetchall():
            if not self._is_kept(name, version, there.get(shelf.object(name), [])):
                again = self._put(name, set())
                with self._sent:
                    self._sent.execute(
                        "UPDATE sent SET version = ? WHERE url = ? AND sha256 = ?",
                        (again, self._url, name),
                    )
                yield f"{shelf.object(name)} was gone or damaged" + ", and has been sent again" * (
                    again is not None
                )
        covered = max((link.seq for _, link in shelf.chain(there)), default=0)
        spans = (key.removeprefix(shelf.pieces) for key in there if key.startswith(shelf.pieces))
        if covered < self._end.seq or any(shelf.slips + span not in there for span in spans):
            self._save(link=chain.START)
            self._send(chain.read_one(next(self._ledger.lines()), 1))
            yield "part of the ledger was gone or damaged, and it has been sent again"

    def _is_kept(self, name: str, sent: str | None, versions: list[Version]) -> bool:
        """A version cannot change. Where there are none, the bytes must be read."""
        if sent not in (None, "", "null"):
            return any(version.id == sent for version in versions)
        for version in versions:
            with tempfile.TemporaryFile(dir=self._layout.mirror) as copy:
                self._shelf.remote.get(version, copy)
                copy.flush()
                return files.digest(copy.fileno()) == name
        return False
