"""inotify, on bytes. The gate reads its events at every held call, so they stay plain tuples."""

import os
import struct
from collections.abc import Iterator

from ambervault.system import libc

MODIFY, ATTRIB, CLOSE_WRITE = 0x2, 0x4, 0x8
MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x40, 0x80, 0x100, 0x200
DELETE_SELF, MOVE_SELF = 0x400, 0x800
UNMOUNT, OVERFLOW, IGNORED = 0x2000, 0x4000, 0x8000
ONLY_FOLDER, NO_FOLLOW, NOT_UNLINKED, ADD = 0x1000000, 0x2000000, 0x4000000, 0x20000000
IS_FOLDER = 0x40000000
WRITES = MODIFY | ATTRIB | CLOSE_WRITE | MOVED_FROM | MOVED_TO | CREATE | DELETE

_HEADER = struct.Struct("iIII")
_BUFFER = 1 << 16
_LONGEST_EVENT = _HEADER.size + 272


class Inotify:
    def __init__(self) -> None:
        self.fd = libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, path: bytes, mask: int) -> int:
        return libc.call("inotify_add_watch", self.fd, path, mask)

    def drain(self) -> Iterator[tuple[int, int, bytes]]:
        """Yield the watch, mask and name of each event that is waiting."""
        size = _BUFFER
        while size > _BUFFER - _LONGEST_EVENT:
            try:
                events = os.read(self.fd, _BUFFER)
            except BlockingIOError:
                return
            at, size = 0, len(events)
            while at < size:
                watch, mask, _, length = _HEADER.unpack_from(events, at)
                at += _HEADER.size + length
                yield watch, mask, events[at - length : at].rstrip(b"\0")

    def close(self) -> None:
        os.close(self.fd)
