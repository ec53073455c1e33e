"""Advancing the last-seen tree: scan, archive, attribute, and record each change once."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ambervault.capture.heads import read_head
from ambervault.capture.reader import Progress, read_findings
from ambervault.capture.scan import Finding, Scan
from ambervault.capture.scope import Scope
from ambervault.core import git, paths
from ambervault.core.attribution import attribute
from ambervault.core.changes import Change, ChangeKind
from ambervault.core.events import (
    AnyEvent,
    BaselineCaptured,
    ChangesRecorded,
    HeadMoved,
    PolicyViolated,
)
from ambervault.core.git import Head
from ambervault.core.limits import Limits
from ambervault.core.policy import violations
from ambervault.core.states import ABSENT, Database, Directory, File, State, Symlink, same
from ambervault.store import identity
from ambervault.store.history import StepInfo
from ambervault.store.store import Store
from ambervault.system.locks import Beacon


class _Heads(NamedTuple):
    before: Head | None
    after: Head | None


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
    focus = None if only is None else {f for path in only for f in (path, *paths.ancestors(path))}
    scan = Scan(store, scope, focus)
    findings = scan.run()
    heads = _read_heads(store, findings)
    if not scope.fresh and only is None:
        findings = _without_idle_repositories(findings, heads)
    findings = _read(store, findings, scope.limits.free_bytes, progress)
    whole = {
        paths.join(repository, ".git") for repository, pair in heads.items() if _is_whole(pair)
    }
    changes = [
        Change(found.path, found.before, found.after, _kind(found.path, whole), found.linked)
        for found in findings
        if found.after is not None and not same(found.before, found.after)
    ]
    changes += _replacements(store, whole - {change.path for change in changes}) if running else ()
    store.append(
        *_change_events(store, running, changes, heads),
        *(HeadMoved(repository=name, head=new) for name, (old, new) in heads.items() if old != new),
        *then,
        stamps=(
            (found.path, scan.trusted(found.stamp))
            for found in findings
            if isinstance(found.after, File | Symlink)
        ),
    )


def _read_heads(store: Store, findings: Iterable[Finding]) -> dict[str, _Heads]:
    folders = set(store.tree.landmarks("git"))
    folders.update(found.path for found in findings if found.path.endswith(".git"))
    repositories = (
        paths.split(path)[0] for path in sorted(folders) if git.git_folder(path) == path
    )
    return {
        repository: _Heads(store.history.head(repository), read_head(store.absolute(repository)))
        for repository in repositories
    }


def _is_whole(heads: _Heads) -> bool:
    """Say whether a `.git` folder was created, removed or replaced."""
    before, after = (head.identity if head else "" for head in heads)
    return before != after


def _replacements(store: Store, folders: Iterable[str]) -> list[Change]:
    """Name each `.git` that was swapped for another, though as a folder it looks the same."""
    states = ((folder, store.tree.state(folder)) for folder in sorted(folders))
    return [Change(folder, state, state, "repository") for folder, state in states]


def _without_idle_repositories(
    findings: list[Finding], heads: Mapping[str, _Heads]
) -> list[Finding]:
    """Put off git's own data until a ref moves. Even `git status` rewrites the index."""
    idle = {paths.join(name, ".git") for name, (old, new) in heads.items() if old and old == new}
    internal = [found for found in findings if git.is_internal(found.path)] if idle else []
    idle -= {git.git_folder(found.path) for found in internal if git.is_ref(found.path)}
    deferred = {found.path for found in internal if git.git_folder(found.path) in idle}
    return [found for found in findings if found.path not in deferred] if deferred else findings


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


def _kind(path: str, whole: Collection[str]) -> ChangeKind:
    folder = git.git_folder(path)
    if folder is None:
        return "work"
    return "repository" if folder in whole else "git_internal" if git.is_internal(path) else "work"


def _change_events(
    store: Store, running: Sequence[StepInfo], changes: list[Change], heads: Mapping[str, _Heads]
) -> list[AnyEvent]:
    if not store.index.position.has_baseline:
        return [BaselineCaptured(changes=changes)]
    by_git: list[Change] = []
    for repository, (before, after) in heads.items() if running else ():
        if before and after and before.identity == after.identity and before.reflog < after.reflog:
            from ambervault.capture.checkouts import split_checkouts

            carried, changes = split_checkouts(store, repository, before, after, changes)
            by_git += carried
    steps = tuple(step.id for step in running)
    beacons = [store.layout.beacon(step.session, step.step) for step in steps]
    in_doubt = any(Beacon.is_flagged(beacon) or not Beacon.is_lit(beacon) for beacon in beacons)
    sessions = {step.session for step in steps}
    session = next(iter(sessions)) if len(sessions) == 1 else None
    recorded: list[AnyEvent] = [
        ChangesRecorded(
            session=session,
            attribution=attribute(steps, in_doubt=in_doubt),
            steps=steps,
            decisions=tuple(step.decision for step in running),
            changes=group,
        )
        for group in (by_git, changes)
        if group
    ]
    if running and (found := violations(store.index.position.policy, [*by_git, *changes])):
        recorded.append(PolicyViolated(session=session, steps=steps, violations=found))
    return recorded
