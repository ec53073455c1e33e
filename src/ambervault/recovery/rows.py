"""An incident's row changes: from snapshots, from journals and hosts, and from its repairs."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ambervault.core import paths
from ambervault.core.changes import BACKGROUND, RecordedChange, StepId
from ambervault.core.errors import RemovedError
from ambervault.core.recovery_events import RowsRecorded
from ambervault.core.rows import RowChange, RowSet, Table
from ambervault.core.states import Database, Stored
from ambervault.core.undo_request import UndoRequest
from ambervault.databases.snapshots import Comparison
from ambervault.databases.target import is_postgres
from ambervault.databases.worktable import Worktable
from ambervault.recovery.incident import Attempt, Incident
from ambervault.store import lookup
from ambervault.store.history import SessionInfo
from ambervault.store.rowsets import StoredRows


class Source(NamedTuple):
    """One event's changes to one database."""

    seq: int
    is_chosen: bool
    reverses: Container[int] | None
    origin: RecordedChange | Stored | Attempt


class Repaired:
    """What an attempt really wrote."""

    def __init__(self, incident: Incident, attempt: Attempt) -> None:
        start, end = attempt
        assert start.part.rows and end
        self._planned = StoredRows(incident.store.objects, start.part.rows)
        self._conflicts, self._mark = incident.conflicts(end), end.mark
        self.tables: Sequence[Table] = self._planned.tables

    def __iter__(self) -> Iterator[RowChange]:
        for repair in self._planned:
            if not repair.blocked and repair.group not in self._conflicts:
                yield replace(repair, mark=self._mark)


class IncidentRows:
    """`request` chooses among the changes of `session`, which is one of the incident's family."""

    def __init__(self, incident: Incident, session: SessionInfo, request: UndoRequest) -> None:
        self._incident, self._request = incident, request
        history = incident.store.history
        steps = lookup.find_steps(history, session, request.step, request.from_step, request.turn)
        self._steps = {step.id for step in steps}
        if request.step is None and request.turn is None:
            self._steps.add(StepId(session.id, BACKGROUND))
        self.sources: defaultdict[str, list[Source]] = defaultdict(list)
        self.whole_only: set[str] = set()
        """Databases that the chosen steps also made, removed, or changed the mode of."""
        self.unreadable: dict[str, dict[str, str]] = {}
        for member in history.family(incident.session):
            own = steps if member.id == session.id and request.include_ungated else None
            for recorded in history.changes(history.steps(member.id), background=True):
                self._add_snapshots(recorded, member)
            for recorded in history.changes(own, ungated=True) if own else ():
                if recorded.attribution == "ungated":
                    self._add_snapshots(recorded, member)
        for event in incident.all(RowsRecorded):
            if event.rows:
                chosen = StepId(incident.id, event.step) in self._steps
                self.sources[event.database].append(Source(event.seq, chosen, None, event.rows))
        for attempt in incident.attempts():
            (start, end), part = attempt, attempt.start.part
            if end and attempt.is_done and part.rows:
                chosen = StepId(start.session or "", end.step) in self._steps
                self.sources[part.target].append(Source(end.seq, chosen, part.sources, attempt))

    def _add_snapshots(self, recorded: RecordedChange, member: SessionInfo) -> None:
        change = recorded.change
        before, after = change.before, change.after
        if change.kind != "work" or not (type(before) is Database or type(after) is Database):
            return
        sure = recorded.attribution != "ambiguous" and self._steps.issuperset(recorded.steps)
        chosen = sure or (
            self._request.include_ambiguous and not self._steps.isdisjoint(recorded.steps)
        )
        if type(before) is Database and type(after) is Database and before.mode == after.mode:
            reverses = None if member.kind == "agent" else change.reverses
            self.sources[change.path].append(Source(recorded.seq, chosen, reverses, recorded))
        elif chosen and not recorded.reversed:
            self.whole_only.add(change.path)

    def chosen(self) -> list[str]:
        wanted = self._request.paths
        return sorted(
            target
            for target, sources in self.sources.items()
            if any(source.is_chosen for source in sources)
            and (not wanted or (not is_postgres(target) and paths.is_within(target, wanted)))
        )

    def load(self, target: str, *, only_chosen: bool = False) -> Worktable:
        table = Worktable(keys_hold=is_postgres(target))
        sources = sorted(self.sources[target], key=lambda source: source.seq)
        first = next(source.seq for source in sources if source.is_chosen)
        for source in sources:
            if source.is_chosen or not (
                only_chosen or (source.seq < first and not is_postgres(target))
            ):
                try:
                    changes = self._changes(source.origin)
                    table.add(source.seq, changes, source.reverses)
                except RemovedError:
                    if only_chosen:  # it is only to be shown
                        continue
                    raise
                if isinstance(changes, Comparison) and changes.unreadable and source.is_chosen:
                    self.unreadable.setdefault(target, {}).update(changes.unreadable)
        return table

    def _changes(self, origin: RecordedChange | Stored | Attempt) -> RowSet:
        store = self._incident.store
        if isinstance(origin, Stored):
            return StoredRows(store.objects, origin)
        if isinstance(origin, Attempt):
            return Repaired(self._incident, origin)
        before, after = origin.change.before, origin.change.after
        assert isinstance(before, Database) and isinstance(after, Database)
        versions = store.index.position.policy.recovery.version_columns
        return Comparison(store.objects, before, after, versions)
