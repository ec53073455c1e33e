"""A person's side of patches: looking, approving and rolling back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ambervault.core.reversal import Contents
from ambervault.govern.decisions import BY_AUTHORITY
from ambervault.store.patches import Patch
from ambervault.workspace.locked import Lock, LockedWorkspace

if TYPE_CHECKING:
    from ambervault.evidence.diffs import FileDiff
    from ambervault.govern.rollback import RollbackPlan


class Patches:
    """`workspace.patches`. A patch is named by its session and its id."""

    def __init__(self, lock: Lock) -> None:
        self._lock = lock

    def of(self, session: str = "last") -> list[Patch]:
        with self._lock() as locked:
            return locked.store.index.patches.of(locked.session(session).id)

    def get(self, session: str, patch: str) -> Patch:
        with self._lock() as locked:
            return _find(locked, session, patch)

    def diff(self, session: str, patch: str, *, reveal: bool = False) -> Iterator[FileDiff]:
        from ambervault.evidence.diffs import Differ

        with self._lock() as locked:
            changes = locked.store.index.patches.changes(_find(locked, session, patch).patch)
            contents = Contents(locked.store.objects.read)
            differ = Differ(contents, None if reveal else locked.scrubber.redactor)
        return differ.diffs(((change, "gated") for change in changes), ())

    def approve(self, session: str, patch: str) -> Patch:
        from ambervault.govern.patches import approve

        with self._lock() as locked:
            found = _find(locked, session, patch)
            with locked.request("approve", found.session, patch):
                locked.caller.require_person("approve a patch")
                approve(locked.store, found, locked.caller.name)
            return _find(locked, found.session, patch)

    def plan_rollback(self, session: str, patch: str) -> RollbackPlan:
        """Preview a rollback. It is refused if any of the patch's files has changed since."""
        from ambervault.govern.rollback import Rollback

        with self._lock() as locked:
            found = _find(locked, session, patch)
            with locked.request("rollback", found.session, patch):
                return Rollback(
                    locked.store, locked.settings.limits, found, locked.caller.name
                ).plan

    def rollback(self, session: str, patch: str, confirmation: str | None = None) -> RollbackPlan:
        """Roll a patch back. With a plan's `confirmation`, refuse unless that plan still holds."""
        from ambervault.govern.rollback import Rollback

        with self._lock() as locked:
            found = _find(locked, session, patch)
            with locked.request("rollback", found.session, patch):
                locked.caller.require_person("roll back a patch")
                rollback = Rollback(locked.store, locked.settings.limits, found, locked.caller.name)
                rollback.apply(BY_AUTHORITY, confirmation)
                return rollback.plan


def _find(locked: LockedWorkspace, session: str, patch: str) -> Patch:
    return locked.store.index.patches.require(patch, locked.session(session).id)
