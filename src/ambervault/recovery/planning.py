"""Planning what goes beyond files: rows, and effects elsewhere."""

import hashlib
from collections.abc import Sequence
from contextlib import closing

import msgspec

from ambervault.capture import native
from ambervault.capture.advance import advance, catch_up_with_gates
from ambervault.core import paths
from ambervault.core.changes import RecordedChange
from ambervault.core.errors import AmberError, IntegrityError
from ambervault.core.limits import Limits
from ambervault.core.recovery import Part
from ambervault.core.recovery_events import EffectRecorded
from ambervault.core.results import PathResult
from ambervault.core.rows import kind_of
from ambervault.core.states import Database, Unknown, same
from ambervault.core.undo_request import UndoRequest
from ambervault.databases.target import is_postgres
from ambervault.databases.worktable import Worktable
from ambervault.recovery import attempts
from ambervault.recovery.incident import Incident
from ambervault.recovery.rows import IncidentRows
from ambervault.recovery.targets import Targets
from ambervault.store import listings, lookup
from ambervault.store.rowsets import store_rows


class Planner:
    """With `preview`, each repair is tried and rolled back, and what conflicts stays blocked."""

    def __init__(
        self,
        incident: Incident,
        targets: Targets,
        limits: Limits,
        request: UndoRequest,
        *,
        preview: bool,
        for_grant: bool = False,
    ) -> None:
        self._incident, self._targets, self._request = incident, targets, request
        self._store = store = incident.store
        self._points = store.index.position.policy.recovery.points
        self._preview, self._for_grant = preview, for_grant
        self._session = lookup.find_session(store.history, request.session)
        self.parts: list[Part] = []
        self.by_rows: list[str] = []
        """The paths that the undo of files is to leave to these parts."""
        catch_up_with_gates(store, limits)
        reach = targets.take_in(incident)
        self.left = [] if request.paths else reach.left
        self.untracked = reach.untracked
        unsettled = attempts.settle(incident, targets)
        self._rows = IncidentRows(incident, self._session, request)
        chosen = self._rows.chosen()
        advance(store, limits, only=[target for target in chosen if not is_postgres(target)])
        for target in chosen:
            if target in unsettled:
                self.by_rows.append(target)
                self.left.append(PathResult(target, "skipped", unsettled[target]))
            else:
                self._plan_rows(target)
        if self._session.kind == "agent" and not request.paths:
            self._plan_effects()

    def _plan_rows(self, target: str) -> None:
        sources = self._rows.sources[target]
        snapshots = [s.origin for s in sources if isinstance(s.origin, RecordedChange)]
        state = Unknown("outside") if is_postgres(target) else self._store.tree.state(target)
        only_snapshots = len(snapshots) == len(sources)
        if target in self._rows.whole_only or paths.is_within(target, self._request.overwrite):
            return
        if only_snapshots and not isinstance(state, Database | Unknown):
            return
        try:
            worktable = self._rows.load(target)
        except IntegrityError as error:
            self.by_rows.append(target)
            self.left.append(PathResult(target, "unrecoverable", error.message))
            return
        with closing(worktable):
            if only_snapshots and self._can_go_whole(target, snapshots, worktable):
                return
            self.by_rows.append(target)
            for table, why in self._rows.unreadable.get(target, {}).items():
                self.left.append(
                    PathResult(f"{target} {table}", "unrecoverable", f"out of reach: {why}")
                )
            chosen = tuple(source.seq for source in sources if source.is_chosen)
            worktable.plan(set(chosen))
            try:
                self._add_part(target, worktable, chosen)
            except AmberError as error:
                if isinstance(error, IntegrityError):
                    raise
                self.left.append(PathResult(target, "skipped", error.message))

    def _can_go_whole(
        self, target: str, snapshots: Sequence[RecordedChange], worktable: Worktable
    ) -> bool:
        """One that nobody has used since comes back byte for byte, unless it has versions."""
        state, path = self._store.tree.state(target), self._store.absolute(target)
        chosen = {source.seq for source in self._rows.sources[target] if source.is_chosen}
        own = [found.change for found in snapshots if found.seq in chosen and not found.reversed]
        if not own:
            return True
        if isinstance(state, Unknown):
            from ambervault.govern.present import Present

            state = Present(self._store, [target]).state(target)
        afters = [*(change.before for change in own[1:]), state]
        if not all(same(change.after, after) for change, after in zip(own, afters, strict=True)):
            return not isinstance(state, Database)
        has_versions = any(table.version is not None for table in worktable.tables)
        # A grant is run later, when any write at all would make a whole restore stale.
        in_use = bool((self._for_grant or native.sidecars_of(path)) and worktable.tables)
        return target in self._rows.unreadable or not (has_versions or in_use)

    def _add_part(self, target: str, worktable: Worktable, sources: tuple[int, ...]) -> None:
        if next(iter(worktable), None) is None:
            return
        if self._preview:
            worktable.blocked = self._targets[target].preview(worktable, self._incident.id)
        repairs = blocked = points = 0
        for repair in worktable:
            if repair.blocked:
                blocked += 1
            else:
                repairs += 1
                points += getattr(self._points, kind_of(worktable.tables[repair.table], repair))
        self.parts.append(
            Part(
                kind="rows",
                target=target,
                repairs=repairs,
                blocked=blocked,
                points=points,
                sources=sources,
                rows=store_rows(self._store, worktable.tables, worktable),
            )
        )

    def _plan_effects(self) -> None:
        request, history = self._request, self._store.history
        steps = lookup.find_steps(
            history, self._session, request.step, request.from_step, request.turn
        )
        whole = (request.step, request.from_step, request.turn) == (None, None, None)
        numbers = {step.step for step in steps}
        tried = {
            a.start.part.target: a for a in self._incident.attempts() if a.is_done or a.is_unknown
        }
        for effect in reversed(self._incident.all(EffectRecorded)):
            name, what = (
                f"e{effect.seq}",
                listings.load_text(self._store.objects, effect.description),
            )
            if not whole and effect.step not in numbers:
                continue
            if effect.compensation is None:
                self.left.append(PathResult(name, "unrecoverable", f"it is irreversible: {what}"))
            elif name not in tried:
                part = Part(kind="effect", target=name, repairs=1, points=self._points.http)
                self.parts.append(msgspec.structs.replace(part, sources=(effect.seq,)))
            elif tried[name].is_unknown:
                self.left.append(PathResult(name, "skipped", f"its outcome is unknown: {what}"))
            elif (end := tried[name].end) and not end.repaired:
                self.left.append(PathResult(name, "conflict", f"it has changed since: {what}"))


def digest_of(parts: Sequence[Part]) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
