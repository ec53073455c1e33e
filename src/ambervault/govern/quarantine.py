"""Archiving a leased file's states, so that ungated bytes are never passed off as its owner's."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from ambervault.capture.advance import advance
from ambervault.core import paths
from ambervault.core.events import AmberArchived, AnyEvent, BypassDetected
from ambervault.core.leases import CaptureKind, Lease, digest_of
from ambervault.core.limits import Limits
from ambervault.core.states import Database, File, State, Unknown, same
from ambervault.govern.live import look
from ambervault.store import identity
from ambervault.store.ledger import now
from ambervault.store.objects import Batch, NoRoomError
from ambervault.store.store import Store
from ambervault.system import files
from ambervault.system.handles import Handles


class Observation(NamedTuple):
    state: State
    deduped: bool = True
    """The vault had its bytes already."""


def observe(store: Store, limits: Limits, scope: str) -> Observation:
    """Hash a file whatever its times say, verify or make its object, and advance the tree to it."""
    identity.confirm_folder(store)
    known, batch = store.tree.state(scope), Batch(store.objects, 1, limits.free_bytes)
    status = files.lstat(store.absolute(scope))
    state: State = Unknown("too_large")
    if not isinstance(known, Unknown) and (status is None or status.st_size <= limits.file_bytes):
        with Handles(store.root) as handles, suppress(NoRoomError):
            state = look(store, handles, scope, batch, known).state
        store.publish(batch)
    if not same(state, known) or not store.index.position.has_baseline:
        store.tree.restamp([(scope, ())])
        advance(store, limits, only=[scope])
        state = store.tree.state(scope)
    return Observation(state, digest_of(state) not in batch.added)


def archived(
    store: Store,
    kind: CaptureKind,
    seen: Observation,
    scope: str,
    owner: str,
    intent: str,
    session: str,
) -> AmberArchived:
    return AmberArchived(
        session=session,
        kind=kind,
        scope=scope,
        abs=paths.spell(store.absolute(scope)),
        owner=owner,
        intent=intent,
        sha256=digest_of(seen.state),
        bytes=seen.state.size if isinstance(seen.state, File) else 0,
        deduped=seen.deduped,
    )


def archived_under(
    store: Store, lease: Lease, kind: CaptureKind, seen: Observation
) -> AmberArchived:
    return archived(store, kind, seen, lease.scope, lease.owner, lease.intent, lease.session)


def before_write(store: Store, lease: Lease, displaced: State) -> Iterator[AnyEvent]:
    """Yield the events for what a gated write is about to displace. It is in the vault already."""
    if (bypass := find_bypass(store, lease, displaced)) and is_new(lease, bypass):
        yield bypass
    kind: CaptureKind = "edit_snapshot" if same(displaced, lease.expected) else "quarantine_ungated"
    yield archived_under(store, lease, kind, Observation(displaced))


def find_bypass(store: Store, lease: Lease, state: State) -> BypassDetected | None:
    """Look for a write that went round the gate.

    An mtime can be forged, so it decides nothing. The digest shows any change that lasts, and the
    ctime shows one that was changed back.
    """
    status = files.lstat(store.absolute(lease.scope))
    changed = not same(state, lease.expected)
    # SQLite touches a database's file whenever it checkpoints.
    ctime = status.st_ctime_ns if status and not isinstance(state, Database) else 0
    if not changed and ctime // 1000 <= _microseconds(lease.written_at or lease.started_at):
        return None
    return BypassDetected(
        session=lease.session,
        lease=lease.lease,
        path=lease.scope,
        resolved_path=paths.spell(os.path.realpath(store.absolute(lease.scope))),
        owner=lease.owner,
        lock_started_at=lease.started_at,
        mtime_approx_ms=status.st_mtime_ns // 10**6 if status else None,
        ctime_ns=ctime,
        last_gated_write_ms=_microseconds(lease.written_at) // 1000 if lease.written_at else None,
        ts=now(),
        content_changed=changed,
        expected_sha256=digest_of(lease.expected),
        actual_sha256=digest_of(state),
    )


def is_new(lease: Lease, bypass: BypassDetected) -> bool:
    return lease.flagged != (bypass.actual_sha256, bypass.ctime_ns)


def _microseconds(timestamp: str) -> int:
    return round(datetime.fromisoformat(timestamp).timestamp() * 10**6)


def run_sentinel(store: Store, limits: Limits, leases: Iterable[Lease]) -> list[BypassDetected]:
    """Return each lease's bypass, if it has one. Each is signalled once."""
    found = []
    for lease in leases:
        if bypass := find_bypass(store, lease, observe(store, limits, lease.scope).state):
            found.append(bypass)
            if is_new(lease, bypass):
                store.append(bypass)
    return found
