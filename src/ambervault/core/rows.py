"""Changes to rows, and what it takes to reverse one row's."""

from collections.abc import Container, Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from ambervault.core.states import Record

Value = int | float | str | bytes | None
Row = tuple[Any, ...]
"""Of values. msgspec cannot check a union of text and bytes."""
RepairKind = Literal["update", "insert", "delete", "schema"]

CHANGED_SINCE = "it has changed since"


class ForeignKey(Record, frozen=True):
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]


class Table(Record, frozen=True):
    """A table as it was when its rows were recorded. Generated columns are left out."""

    name: str
    columns: tuple[str, ...]
    key: tuple[int, ...]
    """The positions of the key's columns. Only in PostgreSQL can there be none."""
    version: int | None = None
    parents: tuple[ForeignKey, ...] = ()
    definition: str = ""
    """Tells it from a table of the same name that has been altered."""

    def pick(self, row: Row, names: Sequence[str]) -> Row | None:
        """Return some columns' values, or None if one is NULL or is not recorded."""
        values = tuple(row[self.columns.index(n)] if n in self.columns else None for n in names)
        return None if None in values else values


SCHEMA = Table("sqlite_schema", ("type", "name", "tbl_name", "sql", "table_sql"), (0, 1))
"""SQLite's tables, indexes, views, triggers and `user_version` are rows of this one."""


class RowChange(Struct, array_like=True, gc=False):
    """A side is None where there was no row. In a repair, `before` is the precondition."""

    table: int
    key: Row
    before: Row | None
    after: Row | None
    mark: int = 0
    """Its place in PostgreSQL's journal. In a repair, that of the last change that is known."""
    since: int = 0
    """In a repair: the mark of the first change that it reverses."""
    changed: int = 0
    """In a repair that is an update: a bit for each column that it sets."""
    group: int = 0
    """Repairs of one group succeed or conflict together."""
    alone: bool = True
    blocked: str = ""
    """Why its group is not to be tried."""


class RowSet(Protocol):
    """Changes that may be too many to hold. It can be gone through again."""

    @property
    def tables(self) -> Sequence[Table]: ...
    def __iter__(self) -> Iterator[RowChange]: ...


class RowEvent(NamedTuple):
    seq: int
    change: RowChange
    reverses: Container[int] | None
    """For an undo's: the events that it took back."""


def kind_of(table: Table, repair: RowChange) -> RepairKind:
    if table == SCHEMA:
        return "schema"
    return "insert" if repair.before is None else "delete" if repair.after is None else "update"


def differing(before: Row, after: Row) -> int:
    """Return a bit for each column that differs. To SQLite, 1 and 1.0 are different values."""
    pairs = enumerate(zip(before, after, strict=True))
    return sum(1 << n for n, (old, new) in pairs if old != new or type(old) is not type(new))


def _alike(table: Table, one: Row | None, other: Row | None) -> bool:
    """Compare all but the version."""
    if one is None or other is None:
        return one is other
    return not differing(one, other) & ~(0 if table.version is None else 1 << table.version)


def repair_of(table: Table, events: Sequence[RowEvent], chosen: Container[int]) -> RowChange | None:
    """Return the repair that takes back the chosen events, from all of an incident's on one row."""
    standing: list[RowEvent] = []
    for event in reversed(events):
        if not any(event.seq in (later.reverses or ()) for later in standing):
            standing.append(event)
    taken = [event for event in reversed(standing) if event.seq in chosen]
    if not taken:
        return None
    first, last = taken[0].change, events[-1].change
    repair = RowChange(first.table, first.key, last.after, first.before, last.mark, first.mark)
    run = [event.change for event in events[events.index(taken[0]) :]]
    if any(one.after != other.before for one, other in pairwise(run)):
        repair.before = next(row for c in reversed(run) for row in (c.after, c.before) if row)
        repair.blocked = "someone else changed it between the session's changes"
    elif _alike(table, first.before, taken[-1].change.after):
        if len(taken) > 1 or first.before == first.after:
            return None
        repair.blocked = "only its version changed, and a version is never restored"
    elif not _alike(table, taken[-1].change.after, last.after) or any(
        event.reverses is None for event in standing[: standing.index(taken[-1])]
    ):
        repair.blocked = "a later step changed it again"
    if repair.after is not None and table.version is not None:
        repair.after = _advanced(repair.after, table.version, run)
    if repair.before is not None and repair.after is not None:
        repair.changed = differing(repair.before, repair.after)
    return repair


def _advanced(row: Row, column: int, run: Sequence[RowChange]) -> Row:
    """Give a row the version after any that it has had. PostgreSQL's values are all text."""
    versions = (side[column] for change in run for side in (change.before, change.after) if side)
    known = [
        v for v in versions if type(v) is int or (type(v) is str and v.lstrip("-").isdecimal())
    ]
    if not known:
        return row
    return (*row[:column], type(known[0])(max(map(int, known)) + 1), *row[column + 1 :])
