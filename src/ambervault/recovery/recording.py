"""What a host application says of its own operations."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ambervault.capture.secrets import Scrubber
from ambervault.capture.steps import archive_contents
from ambervault.core.changes import BACKGROUND
from ambervault.core.errors import UsageError
from ambervault.core.recovery_events import Compensation, EffectRecorded, RowsRecorded
from ambervault.core.rows import Row, RowChange, Table, Value
from ambervault.core.states import Stored
from ambervault.databases.sqlite import SqliteTarget
from ambervault.recovery import http
from ambervault.store.rowsets import store_rows
from ambervault.store.store import Store


class RowOperation(NamedTuple):
    """A whole row by column, before and after. A side is None where there was no row."""

    table: str
    before: Mapping[str, Value] | None
    after: Mapping[str, Value] | None


def current_step(store: Store, session: str) -> int:
    running = (step.step for step in store.history.running() if step.session == session)
    return max(running, default=BACKGROUND)


def record_effect(
    store: Store,
    session: str,
    scrubber: Scrubber,
    description: str,
    compensation: Compensation | None,
    body: bytes,
) -> str:
    if compensation:
        http.check(compensation)
        if scrubber.scrub(compensation.url) != compensation.url:
            hint = "Give credentials as headers when the grant is run."
            raise UsageError("bad_compensation", "A compensation's URL holds a secret.", hint)
    limits = store.history.session(session).limits
    stored = Stored(archive_contents(store, limits, [body])[0], len(body)) if body else None
    store.append(
        EffectRecorded(
            session=session,
            step=current_step(store, session),
            description=scrubber.scrub(description),
            compensation=compensation,
            body=stored,
        )
    )
    return f"e{store.end.seq}"


def record_rows(store: Store, session: str, path: str, operations: Iterable[RowOperation]) -> None:
    target = SqliteTarget(store.absolute(path), None)
    versions = store.index.position.policy.recovery.version_columns
    given = list(operations)
    names = list(dict.fromkeys(operation.table for operation in given))
    tables = [target.table(name, versions) for name in names]
    changes: list[RowChange] = []
    for name, old, new in given:
        number = names.index(name)
        before, after = _row(tables[number], old), _row(tables[number], new)
        keys = [tuple(row[n] for n in tables[number].key) for row in (before, after) if row]
        if len(set(keys)) == 2:
            changes += (
                RowChange(number, keys[0], before, None),
                RowChange(number, keys[1], None, after),
            )
        elif keys:
            changes.append(RowChange(number, keys[0], before, after))
    rows = store_rows(store, tables, changes)
    store.append(
        RowsRecorded(session=session, step=current_step(store, session), database=path, rows=rows)
    )


def _row(table: Table, fields: Mapping[str, Value] | None) -> Row | None:
    if fields is None:
        return None
    named = dict(fields)
    wrong = [c for c in table.columns if c not in named or not isinstance(named[c], Value)]
    if wrong:
        message = (
            f"A row of {table.name} lacks a value that SQLite can hold for {', '.join(wrong)}."
        )
        raise UsageError("bad_row", message, "Give the whole row, as SQLite returns it.")
    return tuple(named[column] for column in table.columns)
