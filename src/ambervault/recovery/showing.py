"""Rows for people to read, with secrets masked."""

from collections.abc import Iterator
from contextlib import closing
from typing import Literal

from ambervault.core.recovery import RowConflict
from ambervault.core.redaction import MASK, Redactor, is_secret_column
from ambervault.core.rows import SCHEMA, Row, RowChange, RowSet, Table, Value, differing
from ambervault.core.states import Record
from ambervault.databases.worktable import Worktable

_LONGEST = 500


class RowDiff(Record, frozen=True, kw_only=True, omit_defaults=False):
    """Values are as SQL writes them. An update has only the columns that changed."""

    target: str
    table: str
    key: str
    status: Literal["inserted", "updated", "deleted"]
    before: dict[str, str] | None
    after: dict[str, str] | None

    def cells(self) -> Iterator[tuple[str, str, str, str, str]]:
        """Yield a table's lines: a sign and the key on the first, and a column on each."""
        before, after = self.before or {}, self.after or {}
        first = "~" if before and after else "-" if before else "+", self.key
        for number, column in enumerate(before or after):
            sign, key = ("", "") if number else first
            yield sign, key, column, before.get(column, ""), after.get(column, "")


def literal(column: str, value: Value, redactor: Redactor | None) -> str:
    if value is None:
        return "NULL"
    if redactor and is_secret_column(column):
        return MASK.decode()
    if isinstance(value, bytes):
        shown = value[: _LONGEST // 16] if redactor else value
        return f"x'{shown.hex()}'" + (f" of {len(value):,} bytes" if shown != value else "")
    if not isinstance(value, str):
        return repr(value)
    if redactor:
        value = redactor.mask_text(value)
        value = value if len(value) <= _LONGEST else f"{value[:_LONGEST]}…"
    return "'" + value.replace("'", "''") + "'"


def key_of(table: Table, change: RowChange, redactor: Redactor | None) -> str:
    row = change.before or change.after or ()
    if table == SCHEMA:
        return f"{row[0]} {row[1]}"
    columns = table.key or range(min(len(row), 3))
    return ", ".join(
        f"{table.columns[n]}={literal(table.columns[n], row[n], redactor)}" for n in columns
    )


def diffs(target: str, worktable: Worktable, redactor: Redactor | None) -> Iterator[RowDiff]:
    with closing(worktable):
        for events in worktable.histories():
            first, after = events[0].change, events[-1].change.after
            table, before = worktable.tables[first.table], first.before
            changed = differing(before, after) if before and after else -1 * (before != after)
            changed = 1 << SCHEMA.columns.index("sql") if changed and table == SCHEMA else changed
            if changed:
                yield RowDiff(
                    target=target,
                    table=table.name,
                    key=key_of(table, first, redactor),
                    status="updated" if before and after else "deleted" if before else "inserted",
                    before=_fields(table, before, changed, redactor),
                    after=_fields(table, after, changed, redactor),
                )


def _fields(
    table: Table, row: Row | None, wanted: int, redactor: Redactor | None
) -> dict[str, str] | None:
    columns = ((n, name) for n, name in enumerate(table.columns) if wanted >> n & 1)
    return (row and {name: literal(name, row[n], redactor) for n, name in columns}) or None


def conflicts(
    target: str, repairs: RowSet, found: dict[int, str], redactor: Redactor
) -> Iterator[RowConflict]:
    for repair in repairs:
        if reason := repair.blocked or found.get(repair.group):
            table = repairs.tables[repair.table]
            tied = "" if repair.alone or repair.blocked else " (it, or a row that it is tied to)"
            yield RowConflict(target, table.name, key_of(table, repair, redactor), reason + tied)
