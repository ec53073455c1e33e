"""The records of a recovery: a plan's parts, what they risk, and what became of them."""

from typing import Annotated, Literal

import msgspec

from ambervault.core.states import Record, Stored
from ambervault.core.undo_request import UndoRequest

_Amount = Annotated[int, msgspec.Meta(ge=0)]
RepairOutcome = Literal["done", "not_run", "unknown"]


class Points(Record, frozen=True, omit_defaults=False):
    """What one repair of each kind risks. These are policy, and not a probability."""

    update: _Amount = 1
    insert: _Amount = 1
    delete: _Amount = 2
    schema: _Amount = 100
    file: _Amount = 1
    http: _Amount = 100


class RecoveryPolicy(Record, frozen=True):
    budget: _Amount = 10_000_000
    """The most that an incident's grants may spend."""
    threshold: _Amount = 50_000
    """Past this, an incident needs an approval that knows it."""
    points: Points = Points()
    version_columns: dict[str, str] = msgspec.field(default_factory=dict)


class Part(Record, frozen=True, kw_only=True):
    """What a plan does to one target, in one transaction of the target's."""

    kind: Literal["files", "rows", "effect"]
    target: str
    """`.` for files, a database's path or URL, or an effect's id."""
    repairs: int
    blocked: int = 0
    """How many more were in conflict when the plan was made."""
    points: int
    sources: tuple[int, ...] = ()
    """The events of the original changes."""
    rows: Stored | None = None
    request: UndoRequest | None = None
    digest: str | None = None
    without: tuple[str, ...] = ()
    """For files: the databases that other parts repair."""


class Conflict(Record, frozen=True):
    """Names a group of a part's repairs by its number, so that no row's values are in a line."""

    group: int
    reason: str


class RowConflict(Record, frozen=True, omit_defaults=False):
    target: str
    table: str
    key: str
    reason: str


def is_within_scope(scope: str, outer: str) -> bool:
    return f"{scope}/".startswith(f"{outer}/")
