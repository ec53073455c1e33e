"""Each path that one held call changes."""

import os
from collections import defaultdict
from collections.abc import Iterator
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from ambervault.gate.zones import Zones
from ambervault.system import files, requests
from ambervault.system.inotify import (
    ATTRIB,
    CLOSE_WRITE,
    CREATE,
    DELETE,
    MODIFY,
    MOVED_FROM,
    MOVED_TO,
)
from ambervault.system.requests import Entry, Request

_EVENTS = {"create": CREATE, "link": CREATE, "remove": DELETE, "truncate": MODIFY, "chmod": ATTRIB}


class Touch(NamedTuple):
    """Below a renamed folder, and at a file's other names, a call causes no event."""

    absolute: bytes
    status: os.stat_result | None
    event: int
    removes: bool = False
    source: bytes | None = None
    """Where it is moved from."""
    twin: bytes | None = None
    """Another name of the same file, which has been written already."""


class Touches:
    def __init__(self, zones: Zones) -> None:
        self._zones = zones
        self._names: defaultdict[tuple[int, int], dict[bytes, None]] = defaultdict(dict)
        """The names that the session has used for files that have several."""

    def of(self, request: Request) -> Iterator[Touch]:
        act, (path, status, _), source, flags = request
        if act == "rename" and source:
            yield from self._move(source, request.target)
            if flags & requests.EXCHANGE:
                yield from self._move(request.target, source)
            return
        if source and source.status:
            self._names[source.status.st_dev, source.status.st_ino][source.path] = None
        event = _EVENTS.get(act) or (
            CLOSE_WRITE if flags & (os.O_WRONLY | os.O_RDWR) else MODIFY if status else CREATE
        )
        others = list(self._other_names(path, status)) if status and act != "remove" else []
        yield Touch(path, status, event, act == "remove", twin=others[0] if others else None)
        yield from (Touch(other, status, 0) for other in others)

    def _other_names(self, path: bytes, status: os.stat_result) -> Iterator[bytes]:
        if status.st_nlink > 1 and S_ISREG(status.st_mode):
            names = self._names[status.st_dev, status.st_ino]
            names[path] = None
            for name in names:
                if name != path and (now := files.lstat(name)) and os.path.samestat(now, status):
                    yield name

    def _move(self, source: Entry, target: Entry) -> Iterator[Touch]:
        """A folder's rename removes all that is in it, and makes it again elsewhere."""
        zones = self._zones
        is_workspace = (zones.root + b"/").startswith(source.path + b"/")
        if not is_workspace and zones.of(source.path) == zones.of(target.path) == "exempt":
            return
        for below, status in _walk(source.path, source.status):
            origin = source.path + below
            yield Touch(origin, status, 0 if below else MOVED_FROM, removes=True)
            if not is_workspace:  # that is a move, which its history follows
                there = files.lstat(target.path + below) if target.status else None
                yield Touch(target.path + below, there, 0 if below else MOVED_TO, source=origin)


def _walk(top: bytes, status: os.stat_result | None) -> Iterator[tuple[bytes, os.stat_result]]:
    """Yield what follows `top` in each path at or below it."""
    pending = [(b"", status)] if status else []
    while pending:
        below, found = pending.pop()
        yield below, found
        if S_ISDIR(found.st_mode) and os.access(top + below, os.R_OK | os.X_OK):
            names = (b"%s/%s" % (below, name) for name in os.listdir(top + below))
            pending += ((name, s) for name in names if (s := files.lstat(top + name)))
