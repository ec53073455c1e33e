"""Reaching the databases that the record names, and taking in their journals."""

import time
from bisect import bisect
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from ambervault.core.changes import BACKGROUND
from ambervault.core.errors import AmberError, RefusedError
from ambervault.core.recovery_events import WORKSPACE, DatabaseTracked, RowsRecorded
from ambervault.core.results import PathResult
from ambervault.core.rows import RowChange
from ambervault.core.states import Database, Stored
from ambervault.databases.sqlite import SqliteTarget
from ambervault.databases.target import Target, is_postgres
from ambervault.recovery.incident import Incident
from ambervault.store.rowsets import store_rows
from ambervault.store.store import Store


class Reach(NamedTuple):
    left: list[PathResult]
    """Where the session may have made changes that cannot be repaired."""
    untracked: list[PathResult]
    """The tables that a person chose not to track."""


def tracked(store: Store) -> dict[str, DatabaseTracked]:
    latest = {event.database: event for event in store.filed(WORKSPACE, DatabaseTracked)}
    return {name: event for name, event in latest.items() if event.connection}


class Targets:
    """`url` replaces the tracked one, to give a password or another role."""

    def __init__(self, store: Store, url: str | None = None) -> None:
        self._store = store
        self._url = url

    def __getitem__(self, name: str) -> Target:
        store = self._store
        if not is_postgres(name):
            state = store.tree.state(name)
            snapshot = store.objects.path(state.sha256) if isinstance(state, Database) else None
            return SqliteTarget(store.absolute(name), snapshot)
        from ambervault.databases.postgres import PostgresTarget

        url = self._connection(name)
        return PostgresTarget(url, as_principal=url != self._url)

    def _connection(self, name: str) -> str:
        known = tracked(self._store)
        if name not in known:
            raise RefusedError("not_tracked", f"{name} is no longer tracked.", "Track it again.")
        if self._url:
            from ambervault.databases.postgres_link import address_of, connected

            with connected(self._url) as db:
                if address_of(db, self._url).database == name:
                    return self._url
        return known[name].connection or ""

    def freeze(self, scope: str, frozen: bool) -> None:
        """A worker can call a PostgreSQL database without us."""
        for name in tracked(self._store):
            from ambervault.databases.postgres import PostgresTarget

            target = PostgresTarget(self._connection(name), as_principal=False)
            target.freeze(f"{self._store.layout.workspace}/{scope}", frozen)

    def take_in(self, incident: Incident) -> Reach:
        """Record what each tracked database has journalled for a session since the last time."""
        reach = Reach([], [])
        for name in tracked(self._store) if self._store.is_writable else ():
            try:
                altered, untracked = self._take_in(incident, name)
            except AmberError as error:
                if error.exit_status == 5:
                    raise
                reach.left.append(PathResult(name, "skipped", error.message))
                continue
            reach.left.extend(_out_of_reach(name, table, why) for table, why in altered.items())
            reach.untracked.extend(_out_of_reach(name, t, "it is not tracked") for t in untracked)
        named = {result.path for result in reach.left}
        for event in incident.all(RowsRecorded):
            lost = (_out_of_reach(event.database, t, "its schema has changed") for t in event.lost)
            reach.left.extend(result for result in lost if result.path not in named)
        return reach

    def _take_in(self, incident: Incident, name: str) -> tuple[dict[str, str], Sequence[str]]:
        from ambervault.databases.postgres_journal import Entry, Journal
        from ambervault.databases.postgres_link import connected

        store = self._store
        marks = [event.watermark for event in incident.all(RowsRecorded) if event.database == name]
        versions = store.index.position.policy.recovery.version_columns
        steps = store.history.steps(incident.id)
        starts = [(datetime.fromisoformat(s.started_at).timestamp(), s.step) for s in steps]
        recorded: list[tuple[int, Stored | None, set[str]]] = []
        with connected(self._connection(name)) as db:
            now = time.time()
            journal = Journal(db, incident.id, marks[-1] if marks else None, versions)

            def step_of(entry: Entry) -> int:
                return starts[bisect(starts, (now - entry.age, 0)) - 1][1] if starts else BACKGROUND

            starts[:1] = [(0.0, step) for _, step in starts[:1]]
            for step, entries in groupby(journal, step_of):
                roles: set[str] = set()

                def seen(entry: Entry, roles: set[str] = roles) -> RowChange:
                    roles.add(entry.role)
                    return entry.change

                recorded.append(
                    (step, store_rows(store, journal.tables, map(seen, entries)), roles)
                )
        # An alteration is put down to the newest session, so that tracking again cannot hide it.
        is_newest = next(store.history.latest("agent"), incident.session).id == incident.id
        noted = {
            t for event in incident.all(RowsRecorded) if event.database == name for t in event.lost
        }
        lost = {*journal.lost, *(journal.altered if is_newest else ())} - noted
        if lost:
            recorded.append((BACKGROUND, None, set()))
        store.append(
            *(
                RowsRecorded(
                    session=incident.id,
                    step=step,
                    database=name,
                    rows=rows,
                    roles=tuple(sorted(roles)),
                    watermark=journal.watermark,
                    lost=() if rows else tuple(sorted(lost)),
                )
                for step, rows, roles in recorded
            )
        )
        return journal.altered, journal.untracked


def _out_of_reach(database: str, table: str, why: str) -> PathResult:
    return PathResult(f"{database} {table}", "unrecoverable", f"out of reach: {why}")
