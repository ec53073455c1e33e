"""Taking a workspace's lock."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import msgspec

from ambervault.core.errors import AmberError
from ambervault.store import database
from ambervault.store.index import Index
from ambervault.store.layout import Layout
from ambervault.store.ledger import Ledger
from ambervault.store.objects import Objects
from ambervault.store.store import Store, Watch
from ambervault.system import durable, files, locks
from ambervault.system.passes import own_writes


class Keeper:
    """Opens one workspace's record, and keeps its index connected between locks."""

    def __init__(self, layout: Layout, *, in_memory: bool = False) -> None:
        """`in_memory` leaves the index alone, and replays the whole ledger in its place."""
        self._in_memory = in_memory
        self.layout = layout
        self.watch: Watch | None = None
        self.objects = Objects(layout)
        self._index: Index | None = None

    @contextmanager
    def lock(self, *, allow_missing: bool = False, has_vault: bool = False) -> Iterator[Store]:
        """The vault's lock comes first. `has_vault` says that the caller holds it exclusively."""
        if files.lstat(self.layout.forensic) is None:
            raise Ledger(self.layout.ledger).missing()
        vault = nullcontext() if has_vault else locks.locked(self.layout.tiers.vault, shared=True)
        with own_writes(), vault, locks.locked(self.layout.forensic):
            try:
                store = Store(self.objects, self._connect(), self.watch)
                self.objects.sweep()
                try:
                    if allow_missing and files.lstat(self.layout.ledger) is None:
                        store.index.reload()
                        store.damage = store.ledger.missing()
                    else:
                        store.catch_up()
                    yield store
                except BaseException:
                    self.objects.sweep()
                    raise
                self.objects.tidy()
            except sqlite3.Error as error:
                if database.is_corruption(error):
                    self.discard_index()
                raise
            except msgspec.DecodeError as error:  # only the index is decoded with no guard
                self.discard_index()
                raise AmberError(
                    "index_damaged", f"The index was damaged: {error}.", "Try again; it is rebuilt."
                ) from None

    def _connect(self) -> Index:
        if self._index is None or not self._index.is_current():
            self.close()
            if self.watch is not None:
                self.watch.distrust()
            if not self._in_memory:
                durable.make_folder(self.layout.beacons)
            self._index = Index(None if self._in_memory else self.layout.index)
        return self._index

    def discard_index(self) -> None:
        self.close()
        database.discard(self.layout.index)

    def close(self) -> None:
        if self._index is not None:
            with own_writes():
                self._index.close()
            self._index = None
