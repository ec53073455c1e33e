"""Certified checkout and release. No lease exists until its baseline has been proved."""

import os
import time
from typing import Any, NamedTuple

from msgspec.structs import replace

from ambervault.core.errors import IntegrityError, RefusedError, not_captured
from ambervault.core.events import (
    AnyEvent,
    LeaseGranted,
    LeaseReleased,
    ReleasedWithUngatedContent,
    VaultCheckoutSaved,
)
from ambervault.core.leases import CaptureKind, ContentCheck, Lease
from ambervault.core.limits import Limits
from ambervault.core.states import Database, File, Record, Unknown
from ambervault.govern import quarantine
from ambervault.govern.quarantine import Observation
from ambervault.store.ledger import now, timestamp
from ambervault.store.primary import Primary
from ambervault.store.store import Store
from ambervault.system import files

_WARNING = "The ungated bytes are left in place and quarantined. The baseline was not restored."


class Tenant(NamedTuple):
    lease: str
    owner: str
    intent: str
    seconds: float


class Release(Record, frozen=True, omit_defaults=False):
    released: str
    lease: str
    owner: str
    was_held: bool
    """False if the lease had expired, or had been closed already."""
    amber_kind: CaptureKind
    content_mismatch: bool
    content_check: ContentCheck
    warning: str | None


def clear_scope(store: Store, limits: Limits, scope: str) -> None:
    """Refuse a file that is leased under any of its names. Close a lease that has expired."""
    status = files.lstat(store.absolute(scope))
    linked = status if status and status.st_nlink > 1 else None
    for lease in store.index.leases.open().values():
        other = files.lstat(store.absolute(lease.scope)) if linked else None
        if lease.scope == scope or (linked and other and os.path.samestat(linked, other)):
            if lease.is_live(now()):
                raise RefusedError(
                    "lease_held", f"{lease.scope} is {lease}.", "Wait for it, or have it released."
                )
            release(store, limits, lease)


def require_file(scope: str, seen: Observation) -> File:
    if isinstance(seen.state, Unknown):
        raise not_captured(scope, seen.state.explanation)
    if not isinstance(seen.state, File):
        raise RefusedError("not_a_file", f"There is no file at {scope}.", "Create it with a patch.")
    return seen.state


def certify(
    store: Store, session: str, scope: str, seen: Observation, tenant: Tenant, first: list[AnyEvent]
) -> Lease:
    """Certify a baseline that has just been archived and verified, and only then grant a lease."""
    file, primary = require_file(scope, seen), Primary(store.layout, scope)
    # 1. Write the Primary version and its sidecar, and read both back.
    with store.objects.open(file.sha256) as source:
        version = primary.save(source, file.sha256)
    primary.prune(version)
    # 2. Record the Amber capture, and bind the version.
    kind: CaptureKind = "native_snapshot" if isinstance(file, Database) else "checkout"
    binding = VaultCheckoutSaved(
        session=session,
        scope=scope,
        owner=tenant.owner,
        intent=tenant.intent,
        dest=primary.dest(version),
        bytes=file.size,
        content_sha256=file.sha256,
        mode=file.mode,
        kind=kind,
    )
    capture = quarantine.archived(store, kind, seen, scope, tenant.owner, tenant.intent, session)
    store.append(*first, capture, binding)
    # 3. Read the binding back from the ledger. It must be the only one, and exactly this.
    found = store.events_at(store.index.leases.bindings(binding.dest))
    if [replace(event, seq=0, prev="", at="") for event in found] != [binding]:
        raise IntegrityError(
            "vault_capture_receipt_unconfirmed",
            f"The binding of version {version} does not read back from the ledger as written.",
            "Run `amber audit verify`.",
        )
    # 4. Grant the lease.
    granted = LeaseGranted(
        session=session,
        lease=tenant.lease,
        scope=scope,
        owner=tenant.owner,
        intent=tenant.intent,
        expires_at=timestamp(time.time_ns() + int(tenant.seconds * 1e9)),
        version=version,
        state=file,
    )
    store.append(granted)
    return store.index.leases.require(granted.lease)


def release(store: Store, limits: Limits, lease: Lease) -> Release:
    """Archive the file as it is, and close the lease. Nothing in the workspace is written."""
    was_held, check = lease.is_live(now()), lease.closed
    if check is None:
        seen = quarantine.observe(store, limits, lease.scope)
        check = lease.check(seen.state)
        common: dict[str, Any] = {
            "session": lease.session,
            "lease": lease.lease,
            "scope": lease.scope,
            "owner": lease.owner,
        }
        events: list[AnyEvent] = [quarantine.archived_under(store, lease, _kind(check), seen)]
        if check.status == "mismatch":
            events.append(ReleasedWithUngatedContent(**common, content_check=check))
        store.append(*events, LeaseReleased(**common, was_held=was_held, content_check=check))
    mismatch = check.status == "mismatch"
    warning = _WARNING if mismatch else None
    return Release(
        lease.scope, lease.lease, lease.owner, was_held, _kind(check), mismatch, check, warning
    )


def _kind(check: ContentCheck) -> CaptureKind:
    return "post_edit" if check.status == "match" else "quarantine_ungated"
