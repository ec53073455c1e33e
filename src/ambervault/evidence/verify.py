"""Checking the whole record: the chain, and every object that it names."""

import os
from contextlib import suppress
from typing import get_args

from ambervault.core import events
from ambervault.core.chain import Link
from ambervault.core.changes import Change
from ambervault.core.errors import IntegrityError
from ambervault.core.events import AnyEvent
from ambervault.core.recovery import Part
from ambervault.core.recovery_events import RecoveryProposed, RepairStarted
from ambervault.core.states import File, Record, Stored
from ambervault.store import listings
from ambervault.store.ledger import Ledger
from ambervault.store.objects import Objects
from ambervault.system import files

_SHOWN = 5
_REMEMBERED = 200_000
"""Past this many objects, one that is named again may be rehashed again. Memory stays bounded."""
_STORABLE = {kind: listings.storable_fields(kind) for kind in get_args(AnyEvent)}
_WITH_PARTS = (RecoveryProposed, RepairStarted)
_CHANGE_LISTS = ("changes", "found")


class Verification(Record, frozen=True, omit_defaults=False):
    events: int
    objects: int
    head: str
    """The SHA-256 of the ledger's last line."""
    verdict: str = "consistent"


def verify(objects: Objects, head: Link, session: str | None = None) -> Verification:
    """Raise IntegrityError unless all is well, up to `head`. It needs no lock.

    With `session`, the objects that only other sessions name are passed over.
    """
    checker = _Checker(objects)
    # 1. Follow the chain from its first line to the head that the index remembers.
    for event, link in Ledger(objects.layout.ledger).read(witness=head):
        # 2. Rehash each object, at the first event that names it.
        for name in _STORABLE[type(event)]:
            value = getattr(event, name)
            if type(value) is not str and (session is None or _concerns(event, session)):
                checker.check_field(event.seq, name, value)
        if type(event) is events.AmberArchived and session in (None, event.session):
            checker.check_capture(event)
        if isinstance(event, _WITH_PARTS) and (session is None or _concerns(event, session)):
            checker.check_parts(event)
        # 3. Rehash the sealed ledger that this one follows, if there is one.
        if link.seq == 1 and isinstance(event, events.WorkspaceCreated) and event.sealed:
            checker.check_sealed(event.sealed.sha256)
        if link.seq == head.seq:
            break
    checker.raise_any_fault()
    return Verification(head.seq, checker.count, head.sha256)


def _concerns(event: AnyEvent, session: str) -> bool:
    if isinstance(event, events.ChangesRecorded):
        return any(step.session == session for step in event.steps)
    return event.session == session


class _Checker:
    def __init__(self, objects: Objects) -> None:
        self.count = 0
        self._objects = objects
        self._checked: set[str] = set()
        self._faults: list[IntegrityError] = []
        self._unshown = 0

    def check_field(self, seq: int, name: str, value: list[Change] | Stored | None) -> None:
        if isinstance(value, Stored) and not self._check(seq, value.sha256, name):
            return
        if value and name in _CHANGE_LISTS:
            for change in listings.load_list(self._objects, value, Change):
                for state in (change.before, change.after):
                    if isinstance(state, File) and state.sha256 not in self._checked:
                        self._check(seq, state.sha256, change.path)

    def check_parts(self, event: RecoveryProposed | RepairStarted) -> None:
        listed = [event.part] if isinstance(event, RepairStarted) else event.parts
        with suppress(IntegrityError):  # a damaged list has been reported
            for part in listings.load_list(self._objects, listed, Part):
                self.check_field(event.seq, "rows", part.rows)

    def check_capture(self, event: events.AmberArchived) -> None:
        if event.sha256 and event.sha256 not in self._checked:
            self._check(event.seq, event.sha256, event.scope)

    def _check(self, seq: int, sha256: str, what: str) -> bool:
        if len(self._checked) >= _REMEMBERED:
            self._checked.clear()
        self._checked.add(sha256)
        self.count += 1
        try:
            self._objects.verify(sha256)
        except IntegrityError as error:
            self._add(IntegrityError(error.code, f"Event {seq}, {what}: {error}", error.hint))
            return False
        return True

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
        if self._faults:
            more = f" There are {self._unshown} more faults." if self._unshown else ""
            message = " ".join(fault.message for fault in self._faults) + more
            raise IntegrityError(self._faults[0].code, message, self._faults[0].hint)
