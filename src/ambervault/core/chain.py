"""The hash chain: turning events into lines, and checking lines on the way back."""

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256

import msgspec

from ambervault.core.errors import AmberError, IntegrityError
from ambervault.core.events import FORMAT_VERSION, AnyEvent, WorkspaceCreated

MAX_LINE_BYTES = 1 << 20
DAMAGE_HINT = (
    "Treat this as an incident. Reading still works. `amber audit seal` starts a new ledger."
)

_decode: Callable[[bytes], AnyEvent] = msgspec.json.Decoder(AnyEvent).decode


class Link(msgspec.Struct, frozen=True, gc=False):
    """The end of a line: its number, its hash, and the offset just past it."""

    seq: int
    sha256: str
    offset: int


START = Link(0, "0" * 64, 0)


class _Envelope(msgspec.Struct):
    """What a line of any format version has."""

    event: str
    format: int = FORMAT_VERSION


def extend(end: Link, event: AnyEvent, at: str) -> tuple[AnyEvent, bytes, Link]:
    """Chain an event on. Return it as completed, its line, and the new end."""
    event = msgspec.structs.replace(event, seq=end.seq + 1, prev=end.sha256, at=at)
    line = msgspec.json.encode(event) + b"\n"
    if len(line) > MAX_LINE_BYTES:
        raise AmberError("event_too_large", "An event is over 1 MiB.", "Use shorter names.")
    return event, line, Link(event.seq, sha256(line).hexdigest(), end.offset + len(line))


def follow(
    lines: Iterable[bytes], witness: Link = START, start: Link = START
) -> Iterator[tuple[AnyEvent, Link]]:
    """Yield each event with its link, and raise at the first break.

    `witness` is an end that the chain is known to have had, and must still pass through. An
    unterminated last line is not part of the chain.
    """
    seq, digest, offset = start.seq, start.sha256, start.offset
    for line in lines:
        if line[-1:] != b"\n" and len(line) < MAX_LINE_BYTES:
            break
        seq += 1
        event = read_one(line, seq)
        if event.prev != digest:
            raise broken(max(seq - 1, 1), f"it is not the line that event {seq} was chained to")
        if seq == 1:
            _check_first(event)
        digest = sha256(line).hexdigest()
        offset += len(line)
        if seq == witness.seq and digest != witness.sha256:
            raise broken(seq, "it is not the line that was written there")
        yield event, Link(seq, digest, offset)
    if seq < max(witness.seq, 1):
        raise broken(seq + 1, f"the ledger ends, but it had {max(witness.seq, 1)} events")


def read_one(line: bytes, seq: int) -> AnyEvent:
    """Read the line that should hold event `seq`."""
    try:
        event = _decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _unreadable(seq, line, error) from None
    if event.seq != seq:
        raise broken(seq, f"it holds event {event.seq}, so events were removed or reordered")
    return event


def read_any(line: bytes) -> AnyEvent | None:
    """Read a line out of its chain, which may be broken."""
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def broken(line: int, why: str) -> IntegrityError:
    return IntegrityError(
        "ledger_damaged", f"The ledger breaks at line {line}: {why}.", DAMAGE_HINT
    )


def _check_first(event: AnyEvent) -> None:
    if not isinstance(event, WorkspaceCreated):
        raise broken(1, "it does not state the format version")
    if event.format != FORMAT_VERSION:
        raise _newer(f"has format version {event.format}")


def _unreadable(seq: int, line: bytes, error: Exception) -> IntegrityError:
    try:
        envelope = msgspec.json.decode(line, type=_Envelope)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return broken(seq, "it is not an event")
    if envelope.format != FORMAT_VERSION:
        return _newer(f"has format version {envelope.format}")
    if str(error).endswith("`$.event`"):
        return _newer(f"has an event of unknown type {envelope.event[:60]!r} at line {seq}")
    return broken(seq, str(error)[:200])


def _newer(what: str) -> IntegrityError:
    return IntegrityError(
        "ledger_unsupported",
        f"The ledger {what}, which this release does not know.",
        "Upgrade Ambervault. If it is current, the ledger was altered.",
    )
