"""Holding a workspace's gates still for one scan, and collecting what they have seen."""

import _socket
import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple

import msgspec

from ambervault.store import spool
from ambervault.store.spool import Handover, Notice
from ambervault.store.store import Store
from ambervault.system import channel, files


class Delivery(NamedTuple):
    """One segment of one gate."""

    gate: str
    segment: bytes
    handover: Handover
    is_current: bool
    """Its gate is paused, so what it did not see the end of is what the scan finds."""


def _names(store: Store) -> list[bytes]:
    return os.listdir(store.layout.gates) if files.lstat(store.layout.gates) else []


def has_gates(store: Store) -> bool:
    return bool(_names(store))


class Gates:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._paused: dict[str, _socket.socket] = {}
        self._segments: dict[str, list[bytes]] = {}
        self.deliveries: list[Delivery] = []
        self.seeing: set[str] = set()
        """The gates that vouch for having seen every write of their processes."""

    @classmethod
    @contextmanager
    def paused(cls, store: Store) -> Iterator["Gates"]:
        """No gated process starts a write during the block. Its notices count as taken in."""
        gates = cls(store)
        with ExitStack() as stack:
            for name in _names(store):
                with suppress(FileNotFoundError):  # it has just ended, with nothing to hand over
                    gates._collect(name.decode(), stack)
            yield gates
            gates._discard()

    def _collect(self, gate: str, stack: ExitStack) -> None:
        store, folder, current = self._store, self._store.layout.gate(gate), b""
        in_call = any(s.tool and s.protection.gate == gate for s in store.history.running())
        with suppress(ConnectionError, FileNotFoundError):
            link = stack.enter_context(closing(channel.connect(folder, spool.SOCKET)))
            current = channel.ask(link, spool.PAUSE + b"%d %d" % (store.end.seq, in_call))
            self._paused[gate] = link
            if current == spool.FAILED:
                raise OSError(errno.ENOSPC, "A gate cannot write its notices")
            self.seeing.add(gate)
        self._segments[gate] = spool.segments(folder)
        for segment in self._segments[gate]:
            name = os.path.basename(segment)
            handover = _joined(list(spool.handovers(segment)))
            if handover and name.decode() not in store.index.position.segments:
                self.deliveries.append(Delivery(gate, segment, handover, name == current))
                if handover.blind:
                    self.seeing.discard(gate)

    def disturbed(self) -> set[str]:
        """Return the noticed paths that someone else has written since the pause."""
        found: set[str] = set()
        for delivery in self.deliveries:
            if delivery.is_current:
                try:
                    answer = channel.ask(self._paused[delivery.gate], spool.RECHECK)
                    found.update(msgspec.msgpack.decode(answer, type=list[str]))
                except ConnectionError:
                    found.update(notice.path for notice in delivery.handover.notices)
        return found

    def _discard(self) -> None:
        for gate, segments in self._segments.items():
            folder = self._store.layout.gate(gate)
            with suppress(FileNotFoundError):
                spool.discard(segments, folder)
                for name in () if gate in self._paused else os.listdir(folder):
                    os.unlink(b"%s/%s" % (folder, name))
                if gate not in self._paused:
                    os.rmdir(folder)


def _joined(handovers: list[Handover]) -> Handover | None:
    """A notice is written early, with its image, in case the gate dies. The last word counts."""
    if len(handovers) < 2:
        return handovers[0] if handovers else None
    notices: dict[tuple[str, int], Notice] = {
        (notice.path, notice.began): notice for handover in handovers for notice in handover.notices
    }
    refusals = dict.fromkeys(refusal for handover in handovers for refusal in handover.refusals)
    return msgspec.structs.replace(
        handovers[-1], notices=list(notices.values()), refusals=tuple(refusals)
    )
