"""A person's undo of a session that has more than files: its databases are repaired by row."""

import os

from msgspec.structs import replace

from ambervault.core.errors import AmberError, IntegrityError
from ambervault.core.events import UndoIncomplete
from ambervault.core.limits import Limits
from ambervault.core.recovery import Part, RowConflict
from ambervault.core.redaction import Redactor
from ambervault.core.results import PathResult, Status
from ambervault.core.undo_request import UndoRequest
from ambervault.govern.undo import Undo, UndoPlan, UndoResult, stale_plan
from ambervault.recovery import attempts, showing
from ambervault.recovery.incident import Incident
from ambervault.recovery.planning import Planner, digest_of
from ambervault.recovery.targets import Targets
from ambervault.store import lookup
from ambervault.store.rowsets import StoredRows
from ambervault.store.store import Store

_BY_GRANT = "it can be compensated under a grant: see `amber recovery plan`"


class UndoWithRows:
    """Used as `govern.undo.Undo` is. The files are one transaction, and each database one."""

    def __init__(
        self, store: Store, limits: Limits, request: UndoRequest, owner: str, redactor: Redactor
    ) -> None:
        self._session = lookup.find_session(store.history, request.session)
        self._incident, self._targets = Incident(store, self._session), Targets(store)
        self._limits, self._request, self._owner = limits, request, owner
        self._redactor = redactor

    def _prepare(self, *, preview: bool) -> tuple[Planner, Undo]:
        store, request = self._incident.store, self._request
        planner = Planner(self._incident, self._targets, self._limits, request, preview=preview)
        return planner, Undo(store, self._limits, request, self._owner, without=planner.by_rows)

    def plan(self) -> UndoPlan:
        return self._planned(*self._prepare(preview=True))

    def _planned(self, planner: Planner, undo: Undo) -> UndoPlan:
        files = undo.plan()
        found = [self._result(part, part.repairs, {}) for part in planner.parts]
        paths = [*files.paths, *(result for result, _ in found), *planner.left]
        if self._request.atomic and _status(paths) == "partial":
            held = "--atomic, and not all can be undone"
            paths = [PathResult(p.path, "skipped", held) if p.done else p for p in paths]
        return replace(
            files,
            status=_status(paths),
            paths=paths,
            rows=[conflict for _, own in found for conflict in own],
            repairs=sum(part.repairs for part in planner.parts if part.rows),
            digest=digest_of([*planner.parts, _as_part(files)]),
        )

    def apply(self, digest: str | None = None) -> UndoResult:
        planner, undo = self._prepare(preview=digest is not None or self._request.atomic)
        plan = self._planned(planner, undo)
        if digest not in (None, plan.digest):
            raise stale_plan()
        if self._request.atomic and plan.status == "partial":
            return plan.as_result(None)
        files = undo.apply()
        session, paths, rows = files.undo, list(files.paths), list[RowConflict]()
        for part in planner.parts:
            repaired, conflicts = 0, {}
            if part.rows and part.repairs:
                session = session or attempts.open_undo(self._incident, self._session, self._owner)
                started = attempts.start(self._incident, session, part, os.urandom(8).hex())
                try:
                    end = attempts.repair_rows(self._incident, self._targets, started)
                except AmberError as error:
                    if isinstance(error, IntegrityError):
                        raise
                    reason = error.message[0].lower() + error.message[1:].rstrip(".")
                    paths.append(PathResult(part.target, "conflict", reason))
                    continue
                repaired, conflicts = end.repaired, self._incident.conflicts(end)
            result, own = self._result(part, repaired, conflicts)
            paths.append(result)
            rows += own
        paths += planner.left
        if left := [result for result in paths[len(files.paths) :] if not result.done]:
            event = UndoIncomplete(session=session, target=self._session.id, left=left)
            self._incident.store.append(event)
        return replace(files, status=_status(paths), paths=paths, rows=rows, undo=session)

    def _result(
        self, part: Part, repaired: int, found: dict[int, str]
    ) -> tuple[PathResult, list[RowConflict]]:
        if part.rows is None:
            return PathResult(part.target, "skipped", _BY_GRANT), []
        count = f"{repaired:,} row{'' if repaired == 1 else 's'}"
        if not (found or part.blocked):
            return PathResult(part.target, "restored", count), []
        repairs = StoredRows(self._incident.store.objects, part.rows)
        conflicts = list(showing.conflicts(part.target, repairs, found, self._redactor))
        reason = f"{len(conflicts):,} of its changed rows stay as they are; {repaired:,} go back"
        return PathResult(part.target, "conflict", reason), conflicts


def _as_part(files: UndoPlan) -> Part:
    return Part(kind="files", target=".", repairs=len(files.changes), points=0, digest=files.digest)


def _status(paths: list[PathResult]) -> Status:
    return "nothing" if not paths else "complete" if all(p.done for p in paths) else "partial"
