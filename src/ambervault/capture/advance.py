"""Advancing the last-seen tree: scan, archive, attribute, and record each change once."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from ambervault.capture import native
from ambervault.capture.reader import Progress, read_findings
from ambervault.capture.repositories import Repositories
from ambervault.capture.scan import MTIME, Finding, Scan
from ambervault.capture.scope import Scope
from ambervault.core.attribution import Claim, attribute
from ambervault.core.changes import Attribution, Change, StepId
from ambervault.core.events import (
    AnyEvent,
    BaselineCaptured,
    ChangesRecorded,
    PolicyViolated,
    StepFinished,
)
from ambervault.core.focus import Focus
from ambervault.core.limits import Limits
from ambervault.core.policy import violations
from ambervault.core.states import ABSENT, Database, Directory, File, State, Symlink, same
from ambervault.store import identity
from ambervault.store.history import StepInfo
from ambervault.store.store import Store, Watch
from ambervault.system import libc
from ambervault.system.locks import Beacon

_Credit = tuple[Attribution, tuple[StepId, ...]]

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
    open both are ignored: the scope is its session's, and its changes are seen together.
    """
    store.require_intact()
    identity.confirm_folder(store)
    running = store.history.running()
    if running:
        sessions = (store.history.session(step.session) for step in running)
        oldest = min(sessions, key=lambda session: session.seq)
        scope, only = Scope(store, oldest.limits, since=oldest.seq), None
    else:
        scope = Scope(store, limits, fresh=fresh or not store.index.position.has_baseline)
    watch = store.watch if only is None else None
    focus = _watched(store, watch, scope) if only is None else Focus.around(only)
    scan = Scan(store, scope, focus)
    findings = scan.run()
    if watch is not None and focus is not None and any(found.linked for found in findings):
        scan = Scan(store, scope)  # an event names one of a file's hard links, and not the others
        findings = scan.run()
    repositories = Repositories(store, findings)
    if not scope.fresh and only is None:
        findings = repositories.without_idle_indexes(findings)
    findings = _read(store, findings, scope.limits.free_bytes, progress)
    changes = repositories.classify(
        [
            Change(found.path, found.before, found.after, linked=found.linked)
            for found in findings
            if found.after is not None and not same(found.before, found.after)
        ]
    )
    if running:
        changes = _flag_arrivals(store, changes, findings, oldest.started_at)
    store.append(
        *_change_events(store, running, changes, repositories, then),
        *repositories.moves(),
        *then,
        stamps=(
            (found.path, scan.trusted(found.stamp))
            for found in findings
            if isinstance(found.after, File | Symlink)
        ),
    )
    if watch is not None:
        watch.scanned()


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


def _flag_arrivals(
    store: Store, changes: list[Change], findings: Iterable[Finding], since: str
) -> list[Change]:
    """Flag each new file that is older than the session, and did not come from a captured path."""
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
        return changes
    captured = {change.before.sha256 for change in changes if isinstance(change.before, File)}

    def has_arrived(change: Change) -> bool:
        if change.path not in old or not isinstance(change.after, File) or change.kind != "work":
            return False
        with suppress(FileNotFoundError):
            born = libc.birth_time(store.absolute(change.path))
            return change.after.sha256 not in captured and 0 < born < start
        return False

    return [replace(change, arrived=True) if has_arrived(change) else change for change in changes]


def _change_events(
    store: Store,
    running: Sequence[StepInfo],
    changes: list[Change],
    repositories: Repositories,
    then: Sequence[AnyEvent],
) -> list[AnyEvent]:
    if not store.index.position.has_baseline:
        return [BaselineCaptured(changes=changes)]
    by_git, changes = repositories.split_work(changes) if running else ([], changes)
    done = {
        (e.session, e.step) for e in then if type(e) is StepFinished and e.outcome == "finished"
    }
    claims = [_claim(store, step, (step.session, step.step) in done) for step in running]
    decisions = {step.id: step.decision for step in running}
    policy = store.index.position.policy
    recorded: list[AnyEvent] = []
    for (attribution, steps), group in (*_grouped(by_git, claims), *_grouped(changes, claims)):
        sessions = {step.session for step in steps}
        session = next(iter(sessions)) if len(sessions) == 1 else None
        recorded.append(
            ChangesRecorded(
                session=session,
                attribution=attribution,
                steps=steps,
                decisions=tuple(decisions[step] for step in steps),
                changes=group,
            )
        )
        if steps and (found := violations(policy, group)):
            recorded.append(PolicyViolated(session=session, steps=steps, violations=found))
    return recorded


def _claim(store: Store, step: StepInfo, succeeded: bool) -> Claim:
    beacon = store.layout.beacon(step.session, step.step)
    in_doubt = Beacon.is_flagged(beacon) or not Beacon.is_lit(beacon)
    return Claim(step.id, step.tool.declared if step.tool else None, in_doubt, succeeded)


def _grouped(
    changes: list[Change], claims: Sequence[Claim]
) -> Iterable[tuple[_Credit, list[Change]]]:
    if changes and not any(claim.declared for claim in claims):
        return [(attribute(changes[0], claims), changes)]  # the same for all, however many
    groups: dict[_Credit, list[Change]] = {}
    for change in changes:
        groups.setdefault(attribute(change, claims), []).append(change)
    return groups.items()
