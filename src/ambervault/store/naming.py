"""The objects that an event names."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from ambervault.core.changes import Change
from ambervault.core.events import AmberArchived, AnyEvent
from ambervault.core.recovery import Part
from ambervault.core.recovery_events import RepairStarted
from ambervault.core.states import File, Stored
from ambervault.store import listings
from ambervault.store.objects import Objects

_FIELDS = {kind: listings.storable_fields(kind) for kind in get_args(AnyEvent)}
_CONTENT = ("rows", "body", "output", "evidence")
_TEXTS = ("prompt", "label", "intent", "reason", "description")
_CHANGES = ("changes", "found")


Role = Literal["file", "content", "text", "list"]


class Named(NamedTuple):
    sha256: str
    what: str
    """A file's path, or the event's field."""
    role: Role
    """The index cannot be rebuilt without the lists."""


def named_by(objects: Objects, event: AnyEvent) -> Iterator[Named]:
    """A list comes before what it names. Raises IntegrityError if one cannot be read."""
    for field in _FIELDS[type(event)]:
        value = getattr(event, field)
        if not value or type(value) is str:
            continue
        if isinstance(value, Stored):
            role: Role = "content" if field in _CONTENT else "text" if field in _TEXTS else "list"
            yield Named(value.sha256, field, role)
        if field in _CHANGES:
            for change in listings.load_list(objects, value, Change):
                for state in (change.before, change.after):
                    if isinstance(state, File):
                        yield Named(state.sha256, change.path, "file")
        elif field == "parts":
            parts = listings.load_list(objects, value, Part)
            yield from (Named(part.rows.sha256, "rows", "content") for part in parts if part.rows)
    if type(event) is AmberArchived and event.sha256:
        yield Named(event.sha256, event.scope, "file")
    elif type(event) is RepairStarted and event.part.rows:
        yield Named(event.part.rows.sha256, "rows", "content")
