"""Approving and applying patches, each whole or not at all."""

from ambervault.capture.advance import advance
from ambervault.core import paths, policy
from ambervault.core.changes import Change, StepId
from ambervault.core.errors import RefusedError
from ambervault.core.events import PatchApproved
from ambervault.core.leases import Holder
from ambervault.core.policy import Verdict
from ambervault.core.proposal import with_folders
from ambervault.core.states import Absent, Directory, same
from ambervault.govern import decisions
from ambervault.govern.decisions import Mandate
from ambervault.govern.transaction import PlanConflictError, Transaction
from ambervault.store.history import SessionInfo
from ambervault.store.patches import Patch
from ambervault.store.store import Store


def approve(store: Store, patch: Patch, by: str) -> None:
    _require_unapplied(patch)
    verdict = _judge(store, patch)
    if verdict.effect == "deny":
        decisions.enforce(store, patch.session, Mandate("apply", verdict))
    if patch.approved_by is None:
        store.append(PatchApproved(session=patch.session, patch=patch.patch, by=by))


def apply(store: Store, session: SessionInfo, patch: Patch, umask: int, check: str | None) -> None:
    """Apply a patch as a step. With `check`, it is rolled back unless a passing check follows."""
    _require_unapplied(patch)
    how = f"They can run `amber patch approve {session.id} {patch.patch}`."
    mandate = Mandate("apply", _judge(store, patch), patch.approved_by, how)
    decisions.enforce(store, session.id, mandate)
    changes = store.index.patches.changes(patch.patch)
    if not all(_is_settled(store, change) for change in changes):
        advance(store, session.limits, only=patch.paths)
    try:
        transaction = Transaction(
            store,
            with_folders(changes, store.tree, umask),
            {},
            Holder(session.owner, session=session.id),
        )
        step = StepId(session.id, session.steps + 1)
        label = f"patch {patch.patch}" + (f": {patch.intent[:200]}" if patch.intent else "")
        transaction.commit(step, label, mandate, patch=patch.patch, check=check)
    except PlanConflictError as error:
        raise error.by_cause() from None


def _judge(store: Store, patch: Patch) -> Verdict:
    """Policy may have changed since the proposal. A patch that was held back then stays held."""
    rules = store.index.position.policy
    verdicts = [policy.judge_path(rules, path) for path in patch.paths]
    if patch.status == "pending" or patch.approved_by:
        verdicts.append(Verdict("ask", f"decision {patch.decision}", "it was held for review"))
    return policy.strictest(verdicts or [Verdict("allow", "built-in", "it changes nothing")])


def _is_settled(store: Store, change: Change) -> bool:
    """Say whether the last-seen tree is enough to plan by. The transaction checks the disk."""
    return (
        same(store.tree.state(change.path), change.before)
        and not isinstance(change.after, Absent)
        and isinstance(store.tree.state(paths.split(change.path)[0]), Directory)
    )


def _require_unapplied(patch: Patch) -> None:
    if patch.status not in ("ready", "pending"):
        raise RefusedError(
            "patch_closed",
            f"Patch {patch.patch} is {patch.status.replace('_', ' ')}.",
            "Propose a new patch.",
        )
