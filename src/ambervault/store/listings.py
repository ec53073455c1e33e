"""Long lists and texts, which events name by digest in place of holding them."""

from collections.abc import Container
from functools import cache
from typing import TypeVar, get_args

import msgspec

from ambervault.core.errors import IntegrityError
from ambervault.core.events import AnyEvent
from ambervault.core.states import Stored
from ambervault.store.objects import Batch, Objects

Item = TypeVar("Item")

_INLINE_ITEMS = 16
_INLINE_CHARACTERS = 1024

_encoder = msgspec.json.Encoder()


@cache
def storable_fields(kind: type) -> tuple[str, ...]:
    return tuple(
        name for name, annotation in kind.__annotations__.items() if Stored in get_args(annotation)
    )


def shorten(event: AnyEvent, batch: Batch) -> AnyEvent:
    """Move each long field of an event into an object. So goes any prompt, to let it be purged."""
    moved = {}
    for name in storable_fields(type(event)):
        value = getattr(event, name)
        if isinstance(value, list) and len(value) > _INLINE_ITEMS:
            content = _encoder.encode_lines(value)
        elif isinstance(value, str) and len(value) > (
            0 if name == "prompt" else _INLINE_CHARACTERS
        ):
            content = value.encode()
        else:
            continue
        moved[name] = Stored(batch.add_bytes(content), len(content))
    return msgspec.structs.replace(event, **moved) if moved else event


def lengthen(objects: Objects, event: AnyEvent, skip: Container[str] = ()) -> AnyEvent:
    """Bring an event's long fields back from their objects."""
    loaded: dict[str, object] = {}
    for name in storable_fields(type(event)):
        value = getattr(event, name)
        if isinstance(value, Stored) and name not in skip:
            long = get_args(type(event).__annotations__[name])[0]
            if long is str:
                loaded[name] = load_text(objects, value)
            elif long is not Stored:
                loaded[name] = load_list(objects, value, get_args(long)[0])
    return msgspec.structs.replace(event, **loaded) if loaded else event


def load_list(objects: Objects, value: list[Item] | Stored, kind: type[Item]) -> list[Item]:
    if not isinstance(value, Stored):
        return value
    try:
        items: list[Item] = msgspec.json.Decoder(kind).decode_lines(objects.read(value.sha256))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise IntegrityError(
            "object_damaged",
            f"Object {value.sha256} is not the list that the ledger takes it for: {error}.",
            "The ledger was altered. See docs/security.md.",
        ) from None
    return items


def load_text(objects: Objects, value: str | Stored) -> str:
    """A text that has been purged is replayed before its tombstone is. `verify` tells."""
    try:
        return (
            value if isinstance(value, str) else objects.read(value.sha256).decode(errors="replace")
        )
    except IntegrityError as error:
        if error.code == "object_damaged":
            raise
        return "[no longer in the vault]"
