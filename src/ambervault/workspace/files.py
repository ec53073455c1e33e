"""Certified checkout: leases, gated writes, restores, the sentinel and rescue."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from stat import S_ISREG

from msgspec.structs import replace

from ambervault.capture import native, steps
from ambervault.core.errors import AmberError, RefusedError, UsageError, too_large
from ambervault.core.events import Action, AnyEvent, BypassDetected
from ambervault.core.leases import Lease
from ambervault.core.states import Database, Unknown
from ambervault.evidence.items import Item
from ambervault.govern import checkout, decisions, quarantine, targets, versions, writes
from ambervault.govern.checkout import Release, Tenant
from ambervault.govern.decisions import Mandate
from ambervault.govern.versions import Version
from ambervault.govern.writes import Written
from ambervault.store.history import SessionInfo
from ambervault.store.ledger import now
from ambervault.system import files
from ambervault.system.guard import FileBusyError, Guard
from ambervault.workspace.audit import Audit
from ambervault.workspace.checkout import Checkout
from ambervault.workspace.locked import Lock, LockedWorkspace
from ambervault.workspace.settings import StrPath

DEFAULT_TTL = 3600
MAX_TTL = 30 * 24 * 3600

_MAX_INTENT = 1000
_NOT_GRANTED = {"baseline_certified": False, "os_handle_released": True, "tenancy_granted": False}


class Files:
    """`workspace.files`. Paths are absolute or relative to the root, in any spelling."""

    def __init__(self, lock: Lock, audit: Audit) -> None:
        self._lock = lock
        self._audit = audit

    def checkout(
        self,
        path: StrPath,
        *,
        owner: str,
        intent: str = "",
        ttl: float = DEFAULT_TTL,
        session: str | None = None,
    ) -> Checkout:
        """Certify a file's baseline and lease it, or fail and hold nothing.

        Its writes are steps of `session`, else of the session that this process runs under, else
        of a new one.
        """
        steps.check_name("an owner", owner)
        if not 0 < ttl <= MAX_TTL:
            raise UsageError(
                "bad_ttl", f"A lease cannot last {ttl} seconds.", f"Give up to {MAX_TTL}."
            )
        tenant = Tenant(f"l{os.urandom(8).hex()}", owner, intent, ttl)
        guard = None
        try:
            with self._lock() as locked:
                joined = locked.session(session) if session else locked.own_session()
                with locked.request("checkout", joined.id if joined else None, failures=True):
                    locked.require_at_work(joined)
                    scope = _permitted_scope(locked, path, joined)
                    checkout.clear_scope(locked.store, locked.settings.limits, scope)
                    guard = _guard(locked, scope)
                    lease = _certify(locked, scope, joined, tenant)
                absolute = locked.store.absolute(scope)
        except BaseException as error:
            if guard:
                guard.release()
            released = isinstance(error, RefusedError) or self._withdraw(tenant.lease)
            if isinstance(error, AmberError):
                error.details |= _NOT_GRANTED | {"manager_lease_released": released}
            raise
        return Checkout(self, absolute, lease, guard)

    def attach(self, lease: str) -> Checkout:
        """Take the kernel's handle for a lease that another process was granted, if it is free."""
        with self._lock() as locked:
            held, guard = locked.store.index.leases.require(lease), None
            with suppress(RefusedError):
                guard = _guard(locked, held.scope)
            return Checkout(self, locked.store.absolute(held.scope), held, guard)

    def _withdraw(self, lease: str) -> bool:
        """A failure can come after the grant has reached the ledger. Say if no lease is left."""
        with suppress(AmberError), self._lock() as locked:
            for held in locked.store.index.leases.open().values():
                if held.lease == lease:
                    checkout.release(locked.store, locked.settings.limits, held)
            return True
        return False

    @contextmanager
    def _writing(
        self, action: Action, path: StrPath, lease: str, approve: bool
    ) -> Iterator[tuple[LockedWorkspace, Lease, Mandate]]:
        with self._lock() as locked:
            held = _lease_for(locked, action, path, lease)
            with locked.request(action, held.session):
                locked.require_at_work(locked.store.history.session(held.session))
                if approve:
                    locked.caller.require_person("approve a write")
                approver = locked.caller.name if approve else None
                written = targets.resolve(locked.store.root, os.fsencode(path)).written
                yield locked, held, writes.permit(locked.store, held, written, action, approver)

    def write(self, path: StrPath, lease: str, content: bytes, *, approve: bool = False) -> Written:
        """Write under a lease. `approve` is a person's answer, should policy ask."""
        with self._writing("write", path, lease, approve) as (locked, held, mandate):
            store, settings = locked.store, locked.settings
            if len(content) > settings.limits.file_bytes:
                raise too_large("The content", settings.limits.file_bytes)
            (sha256,) = steps.archive_contents(store, settings.limits, [content])
            return writes.write(
                store, held, mandate, sha256, None, settings.umask, f"write {held.scope}"
            )

    def restore(
        self,
        path: StrPath,
        lease: str,
        version: str | None = None,
        *,
        pin: str | None = None,
        approve: bool = False,
    ) -> Written:
        """Write a proved version back under a lease. By default it is the lease's baseline."""
        with self._writing("restore", path, lease, approve) as (locked, held, mandate):
            store, version = locked.store, held.version if version is None else version
            proof = versions.prove(store, held.session, held.scope, version, pin)
            label = f"restore {held.scope} to {version}"
            written = writes.write(
                store, held, mandate, proof.sha256, proof.mode, locked.settings.umask, label
            )
            return replace(written, version=version, served_from=proof.served_from)

    def release(self, path: StrPath, lease: str) -> Release:
        """Close a lease. Look at `content_mismatch`: ungated bytes are left in place."""
        with self._lock() as locked:
            held = _lease_for(locked, "release", path, lease)
            return checkout.release(locked.store, locked.settings.limits, held)

    def versions(self, path: StrPath) -> list[Version]:
        """Return a file's Primary versions, oldest first."""
        with self._lock() as locked:
            return versions.list_versions(
                locked.store, targets.require_inside(locked.store.root, os.fsencode(path))
            )

    def sentinel(self, lease: str | None = None) -> list[BypassDetected]:
        """Check each live lease's file, or one's, for writes that went round the gate."""
        with self._lock() as locked:
            locked.store.require_intact()
            leases = locked.store.index.leases.open().values()
            live = [
                found for found in leases if found.is_live(now()) and lease in (None, found.lease)
            ]
            return quarantine.run_sentinel(locked.store, locked.settings.limits, live)

    def signals(self, *, cursor: str | None = None, timeout: float | None = None) -> Iterator[Item]:
        """Subscribe to `bypass_detected` and `released_with_ungated_content`, from any process."""
        items = self._audit.watch(cursor=cursor, timeout=timeout)
        return (item for item in items if item.type == "signal")


def _permitted_scope(locked: LockedWorkspace, path: StrPath, session: SessionInfo | None) -> str:
    """Refuse a lease that could never be used, since it would still keep others out."""
    store = locked.store
    target = targets.resolve(store.root, os.fsencode(path))
    verdict = targets.judge(store.index.position.policy, target)
    if verdict.effect == "deny":
        decisions.enforce(store, session.id if session else None, Mandate("checkout", verdict))
    assert target.path is not None  # what is outside is always denied
    return target.path


def _guard(locked: LockedWorkspace, scope: str) -> Guard | None:
    """Take the kernel's handle. A database gets none: closing it would drop SQLite's locks."""
    store = locked.store
    path = store.absolute(scope)
    status = files.lstat(path)
    if status is None or not S_ISREG(status.st_mode):
        return None
    if native.may_be_database(status.st_size):
        state = quarantine.observe(store, locked.settings.limits, scope).state
        if isinstance(state, Database | Unknown):
            return None
    try:
        return Guard(path)
    except FileBusyError as busy:
        raise RefusedError(
            "file_busy", f"{scope} {busy}.", "Try again when it is closed."
        ) from None


def _certify(
    locked: LockedWorkspace, scope: str, session: SessionInfo | None, tenant: Tenant
) -> Lease:
    store, limits = locked.store, locked.settings.limits
    steps.require_room(store, limits)
    seen = quarantine.observe(store, limits, scope)
    tenant = tenant._replace(intent=locked.scrubber.scrub(tenant.intent)[:_MAX_INTENT])
    first: list[AnyEvent] = []
    if session is None:
        first.append(steps.new_session(store, "agent", None, tenant.owner, tenant.intent, limits))
    name = session.id if session else first[0].session or ""
    return checkout.certify(store, name, scope, seen, tenant, first)


def _lease_for(locked: LockedWorkspace, request: str, path: StrPath, lease: str) -> Lease:
    """Find a lease, and make sure that it is for this path, even if a link has taken its place."""
    with locked.request(request):
        held = locked.store.index.leases.require(lease)
        found = [
            targets.resolve(locked.store.root, os.fsencode(path), follow=f) for f in (False, True)
        ]
        if not any(held.scope in target for target in found):
            raise RefusedError(
                "wrong_scope", f"Lease {lease} is for {held.scope}.", "Check this file out too."
            )
    return held
