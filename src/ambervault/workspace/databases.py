"""Tracking PostgreSQL databases, and reading a session's row changes."""

from collections.abc import Iterator

from ambervault.core.errors import RefusedError
from ambervault.core.recovery_events import DatabaseTracked
from ambervault.core.results import PathResult
from ambervault.core.undo_request import StepNumber, UndoRequest
from ambervault.recovery import showing
from ambervault.recovery.incident import Incident
from ambervault.recovery.rows import IncidentRows
from ambervault.recovery.showing import RowDiff
from ambervault.recovery.targets import Targets, tracked
from ambervault.workspace.locked import Lock


class Databases:
    """`workspace.databases`."""

    def __init__(self, lock: Lock) -> None:
        self._lock = lock

    def track(self, url: str, tables: tuple[str, ...] = ()) -> tuple[str, list[str]]:
        """Journal changes to some tables, or all. Return the database's name and its tables."""
        from ambervault.databases import postgres_journal
        from ambervault.databases.postgres_link import address_of, connected

        with self._lock() as locked, locked.request("track a database"):
            locked.caller.require_person("track a database")
            with connected(url) as db:
                (name, connection), found = address_of(db, url), postgres_journal.track(db, tables)
            locked.store.append(
                DatabaseTracked(
                    database=name, connection=connection, tables=found, by=locked.caller.name
                )
            )
            return name, found

    def untrack(self, url: str) -> str:
        """Take in what the journal holds of this workspace's sessions, and then remove it all."""
        from ambervault.databases import postgres_journal
        from ambervault.databases.postgres_link import address_of, connected

        with self._lock() as locked, locked.request("untrack a database"):
            locked.caller.require_person("untrack a database")
            store = locked.store
            with connected(url) as db:
                name, labels = address_of(db, url).database, postgres_journal.sessions(db)
            if labels is None and name not in tracked(store):
                raise RefusedError("not_tracked", f"{name} is not tracked.", "Check the URL.")
            for session in (
                s for label in labels or () for s in store.history.starting_with(label)
            ):
                Targets(store, url).take_in(Incident(store, session))
            with connected(url) as db:
                postgres_journal.untrack(db)
            store.append(
                DatabaseTracked(database=name, connection=None, tables=[], by=locked.caller.name)
            )
            return name

    def take_in(self, session: str = "last") -> list[PathResult]:
        """Record what has been journalled for a session. Return what is out of reach."""
        with self._lock() as locked:
            store = locked.store
            return Targets(store).take_in(Incident(store, locked.session(session))).left

    def diff(
        self,
        session: str = "last",
        *,
        step: StepNumber | None = None,
        turn: StepNumber | None = None,
        paths: tuple[str, ...] = (),
        reveal: bool = False,
    ) -> Iterator[RowDiff]:
        """Yield a session's net change to each row. `paths` are as the record spells them."""
        with self._lock() as locked:
            info = locked.session(session)
            request = UndoRequest(step=step, turn=turn, paths=paths, include_ambiguous=True)
            rows = IncidentRows(Incident(locked.store, info), info, request)
            tables = {target: rows.load(target, only_chosen=True) for target in rows.chosen()}
            redactor = None if reveal else locked.scrubber.redactor
        return (diff for item in tables.items() for diff in showing.diffs(*item, redactor))
