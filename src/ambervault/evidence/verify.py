"""Checking the whole record: the chain, and every object that it names."""

import os
from contextlib import suppress

from ambervault.core import events
from ambervault.core.chain import Link
from ambervault.core.errors import IntegrityError, RemovedError
from ambervault.core.events import AnyEvent
from ambervault.core.states import Record
from ambervault.store import listings
from ambervault.store.ledger import Ledger
from ambervault.store.naming import named_by
from ambervault.store.objects import Objects
from ambervault.store.projection import concerned
from ambervault.system import files

_SHOWN = 5
_REMEMBERED = 200_000
"""Past this many objects, one that is named again may be rehashed again. Memory stays bounded."""


class Verification(Record, frozen=True, omit_defaults=False):
    events: int
    objects: int
    head: str
    """The SHA-256 of the ledger's last line."""
    removed: int = 0
    """How many objects are gone on purpose."""
    witnessed: int | None = None
    """The size of the checkpoint that the ledger was shown to extend."""
    key: str | None = None
    """The key that signed that checkpoint, or the bundle."""

    @property
    def verdict(self) -> str:
        return "consistent, " + (
            f"witnessed to event {self.witnessed}" if self.witnessed else "unwitnessed"
        )


def verify(objects: Objects, head: Link, session: str | None = None) -> Verification:
    """Raise IntegrityError unless all is well, up to `head`. It needs no lock.

    With `session`, the objects that only other sessions name are passed over.
    """
    checker = _Checker(objects)
    # 1. Follow the chain from its first line to the head that the index remembers.
    for event, link in Ledger(objects.layout.ledger).read(witness=head):
        # 2. Rehash each object, at the first event that names it.
        if session is None or session in concerned(event):
            checker.check_event(event)
        if type(event) is events.ContentRemoved:
            checker.excuse(event)
        # 3. Rehash the sealed ledger that this one follows, if there is one.
        if link.seq == 1 and isinstance(event, events.WorkspaceCreated) and event.sealed:
            checker.check_sealed(event.sealed.sha256)
        if link.seq == head.seq:
            break
    checker.raise_any_fault()
    return Verification(head.seq, checker.count, head.sha256, checker.removed)


class _Checker:
    def __init__(self, objects: Objects) -> None:
        self.count = 0
        self._objects = objects
        self._checked: set[str] = set()
        self._faults: list[IntegrityError] = []
        self._unshown = 0
        self._gone: dict[str, int] = {}
        self._excused: set[str] = set()

    @property
    def removed(self) -> int:
        return len(self._gone)

    def check_event(self, event: AnyEvent) -> None:
        is_whole = True
        try:
            for sha256, what, _ in named_by(self._objects, event):
                is_whole = sha256 in self._checked or self._check(event.seq, sha256, what)
        except IntegrityError:
            if is_whole:  # otherwise it is the list that has just been reported
                raise

    def _check(self, seq: int, sha256: str, what: str) -> bool:
        if len(self._checked) >= _REMEMBERED:
            self._checked.clear()
        self._checked.add(sha256)
        try:
            self._objects.verify(sha256)
        except IntegrityError as error:
            fault = IntegrityError(error.code, f"Event {seq}, {what}: {error}", error.hint)
            if isinstance(error, RemovedError):  # the index says so, and the ledger must too
                self._gone[sha256] = seq
            else:
                self._add(fault)
            return False
        self.count += 1
        return True

    def excuse(self, event: events.ContentRemoved) -> None:
        with suppress(IntegrityError):
            self._excused.update(listings.load_list(self._objects, event.objects, str))

    def check_sealed(self, sha256: str | None) -> None:
        if sha256 is None:
            return
        path = self._objects.layout.sealed(sha256)
        if files.lstat(path):
            with files.opened(path, files.READ) as fd:
                if files.digest(fd) == sha256:
                    return
        message = f"Event 1: the sealed ledger {os.fsdecode(path)} is missing or altered."
        self._add(IntegrityError("sealed_ledger_damaged", message, "Put it back from a copy."))

    def _add(self, fault: IntegrityError) -> None:
        if len(self._faults) < _SHOWN:
            self._faults.append(fault)
        else:
            self._unshown += 1

    def raise_any_fault(self) -> None:
        for sha256 in self._gone.keys() - self._excused:
            message = f"Event {self._gone[sha256]}: object {sha256} is gone, with no tombstone."
            self._add(IntegrityError("object_missing", message, "Put it back from a copy."))
        if self._faults:
            more = f" There are {self._unshown} more faults." if self._unshown else ""
            message = " ".join(fault.message for fault in self._faults) + more
            raise IntegrityError(self._faults[0].code, message, self._faults[0].hint)
