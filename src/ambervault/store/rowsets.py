"""Row changes as objects: their tables, and then the changes, in frames of MessagePack."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import msgspec

from ambervault.core.rows import RowChange, Table
from ambervault.core.states import Stored
from ambervault.store.objects import Batch, Objects
from ambervault.store.store import Store
from ambervault.system import durable, files

_LENGTH = 8
_FRAME_ROWS = 256
_tables = msgspec.msgpack.Decoder(list[Table]).decode
_changes = msgspec.msgpack.Decoder(list[RowChange]).decode


def store_rows(store: Store, tables: Sequence[Table], changes: Iterable[RowChange]) -> Stored:
    batch, remaining = Batch(store.objects, 1, linking=True), iter(changes)
    with files.opened(batch.scratch_path(), files.CREATE, 0o400) as fd:
        _write_frame(fd, tables)
        while frame := list(islice(remaining, _FRAME_ROWS)):
            _write_frame(fd, frame)
        stored = Stored(files.digest(fd), os.fstat(fd).st_size)
        batch.add(stored.sha256, stored.size, fd, None)
    store.publish(batch)
    return stored


def _write_frame(fd: int, items: Sequence[object]) -> None:
    frame = msgspec.msgpack.encode(items)
    durable.write_all(fd, len(frame).to_bytes(_LENGTH) + frame)


class StoredRows:
    def __init__(self, objects: Objects, stored: Stored) -> None:
        objects.verify(stored.sha256)
        self._objects = objects
        self._sha256 = stored.sha256

    def _frames(self) -> Iterator[bytes]:
        with self._objects.open(self._sha256) as fd, open(fd, "rb", closefd=False) as file:
            while length := file.read(_LENGTH):
                yield file.read(int.from_bytes(length))

    @cached_property
    def tables(self) -> list[Table]:
        return _tables(next(self._frames()))

    def __iter__(self) -> Iterator[RowChange]:
        for frame in islice(self._frames(), 1, None):
            yield from _changes(frame)
