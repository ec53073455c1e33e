"""Gated writes under a lease. A restore is one of them."""

from msgspec.structs import replace

from ambervault.capture.content import archive
from ambervault.core.changes import Change, StepId
from ambervault.core.errors import RefusedError, not_captured
from ambervault.core.events import Action
from ambervault.core.leases import Holder, Lease, check_fence, digest_of
from ambervault.core.proposal import with_folders
from ambervault.core.states import Directory, File, Record, State, Unknown, same
from ambervault.govern import decisions, quarantine, targets
from ambervault.govern.decisions import Mandate
from ambervault.govern.targets import Target
from ambervault.govern.transaction import PlanConflictError, Transaction
from ambervault.govern.versions import Tier
from ambervault.store.ledger import now
from ambervault.store.store import Store


class Written(Record, frozen=True, omit_defaults=False):
    path: str
    lease: str
    fence: int
    session: str
    step: int
    decision: str
    pre_sha256: str | None
    post_sha256: str
    quarantined: bool
    """What was displaced had been written round the gate."""
    version: str | None = None
    served_from: Tier | None = None


def permit(
    store: Store, lease: Lease, written: str, action: Action, approved_by: str | None
) -> Mandate:
    """Refuse, before any bytes are stored, a write that the lease or the policy does not allow."""
    check_fence(lease.fence, store.index.leases.open().get(lease.scope), now())
    verdict = targets.judge(store.index.position.policy, Target(lease.scope, written))
    mandate = Mandate(action, verdict, approved_by, "They can run it with --yes.")
    decisions.enforce(store, lease.session, mandate)
    return mandate


def plan_write(
    store: Store, scope: str, before: State, sha256: str, mode: int, umask: int
) -> list[Change]:
    """Plan to put an archived object at a path, in place of `before`."""
    if isinstance(before, Unknown):
        raise not_captured(scope, before.explanation)
    if isinstance(before, Directory):
        raise RefusedError("is_a_folder", f"{scope} is a folder now.", "Move it aside.")
    with store.objects.open(sha256) as fd:
        # A database must be known for one, to be written through SQLite.
        new = replace(archive(fd, None), sha256=sha256, mode=mode)
    return with_folders([Change(scope, before, new)], store.tree, umask)


def write(
    store: Store,
    lease: Lease,
    mandate: Mandate,
    sha256: str,
    mode: int | None,
    umask: int,
    label: str,
) -> Written:
    """Write an archived object under a lease. By default the mode is the last authorised one."""
    session = store.history.session(lease.session)
    before = quarantine.observe(store, session.limits, lease.scope).state
    if mode is None:
        mode = lease.expected.mode if isinstance(lease.expected, File) else 0o666 & ~umask
    step = StepId(session.id, session.steps + 1)
    try:
        changes = plan_write(store, lease.scope, before, sha256, mode, umask)
        Transaction(store, changes, {}, Holder(lease.owner, lease.fence)).commit(
            step, label, mandate
        )
    except PlanConflictError as error:
        raise error.by_cause() from None
    return Written(
        path=lease.scope,
        lease=lease.lease,
        fence=lease.fence,
        session=step.session,
        step=step.step,
        decision=store.history.step(step).decision,
        pre_sha256=digest_of(before),
        post_sha256=sha256,
        quarantined=not same(before, lease.expected),
    )
