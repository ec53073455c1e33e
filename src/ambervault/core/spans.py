"""The gate's notices, and how they cut one path's change into those of each writer."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ambervault.core.changes import StepId
from ambervault.core.states import State, same

Certainty = Literal[
    "sure",  # every event on the path was the gate's own
    "shared",  # others may have written too, as to a database: the open steps decide
    "mixed",  # someone else did write meanwhile
]
STILL_OPEN = 1 << 62


class Trace(NamedTuple):
    """A gate's word that one of a session's processes wrote."""

    session: str
    steps: tuple[StepId, ...]
    """The open steps that the process may be part of."""
    certainty: Certainty


class Span(NamedTuple):
    """A stretch of time in which one session wrote a path. An end that is None was not seen."""

    began: int
    ended: int
    before: State | None
    after: State | None
    trace: Trace


class Link(NamedTuple):
    before: State
    after: State
    traces: tuple[Trace, ...]


def links(first: State, spans: Sequence[Span], last: State) -> Iterator[Link]:
    """Lead from one state to another through all that was seen between. Gaps have no trace."""
    state, writing = first, list[Span]()
    for span in sorted(spans, key=lambda span: span.began):
        if span.before is not None:
            if not same(state, span.before):
                yield Link(state, span.before, tuple(other.trace for other in writing))
            state = span.before
            writing = [other for other in writing if other.ended > span.began]
        writing.append(span)
        if span.after is not None:
            if not same(state, span.after):
                yield Link(state, span.after, tuple(other.trace for other in writing))
            state = span.after
            writing = [other for other in writing if other.ended > span.ended]
    if not same(state, last):
        yield Link(state, last, tuple(other.trace for other in writing))
