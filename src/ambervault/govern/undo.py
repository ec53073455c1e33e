"""Undo and redo: gathering what the planner needs, and handing its plan to the transaction."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from ambervault.capture.advance import advance
from ambervault.capture.steps import new_session
from ambervault.core import git, paths
from ambervault.core.changes import BACKGROUND, Change, StepId, plan_digest
from ambervault.core.errors import RefusedError
from ambervault.core.events import AnyEvent, UndoIncomplete
from ambervault.core.git import HeadMove
from ambervault.core.leases import Holder
from ambervault.core.limits import Limits
from ambervault.core.policy import Verdict
from ambervault.core.recovery import RowConflict
from ambervault.core.results import PathResult, Status
from ambervault.core.reversal import Contents
from ambervault.core.selection import Selection
from ambervault.core.states import Record, Unknown
from ambervault.core.undo import Draft, plan_undo
from ambervault.core.undo_request import UndoRequest
from ambervault.govern.decisions import BY_AUTHORITY, Mandate
from ambervault.govern.present import Present
from ambervault.govern.transaction import PlanConflictError, Transaction
from ambervault.store import lookup
from ambervault.store.history import SessionInfo, StepInfo
from ambervault.store.store import Store


class UndoReport(Record, frozen=True, kw_only=True, omit_defaults=False):
    status: Status
    paths: list[PathResult]
    session: str
    """The id of the session that is undone."""
    inferred: int
    """How many of the paths are put down to it only because they changed while it ran."""
    ungated: int
    """How many paths changed between its steps, and are left alone."""
    git: list[HeadMove]
    unwatched: list[str]
    """Rebuildable folders, inside which a change would not have been seen."""
    rows: list[RowConflict] = []  # noqa: RUF012
    """The rows that are left in conflict."""


class UndoPlan(UndoReport, frozen=True, kw_only=True):
    """What an undo would do. Nothing has been written."""

    request: UndoRequest
    changes: list[Change]
    repairs: int = 0
    """How many rows it would repair."""
    digest: str

    def as_result(self, undo: str | None) -> "UndoResult":
        return UndoResult(**{n: getattr(self, n) for n in UndoReport.__struct_fields__}, undo=undo)


class UndoResult(UndoReport, frozen=True, kw_only=True):
    """What an undo did."""

    undo: str | None
    """The id of the session that records it, which `redo` takes. None if nothing was taken back."""


class Undo:
    """One request, against the workspace as it is while the lock is held."""

    def __init__(
        self,
        store: Store,
        limits: Limits,
        request: UndoRequest,
        owner: str,
        *,
        running_too: bool = False,
        without: Collection[str] = (),
    ) -> None:
        """`without` has the databases that are repaired by row."""
        self._store = store
        self._owner = owner
        self._limits = limits
        self._session = lookup.find_session(store.history, request.session)
        self._steps = lookup.find_steps(
            store.history, self._session, request.step, request.from_step, request.turn
        )
        self._kind: Literal["undo", "redo"] = "redo" if self._session.kind == "undo" else "undo"
        self._request = _pinned(request, self._session, self._steps)
        if not running_too:
            _require_finished(self._steps)
        self._contents = Contents(store.objects.read)
        background = request.step is None and request.turn is None
        self._selection = Selection(
            store.history.changes(self._steps, ungated=True, background=background),
            {StepId(self._session.id, BACKGROUND), *(step.id for step in self._steps)},
            request,
            self._contents,
        )
        self._selection.leave_out(without)
        self._blocked: dict[str, PathResult] = {}
        advance(store, limits, only=self._selection.paths)
        self._present = Present(store, self._selection.beyond & self._selection.paths)
        if not request.any_branch:
            self._require_same_branches()

    def plan(self) -> UndoPlan:
        draft, _ = self._prepare()
        return UndoPlan(
            **self._report(draft),
            request=self._request,
            changes=[change for change in draft.changes if not change.is_noop],
            digest=_digest(draft),
        )

    def apply(
        self, digest: str | None = None, *, within: str | None = None, grant: str | None = None
    ) -> UndoResult:
        """Apply the undo. With `digest`, refuse unless it is still the plan that was seen.

        Under a grant, its steps go in the session `within`.
        """
        draft, transaction = self._prepare()
        if digest is not None and digest != _digest(draft):
            raise stale_plan()
        verdict = (
            Verdict("allow", f"grant {grant}", "a person approved it") if grant else BY_AUTHORITY
        )
        undo, number = within, self._store.history.session(within).steps if within else 0
        while draft.changes:
            first: list[AnyEvent] = []
            if undo is None:
                first.append(
                    new_session(
                        self._store,
                        self._kind,
                        None,
                        self._owner,
                        "",
                        self._limits,
                        self._session.id,
                    )
                )
                undo = first[0].session
            number += 1
            try:
                transaction.commit(
                    StepId(undo or "", number),
                    self._label(),
                    Mandate(self._kind, verdict),
                    first=first,
                )
                break
            except PlanConflictError as error:
                # The rest goes ahead as it was planned. Nothing is read afresh.
                self._block(error.conflicts)
                draft, transaction = self._prepare()
        if draft.status == "partial":
            left = [result for result in draft.results if not result.done]
            self._store.append(UndoIncomplete(session=undo, target=self._session.id, left=left))
        return UndoResult(**self._report(draft), undo=undo if draft.changes else None)

    def _prepare(self) -> tuple[Draft, Transaction]:
        while True:
            draft = plan_undo(self._selection, self._present, self._contents, self._blocked)
            if self._request.atomic and draft.status == "partial":
                draft = _held_back(draft)
            try:
                return draft, Transaction(
                    self._store, draft.changes, self._contents.merged, Holder(self._owner)
                )
            except PlanConflictError as error:
                self._block(error.conflicts)

    def _block(self, conflicts: Sequence[PathResult]) -> None:
        self._blocked.update((conflict.path, conflict) for conflict in conflicts)

    def _label(self) -> str:
        request = self._request
        part = f" step {request.step}" if request.step else ""
        part += f" from step {request.from_step}" if request.from_step else ""
        part += f" turn {request.turn}" if request.turn else ""
        return f"{self._kind} {self._session.title}{part}"

    def _repositories(self) -> list[str]:
        return [paths.split(path)[0] for path in self._store.tree.landmarks("git")]

    def _require_same_branches(self) -> None:
        repositories = set(self._repositories())
        folders = {
            paths.split(path)[0] for path in self._selection.paths if path in self._selection.taken
        }
        affected = {
            next((f for f in (folder, *paths.ancestors(folder)) if f in repositories), None)
            for folder in folders
        }
        whole = {paths.split(folder)[0] for folder in self._selection.repositories}
        for repository in sorted(filter(None, affected - whole)):
            now = self._store.history.head(repository)
            then = self._store.history.head(repository, self._steps[-1].end_seq)
            where = "The repository" if repository == paths.ROOT else f"The repository {repository}"
            if now and now.operation:
                raise RefusedError(
                    "git_in_progress",
                    f"{where} is in the middle of a {now.operation}.",
                    f"Finish it or run `git {now.operation} --abort`; or add --any-branch.",
                )
            if now and then and now.branch != then.branch:
                raise RefusedError(
                    "other_branch",
                    f"{where} is on {now}, but the changes were made on {then}.",
                    "Switch back, or add --any-branch.",
                )

    def _report(self, draft: Draft) -> dict[str, Any]:
        selection, history, tree = self._selection, self._store.history, self._store.tree
        moves = (
            git.describe_move(
                repository,
                history.head(repository, self._steps[0].start_seq),
                history.head(repository, self._steps[-1].end_seq),
                files_stay=selection.checkouts,
            )
            for repository in (self._repositories() if self._steps else ())
        )
        return {
            "status": draft.status,
            "paths": draft.results,
            "session": self._session.id,
            "inferred": sum(
                any(
                    taken.attribution == "inferred"
                    for taken in selection.taken.get(result.path, ())
                )
                for result in draft.results
                if result.done
            ),
            "ungated": len(selection.ungated),
            "git": [move for move in moves if move],
            "unwatched": [
                path
                for path in (tree.landmarks("unknown") if self._session.kind == "agent" else ())
                if isinstance(state := tree.state(path), Unknown) and state.reason == "rebuildable"
            ],
        }


def stale_plan() -> RefusedError:
    message = "The workspace has changed since the preview, so nothing was undone."
    return RefusedError("stale_plan", message, "Preview it again.")


def _pinned(request: UndoRequest, session: SessionInfo, steps: Sequence[StepInfo]) -> UndoRequest:
    """Replace each `last` by what it means now, so that a plan keeps its meaning."""
    return replace(
        request,
        session=session.id,
        step=request.step and steps[0].step,
        from_step=request.from_step and steps[0].step,
        turn=session.turns if request.turn == "last" else request.turn,
    )


def _require_finished(steps: Iterable[StepInfo]) -> None:
    for step in steps:
        if step.outcome == "running":
            raise RefusedError(
                "step_running",
                f"Step {step.step} of session {step.session} is still running.",
                "Stop it first, or it may make the same changes again."
                + (
                    f" `amber session freeze {step.session}` closes its calls." if step.tool else ""
                ),
            )


def _digest(draft: Draft) -> str:
    return plan_digest(change for change in draft.changes if not change.is_noop)


def _held_back(draft: Draft) -> Draft:
    results = [
        PathResult(result.path, "skipped", "--atomic, and not all can be undone")
        if result.done
        else result
        for result in draft.results
    ]
    return Draft([], results, "partial")
