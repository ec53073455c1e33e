"""Checking the whole record: the chain, and every object that it names."""

from collections.abc import Iterator

from ambervault.core import events
from ambervault.core.chain import DAMAGE_HINT, Link
from ambervault.core.changes import Change
from ambervault.core.errors import IntegrityError
from ambervault.core.events import AnyEvent
from ambervault.core.states import File, Record
from ambervault.store import listings
from ambervault.store.ledger import Ledger
from ambervault.store.objects import Objects

_SHOWN = 5


class Verification(Record, frozen=True, omit_defaults=False):
    events: int
    objects: int
    head: str
    """The SHA-256 of the ledger's last line."""


def verify(objects: Objects, head: Link, session: str | None = None) -> Verification:
    """Raise IntegrityError unless all is well, up to `head`. It needs no lock.

    With `session`, the objects that only other sessions name are passed over.
    """
    checked: set[str] = set()
    faults: list[IntegrityError] = []
    count = 0
    # 1. Follow the chain from its first line to the head that the index remembers.
    for event, link in Ledger(objects.layout.ledger).read(witness=head):
        # 2. Rehash each object, at the first event that names it.
        if session is None or _concerns(event, session):
            for error in _check_objects(objects, event, checked):
                count += 1
                if count <= _SHOWN:
                    faults.append(error)
        if link.seq == head.seq:
            break
    if faults:
        more = f" There are {count - _SHOWN} more faults." if count > _SHOWN else ""
        message = " ".join(fault.message for fault in faults) + more
        raise IntegrityError(faults[0].code, message, DAMAGE_HINT)
    return Verification(head.seq, len(checked), head.sha256)


def _concerns(event: AnyEvent, session: str) -> bool:
    if isinstance(event, events.ChangesRecorded):
        return any(step.session == session for step in event.steps)
    return event.session == session


def _check_objects(
    objects: Objects, event: AnyEvent, checked: set[str]
) -> Iterator[IntegrityError]:
    def fault(what: str, error: IntegrityError) -> IntegrityError:
        return IntegrityError(error.code, f"Event {event.seq}{what}: {error}", error.hint)

    try:
        for stored in listings.stored_in(event):
            objects.verify(stored.sha256)
            checked.add(stored.sha256)
        for sha256, path in _files_named(objects, event):
            if sha256 not in checked:
                checked.add(sha256)
                try:
                    objects.verify(sha256)
                except IntegrityError as error:
                    yield fault(f", {path}", error)
    except IntegrityError as error:
        yield fault("", error)


def _files_named(objects: Objects, event: AnyEvent) -> Iterator[tuple[str, str]]:
    match event:
        case events.BaselineCaptured() | events.ChangesRecorded() | events.TransactionCommitted():
            changes = event.changes
        case events.TransactionAborted():
            changes = event.found
        case _:
            return
    for change in listings.load_list(objects, changes, Change):
        for state in (change.before, change.after):
            if isinstance(state, File):
                yield state.sha256, change.path
