"""The ledger file: appending to it durably, and reading it back through the chain's checks."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256

from ambervault.core import chain
from ambervault.core.chain import Link
from ambervault.core.errors import IntegrityError
from ambervault.core.events import AnyEvent
from ambervault.core.states import Record
from ambervault.system import durable, files


class LedgerHead(Record, frozen=True):
    """The end of the chain, and what the file looked like when that was written."""

    link: Link = chain.START
    inode: int = 0
    ctime: int = 0


def timestamp(nanoseconds: int) -> str:
    seconds, rest = divmod(nanoseconds, 10**9)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{rest // 1000:06}Z"


def now() -> str:
    return timestamp(time.time_ns())


def _chained(link: Link, events: Sequence[AnyEvent]) -> tuple[list[tuple[AnyEvent, Link]], bytes]:
    at = now()
    chained, lines = [], []
    for event in events:
        completed, line, link = chain.extend(link, event, at)
        chained.append((completed, link))
        lines.append(line)
    return chained, b"".join(lines)


class Ledger:
    def __init__(self, path: bytes) -> None:
        self.path = path

    def create(self, *events: AnyEvent) -> None:
        """Start the ledger. It appears with its first events, or not at all."""
        _, lines = _chained(chain.START, events)
        durable.replace_file(self.path, lines)

    def is_at(self, head: LedgerHead) -> bool:
        """Say whether nothing has touched the file since `head` was taken."""
        status = files.lstat(self.path)
        if status is None:
            raise self.missing()
        return (status.st_size, status.st_ino, status.st_ctime_ns) == (
            head.link.offset,
            head.inode,
            head.ctime,
        )

    def head(self, link: Link) -> LedgerHead:
        status = os.stat(self.path)
        return LedgerHead(link, status.st_ino, status.st_ctime_ns)

    def read(
        self, witness: Link = chain.START, start: Link = chain.START
    ) -> Iterator[tuple[AnyEvent, Link]]:
        """Yield the events after `start`, checking the chain, which must pass through `witness`."""
        try:
            file = open(self.path, "rb", buffering=files.CHUNK)  # noqa: SIM115
        except FileNotFoundError:
            raise self.missing() from None
        with file:
            file.seek(start.offset)
            lines = iter(partial(file.readline, chain.MAX_LINE_BYTES), b"")
            yield from chain.follow(lines, witness, start)

    def lines(self, offset: int = 0) -> Iterator[bytes]:
        """Yield whole lines, unchecked."""
        with open(self.path, "rb", buffering=files.CHUNK) as file:
            file.seek(offset)
            yield from (
                line
                for line in iter(partial(file.readline, chain.MAX_LINE_BYTES), b"")
                if line[-1] == 10
            )

    def between(self, start: Link, end: Link) -> bytes:
        with files.opened(self.path, os.O_RDONLY) as fd:
            return os.pread(fd, end.offset - start.offset, start.offset)

    def has(self, link: Link) -> bool:
        """Say whether a line is still where it was."""
        with files.opened(self.path, os.O_RDONLY) as fd:
            start = max(0, link.offset - chain.MAX_LINE_BYTES)
            before = os.pread(fd, link.offset - start, start)
        line = before[before.rfind(b"\n", 0, -1) + 1 :]
        return not link.seq or sha256(line).hexdigest() == link.sha256

    def read_at(self, places: Iterable[tuple[int, int]]) -> Iterator[AnyEvent]:
        """Yield the events with these numbers and offsets."""
        with open(self.path, "rb") as file:
            for seq, offset in places:
                file.seek(offset)
                yield chain.read_one(file.readline(chain.MAX_LINE_BYTES), seq)

    def append(self, end: Link, events: Sequence[AnyEvent]) -> list[tuple[AnyEvent, Link]]:
        appended, lines = _chained(end, events)
        with files.opened(self.path, os.O_WRONLY | os.O_APPEND) as fd:
            try:
                durable.write_all(fd, lines)
                durable.sync(fd)
            except OSError:
                # Lines that may never reach the disk must not be built on. If this fails too,
                # the next replay syncs what is whole and sets the rest aside.
                with suppress(OSError):
                    os.ftruncate(fd, end.offset)
                raise
        return appended

    def tail(self, end: Link) -> bytes:
        """Return what follows the last whole line: a torn write."""
        with files.opened(self.path, os.O_RDONLY) as fd:
            return b"".join(files.chunks(fd, end.offset))

    def settle(self, end: Link) -> None:
        """Make the file end durably at `end`."""
        with files.opened(self.path, os.O_WRONLY) as fd:
            if os.fstat(fd).st_size != end.offset:
                os.ftruncate(fd, end.offset)
            durable.sync(fd)

    def missing(self) -> IntegrityError:
        return IntegrityError(
            "ledger_missing",
            f"This folder is under record, but its ledger is gone: {os.fsdecode(self.path)}.",
            "Check AMBER_VAULT, put the ledger back from a copy, or run `amber audit seal`.",
        )
