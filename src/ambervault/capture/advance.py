"""Advancing the last-seen tree: scan, archive, attribute, and record each change once."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from ambervault.capture import native
from ambervault.capture.credit import Credit
from ambervault.capture.gates import Gates, has_gates
from ambervault.capture.reader import Progress, read_findings
from ambervault.capture.repositories import Repositories
from ambervault.capture.scan import Finding, Scan
from ambervault.capture.scope import Scope
from ambervault.capture.stamps import MTIME
from ambervault.core import paths
from ambervault.core.changes import Change
from ambervault.core.events import (
    AnyEvent,
    BaselineCaptured,
    NoticesTaken,
)
from ambervault.core.focus import Focus
from ambervault.core.limits import Limits
from ambervault.core.spans import Trace
from ambervault.core.states import ABSENT, Database, Directory, File, State, Symlink, same
from ambervault.store import identity
from ambervault.store.history import SessionInfo
from ambervault.store.store import Store, Watch
from ambervault.store.tree import Entry
from ambervault.system import libc

_Rounds = list[list[tuple[Change, tuple[Trace, ...]]]]

_CLOCK_SLACK = 50 * 10**6
"""File times come from a clock that lags the ledger's by a tick."""


def advance(
    store: Store,
    limits: Limits,
    *,
    fresh: bool = False,
    only: Collection[str] | None = None,
    progress: Progress | None = None,
    then: Sequence[AnyEvent] = (),
) -> None:
    """Record what has changed since the last scan, and append `then` in the same write.

    `fresh` reconsiders the scope, and `only` narrows the scan to some paths. While a step is
    open, or a gate has notices, both are ignored: the scope is that session's, and its changes
    are seen together.
    """
    store.require_intact()
    identity.confirm_folder(store)
    with Gates.paused(store) as gates:
        running = store.history.running()
        writers = {step.session for step in running}
        writers.update(delivery.handover.session for delivery in gates.deliveries)
        oldest = min(map(store.history.session, writers), key=lambda s: s.seq, default=None)
        if oldest:
            scope, only = Scope(store, oldest.limits, since=oldest.seq), None
        else:
            scope = Scope(store, limits, fresh=fresh or not store.index.position.has_baseline)
        watch = store.watch if only is None else None
        scan, findings = _scan(store, scope, watch, only)
        repositories = Repositories(store, findings)
        if not scope.fresh and only is None:
            findings = repositories.without_idle_indexes(findings)
        findings = _read(store, findings, scope.limits.free_bytes, progress)
        changes = [
            Change(found.path, found.before, found.after, linked=found.linked)
            for found in findings
            if found.after is not None and not same(found.before, found.after)
        ]
        if oldest:
            changes += repositories.swaps(changes)
        rounds, sightings = _traced(store, gates, scan, findings, changes, scope.limits)
        rounds = _classified(store, rounds, repositories, findings, oldest)
        store.append(
            *_events(store, Credit(store, gates, running, then), gates, rounds, repositories),
            *repositories.moves(),
            *then,
            stamps=(
                (found.path, scan.trusted(found.stamp))
                for found in findings
                if isinstance(found.after, File | Symlink)
            ),
            sightings=sightings,
        )
    if watch is not None:
        watch.scanned()


def catch_up_with_gates(store: Store, limits: Limits) -> None:
    """Record what processes that have outlived their steps have done so far."""
    if has_gates(store):
        advance(store, limits, only=())


def _scan(
    store: Store, scope: Scope, watch: Watch | None, only: Collection[str] | None
) -> tuple[Scan, list[Finding]]:
    focus = (
        _watched(store, watch, scope)
        if only is None
        else Focus.around(p for p in only if not paths.is_outside(p))
    )
    scan = Scan(store, scope, focus)
    findings = scan.run()
    if watch is not None and focus is not None and any(found.linked for found in findings):
        scan = Scan(store, scope)  # an event names one of a file's hard links, and not the others
        findings = scan.run()
    return scan, findings


def _watched(store: Store, watch: Watch | None, scope: Scope) -> Focus | None:
    focus = None if watch is None else watch.focus(store.root)
    if focus is None or scope.fresh:
        return None
    for path in store.tree.landmarks("unknown"):  # which are not watched within
        focus.add_subtree(path)
    return focus


def _read(
    store: Store, findings: list[Finding], floor: int, progress: Progress | None
) -> list[Finding]:
    """Read what needs reading. A sidecar is a file of its own only beside a plain file."""
    read_findings(store, [f for f in findings if not f.after and not f.sidecar_of], floor, progress)
    sidecars = [found for found in findings if found.sidecar_of]
    if sidecars:
        states = {found.path: found.after for found in findings if not found.sidecar_of}
        for found in sidecars:
            main = states.get(found.sidecar_of or "") or store.tree.state(found.sidecar_of or "")
            if not _is_plain(main):
                found.before, found.after = _own_state(store, found.path), ABSENT
        read_findings(store, [found for found in sidecars if not found.after], floor, None)
    return findings


def _is_plain(state: State) -> bool:
    return isinstance(state, File | Symlink | Directory) and not isinstance(state, Database)


def _own_state(store: Store, path: str) -> State:
    entry = store.tree.entry(path)
    return entry[0] if entry else ABSENT


def _traced(
    store: Store,
    gates: Gates,
    scan: Scan,
    findings: list[Finding],
    changes: list[Change],
    limits: Limits,
) -> tuple[_Rounds, list[tuple[str, Entry]]]:
    if not gates.deliveries:
        return [[(change, ()) for change in changes]], []
    from ambervault.capture.tracing import Tracing

    tracing = Tracing(store, gates, changes, limits)
    return tracing.rounds(findings), list(tracing.sightings(scan))


def _classified(
    store: Store,
    rounds: _Rounds,
    repositories: Repositories,
    findings: list[Finding],
    oldest: SessionInfo | None,
) -> _Rounds:
    changes = [change for traced in rounds for change, _ in traced]
    classify = repositories.classifier(changes)
    arrivals = _arrivals(store, changes, findings, oldest.started_at) if oldest else set()

    def complete(change: Change) -> Change:
        change = classify(change)
        is_new = change.path in arrivals and change.kind == "work" and change.status == "added"
        return replace(change, arrived=True) if is_new else change

    return [[(complete(change), traces) for change, traces in traced] for traced in rounds]


def _arrivals(
    store: Store, changes: list[Change], findings: Iterable[Finding], since: str
) -> set[str]:
    """Find each new file that is older than the session, and did not come from a captured path."""
    start = datetime.fromisoformat(since).timestamp() * 1e9 - _CLOCK_SLACK
    old = {
        found.path
        for found in findings
        if found.before is ABSENT
        and found.stamp
        and found.stamp[MTIME] < start
        and not found.linked
        and not found.path.endswith(native.SIDECARS)
    }
    if not old:
        return old
    captured = {change.before.sha256 for change in changes if isinstance(change.before, File)}

    def has_arrived(change: Change) -> bool:
        if change.path not in old or not isinstance(change.after, File):
            return False
        with suppress(FileNotFoundError):
            born = libc.birth_time(store.absolute(change.path))
            return change.after.sha256 not in captured and 0 < born < start
        return False

    return {change.path for change in changes if has_arrived(change)}


def _events(
    store: Store, credit: Credit, gates: Gates, rounds: _Rounds, repositories: Repositories
) -> list[AnyEvent]:
    if not store.index.position.has_baseline:
        return [BaselineCaptured(changes=[change for traced in rounds for change, _ in traced])]
    events = credit.refusals()
    for traced in rounds:
        events += credit.events(traced, repositories)
    if events and gates.deliveries:
        names = (os.path.basename(delivery.segment).decode() for delivery in gates.deliveries)
        events.append(NoticesTaken(segments=tuple(names)))
    return events
