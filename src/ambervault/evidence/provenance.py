"""One path's history: which agent, task and patch, and when."""

from collections.abc import Iterator
from functools import cache, partial

from ambervault.core.changes import BACKGROUND, Attribution, Change, StepId
from ambervault.core.states import Record
from ambervault.store.history import History


class Author(Record, frozen=True, omit_defaults=False):
    """A step that made a change, or that may have."""

    session: str
    name: str | None
    owner: str
    intent: str
    step: int
    label: str
    patch: str | None
    decision: str


class Revision(Record, frozen=True, omit_defaults=False):
    seq: int
    at: str
    attribution: Attribution
    by: tuple[Author, ...]
    change: Change
    reversed: bool


def author_of(history: History, step_id: StepId) -> Author:
    session = history.session(step_id.session)
    who = session.id, session.name, session.owner, session.intent, step_id.step
    if step_id.step == BACKGROUND:
        return Author(*who, "a background process", None, "")
    step = history.step(step_id)
    return Author(*who, step.label, step.patch, step.decision)


def revisions(history: History, path: str, *, below: bool) -> Iterator[Revision]:
    author = cache(partial(author_of, history))
    for found in history.changes_to(path, below=below):
        if found.change.is_shown:
            by = tuple(map(author, found.steps))
            yield Revision(found.seq, found.at, found.attribution, by, found.change, found.reversed)
