"""Rolling a patch back: all of it, and only if its files are still as it left them."""

import hashlib

import msgspec

from ambervault.capture.advance import advance
from ambervault.capture.steps import new_session
from ambervault.core import paths
from ambervault.core.changes import Change, StepId
from ambervault.core.errors import IntegrityError, RefusedError
from ambervault.core.events import PatchChecked, RequestRefused
from ambervault.core.leases import Holder
from ambervault.core.limits import Limits
from ambervault.core.policy import Verdict
from ambervault.core.results import PathResult
from ambervault.core.states import ABSENT, Absent, Directory, Record, same
from ambervault.govern.decisions import Mandate
from ambervault.govern.transaction import PlanConflictError, Transaction
from ambervault.store.patches import Patch
from ambervault.store.store import Store

_UNCHECKED = Verdict("allow", "built-in", "a patch whose check does not pass is rolled back")


class RollbackPlan(Record, frozen=True, omit_defaults=False):
    session: str
    patch: str
    transaction: int
    paths: list[PathResult]
    confirmation: str
    """Binds the patch, its transaction, and the state and history of the paths that it touches."""


class Rollback:
    def __init__(self, store: Store, limits: Limits, patch: Patch, owner: str) -> None:
        if patch.status != "applied" or patch.step is None or patch.transaction is None:
            raise RefusedError(
                "not_applied",
                f"Patch {patch.patch} is {patch.status.replace('_', ' ')}.",
                "Only an applied patch can be rolled back.",
            )
        self._store, self._limits, self._patch, self._owner = store, limits, patch, owner
        steps = store.history.steps(patch.session, patch.step, patch.step)
        made = [r.change for r in store.history.changes(steps) if not r.reversed]
        advance(store, limits, only=[change.path for change in made])
        changes = self._reverse(made, patch.transaction)
        try:
            self._transaction = Transaction(store, changes, {}, Holder(owner))
        except PlanConflictError as error:
            raise error.by_cause() from None
        versions = [store.history.last_change_to(change.path) for change in changes]
        bound = msgspec.json.encode([store.layout.workspace, patch.patch, changes, versions])
        self.plan = RollbackPlan(
            patch.session,
            patch.patch,
            patch.transaction,
            [
                PathResult(
                    change.path, "removed" if isinstance(change.after, Absent) else "restored"
                )
                for change in changes
            ],
            hashlib.sha256(bound).hexdigest(),
        )

    def _reverse(self, made: list[Change], seq: int) -> list[Change]:
        """Folders are incidental to a patch: one goes only if empty, and is made where needed."""
        tree = self._store.tree
        changes: dict[str, Change] = {}
        for change in sorted(made, key=lambda change: paths.depth(change.path), reverse=True):
            path, now = change.path, tree.state(change.path)
            incidental = path not in self._patch.paths
            occupied = isinstance(now, Directory) and any(
                child not in changes or not isinstance(changes[child].after, Absent)
                for child in tree.children(path)
            )
            if same(now, change.after) and not occupied:
                changes[path] = Change(path, now, change.before, reverses=(seq,))
            elif not incidental:
                raise self._changed(path)
        for change in list(changes.values()):
            for folder in () if isinstance(change.after, Absent) else paths.ancestors(change.path):
                state = changes[folder].after if folder in changes else tree.state(folder)
                if isinstance(state, Absent):
                    mode = self._store.history.last_folder_mode(folder)
                    changes[folder] = Change(folder, ABSENT, Directory(mode))
                elif not isinstance(state, Directory):
                    raise self._changed(folder)
        return [change for _, change in sorted(changes.items())]

    def _changed(self, path: str) -> RefusedError:
        patch = self._patch
        return RefusedError(
            "changed_since",
            f"{path} has changed since patch {patch.patch} was applied.",
            f"`amber undo {patch.session} --step {patch.step}` merges around later edits.",
        )

    def apply(self, verdict: Verdict, confirmation: str | None = None) -> str:
        """Roll back, and return the id of the undo that records it."""
        if confirmation is not None and confirmation != self.plan.confirmation:
            raise RefusedError(
                "stale_plan",
                "This is no longer the rollback that was previewed, so nothing was changed.",
                "Preview it again.",
            )
        store, patch = self._store, self._patch
        started = new_session(
            store, "undo", None, self._owner, "", self._limits, target=patch.session
        )
        undo = started.session or ""
        self._transaction.commit(
            StepId(undo, 1),
            f"roll back patch {patch.patch}",
            Mandate("rollback", verdict),
            first=[started],
            patch=patch.patch,
        )
        return undo


def settle_checks(store: Store, limits: Limits) -> None:
    """Roll back each patch whose check has failed, or whose checker has died."""
    running = {step.patch for step in store.history.running()}
    for name in [name for name in store.index.position.unchecked if name not in running]:
        patch = store.index.patches.require(name)
        if patch.check is None:
            store.append(
                PatchChecked(session=patch.session, patch=name, exit_status=None, output=None)
            )
        try:
            owner = store.history.session(patch.session).owner
            Rollback(store, limits, store.index.patches.require(name), owner).apply(_UNCHECKED)
        except (RefusedError, IntegrityError) as error:
            store.append(
                RequestRefused(
                    session=patch.session,
                    request="rollback after check",
                    patch=name,
                    code=error.code,
                    message=error.message,
                )
            )
