"""One path, from a session's first write to it until someone else's or the next scan."""

import time
from typing import NamedTuple

from ambervault.core.spans import Certainty
from ambervault.store.spool import Shot


class Content(NamedTuple):
    """What a session left in a file. It reaches the disk only if someone else then writes."""

    mode: int
    data: bytes


class Rename(NamedTuple):
    source: bytes
    is_exchange: bool
    pairs: "list[tuple[Trail, Trail]]"
    """Each file's trail, and that of its new path."""


class Trail:
    def __init__(self, path: str, absolute: bytes, before: Shot | None, origin: int | None) -> None:
        self.path, self.absolute, self.origin = path, absolute, origin
        self.before = before
        """None if it is whatever the record has."""
        self.after: Shot | Content | None = None
        self.mode: int | None = None
        """That of the last look, which found it at rest."""
        self.began = self.ended = time.time_ns()
        self.certainty: Certainty = "sure"
        self.is_database = False
        self.opens = 0
        """Opens for writing whose close has not been seen."""
        self.awaited: list[int] = []
        """The events that other calls have yet to cause."""
        self.callers: set[int] = set()
        """The threads that may still be in their calls."""
        self.answered = 0.0
        self.is_slow = False
        """A call took so long that the event that ended it may have been another's."""
        self.events = 0
        self.rename: Rename | None = None
        """The rename of which it is the target, until that is seen to have happened."""
        self.stamp: tuple[int, int] | None = None
        """The size and mtime of a file with other names, through which writes raise no event."""
        self.is_resumed = False

    @property
    def is_at_rest(self) -> bool:
        return not (self.opens or self.awaited or self.callers or self.is_slow)
