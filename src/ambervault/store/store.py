"""One workspace's record, for as long as its lock is held."""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Protocol, TypeVar

from msgspec.structs import replace

from ambervault.core import chain, paths
from ambervault.core.chain import Link
from ambervault.core.errors import IntegrityError, RefusedError, UsageError
from ambervault.core.events import AnyEvent, Binding, GapRecorded, ObjectRepaired, WorkspaceBound
from ambervault.core.focus import Focus
from ambervault.core.merkle import Frontier
from ambervault.core.states import Stored
from ambervault.store import listings
from ambervault.store.history import History
from ambervault.store.index import Index
from ambervault.store.ledger import Ledger
from ambervault.store.objects import Batch, Objects
from ambervault.store.projection import Projection
from ambervault.store.tree import Entry, Stamp, Tree

_FRONTIER_LAG = 256

Kind = TypeVar("Kind", bound=AnyEvent)


class Watch(Protocol):
    """Knows what has changed since the last scan. `capture.watch` has the one implementation."""

    def focus(self, root: bytes) -> Focus | None: ...

    def entering(self, fd: int, path: str) -> None: ...

    def scanned(self) -> None: ...

    def distrust(self) -> None: ...


class Store:
    """The ledger, with an index that has caught up with it. Get one from `Keeper.lock`."""

    def __init__(self, objects: Objects, index: Index, watch: Watch | None) -> None:
        self.watch = watch
        self.layout = objects.layout
        self.objects = objects
        self.ledger = Ledger(self.layout.ledger)
        self.index = index
        self._projection = Projection(index, objects)
        self.damage: IntegrityError | None = None
        """Set when the ledger failed its checks. Reading still works, and writing raises it."""
        self.rebound: WorkspaceBound | None = None
        """A new binding, of which the registry has yet to be told."""

    @property
    def tree(self) -> Tree:
        return self.index.tree

    @property
    def history(self) -> History:
        return self.index.history

    @property
    def end(self) -> Link:
        return self.index.position.head.link

    @property
    def binding(self) -> Binding:
        binding = self.index.position.binding
        if binding is None:
            raise self.damage or chain.broken(1, "it binds no folder")
        return binding

    @property
    def root(self) -> bytes:
        return paths.to_bytes(self.binding.path)

    def absolute(self, path: str) -> bytes:
        return self.root if path == paths.ROOT else os.path.join(self.root, paths.to_bytes(path))

    @property
    def is_writable(self) -> bool:
        return not (self.damage or self.index.position.is_excerpt)

    def require_intact(self) -> None:
        if self.damage:
            raise self.damage
        if self.index.position.is_excerpt:
            raise UsageError("read_only", "A bundle can only be read.", "Leave out --bundle.")

    def frontier(self) -> Frontier:
        """Return the Merkle tree's edge, brought up to the head."""
        frontier = self.index.position.frontier
        frontier.extend(islice(self.ledger.lines(frontier.offset), self.end.seq - frontier.size))
        return frontier

    def append(
        self,
        *events: AnyEvent,
        stamps: Iterable[tuple[str, Stamp]] = (),
        sightings: Sequence[tuple[str, Entry]] = (),
    ) -> None:
        """Make events durable, then bring the index up to them. Stamps go in with them."""
        self.require_intact()
        if events:
            batch = Batch(self.objects, len(events))
            shortened = [listings.shorten(event, batch) for event in events]
            batch.publish()
            for whole, (written, link) in zip(
                events, self.ledger.append(self.end, shortened), strict=True
            ):
                # The index takes the event with its lists, to spare reading them back.
                self._projection.apply(replace(whole, seq=written.seq, at=written.at), link)
                if isinstance(written, WorkspaceBound):
                    self.rebound = written
            self.index.position.head = self.ledger.head(self.end)
            if self.end.seq - self.index.position.frontier.size >= _FRONTIER_LAG:
                self.frontier()
        self.tree.restamp(stamps)
        self.index.sightings.put(sightings)
        if events or sightings or self.tree.is_dirty:
            self.index.commit()

    def events(self, session: str | None, after: int, limit: int) -> list[AnyEvent]:
        """Return the next events, or the next that concern a session."""
        return self.events_at(self.index.journal.places(session, after, limit))

    def filed(self, topic: str, kind: type[Kind]) -> list[Kind]:
        """Return the recovery events of one kind on a topic."""
        places = self.index.journal.filed(topic, str(kind.__struct_config__.tag))
        return [event for event in self.events_at(places) if isinstance(event, kind)]

    def events_at(self, places: Iterable[tuple[int, int]]) -> list[AnyEvent]:
        found: list[AnyEvent] = []
        try:
            for event in self.ledger.read_at(places):
                found.append(event)
        except IntegrityError:
            if not self.damage:  # otherwise what can be read is given, and marked as damaged
                raise
        return found

    def publish(self, batch: Batch) -> None:
        batch.publish()
        if batch.repaired:
            self.append(*(ObjectRepaired(sha256=sha256) for sha256 in batch.repaired))
            batch.repaired.clear()

    def catch_up(self) -> None:
        """Replay the ledger if anything has touched it since the index last saw it."""
        self.index.reload()
        if self.ledger.is_at(self.index.position.head):
            return
        try:
            self._replay()
        except IntegrityError as damage:
            self.damage = damage
            self.index.commit()
            return
        torn = self.ledger.tail(self.end)
        batch = Batch(self.objects, 1)
        evidence = Stored(batch.add_bytes(torn), len(torn)) if torn else None
        batch.publish()
        self.ledger.settle(self.end)
        self.frontier()
        self.index.position.head = self.ledger.head(self.end)
        self.index.commit()
        if torn:
            self.append(GapRecorded(reason="torn_write", evidence=evidence))

    def _replay(self) -> None:
        seen = self.end
        for event, link in self.ledger.read(witness=seen):
            if link.seq > seen.seq:
                try:
                    self._projection.apply(event, link)
                except (ValueError, OverflowError, RefusedError, sqlite3.IntegrityError):
                    self.index.reload()
                    raise chain.broken(link.seq, "it contradicts the events before it") from None
                if link.seq % 10_000 == 0:
                    self.index.commit()
