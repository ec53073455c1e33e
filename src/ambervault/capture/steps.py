"""Sessions and steps: the boundaries at which the tree is advanced."""

import os
from collections.abc import Sequence
from contextlib import suppress

from ambervault.capture.advance import advance
from ambervault.capture.reader import Progress
from ambervault.core import paths
from ambervault.core.changes import StepId
from ambervault.core.errors import AmberError, RefusedError, UsageError
from ambervault.core.events import (
    GapRecorded,
    Outcome,
    PolicyDecided,
    SessionKind,
    SessionStarted,
    StepFinished,
    StepStarted,
    ToolUse,
)
from ambervault.core.limits import MIB, Limits
from ambervault.core.protection import Protection
from ambervault.core.states import Directory, Unknown
from ambervault.store.history import SessionInfo
from ambervault.store.objects import Batch, NoRoomError
from ambervault.store.store import Store
from ambervault.system import files
from ambervault.system.locks import Beacon

MAX_NAME = 200


def check_name(kind: str, name: str) -> None:
    if name in ("", "last") or len(name) > MAX_NAME or not name.isprintable() or name[0] == "-":
        raise UsageError(
            "bad_name",
            f"{name[:MAX_NAME]!r} cannot be the name of {kind}.",
            f"Use 1 to {MAX_NAME} printable characters, not `last`, and no leading dash.",
        )


def new_session(
    store: Store,
    kind: SessionKind,
    name: str | None,
    owner: str,
    intent: str,
    limits: Limits,
    target: str | None = None,
) -> SessionStarted:
    """Return the event that starts a session. `intent` must have been masked."""
    session = os.urandom(5).hex()
    while store.history.starting_with(session):
        session = os.urandom(5).hex()
    return SessionStarted(
        session=session,
        kind=kind,
        name=name,
        owner=owner,
        intent=intent,
        limits=limits,
        target=target,
    )


def take_baseline(store: Store, limits: Limits, *, fresh: bool, progress: Progress | None) -> None:
    """Capture the state that a step will start from, or refuse. No baseline, no run."""
    require_room(store, limits)
    advance(store, limits, fresh=fresh, progress=progress)
    root = store.tree.state(paths.ROOT)
    if not isinstance(root, Directory):
        raise AmberError(
            "folder_missing",
            f"{store.binding.path} is {'not readable' if isinstance(root, Unknown) else 'gone'}.",
            "If a recorded command did that, `amber undo` there brings it back.",
        )
    states = (store.tree.state(path) for path in store.tree.landmarks("unknown"))
    if any(isinstance(state, Unknown) and state.reason == "no_space" for state in states):
        raise _no_room(limits)


def require_room(store: Store, limits: Limits) -> None:
    if files.free_bytes(store.objects.folder) < limits.free_bytes:
        raise _no_room(limits)


def archive_contents(store: Store, limits: Limits, contents: Sequence[bytes]) -> list[str]:
    """Store the bytes that a session wants written, above the floor. Return their digests."""
    batch = Batch(store.objects, len(contents), limits.free_bytes)
    try:
        digests = [batch.add_bytes(content) for content in contents]
    except NoRoomError:
        raise _no_room(limits) from None
    store.publish(batch)
    return digests


def _no_room(limits: Limits) -> RefusedError:
    return RefusedError(
        "low_space",
        f"Recording would leave under {limits.free_bytes // MIB} MiB free on the vault's disk.",
        "Free some space, or set AMBER_VAULT to a folder on another disk.",
    )


def open_step(
    store: Store,
    session: SessionInfo,
    label: str,
    decision: PolicyDecided,
    patch: str | None,
    tool: ToolUse | None,
    protection: Protection,
) -> tuple[StepId, Beacon]:
    """Open a step on the baseline just taken. It is open until finished, or its beacon dies."""
    step = StepId(session.id, session.steps + 1)
    head = store.history.head(paths.ROOT)
    beacon = Beacon(store.layout.beacon(step.session, step.step))
    try:
        store.append(
            decision,
            StepStarted(
                decision=decision.decision,
                patch=patch,
                tool=tool,
                protection=protection,
                session=step.session,
                step=step.step,
                label=label,
                branch=head.branch if head else None,
                head=head.commit if head else None,
            ),
        )
    except BaseException:
        beacon.release()
        raise
    return step, beacon


def finish_step(
    store: Store,
    step: StepId,
    outcome: Outcome,
    exit_status: int | None = None,
    progress: Progress | None = None,
) -> None:
    if store.history.step(step).outcome != "running":
        return  # another process has closed it
    beacon = store.layout.beacon(step.session, step.step)
    finished = StepFinished(
        session=step.session,
        step=step.step,
        outcome=outcome,
        exit_status=exit_status,
        interactive=Beacon.is_flagged(beacon),
    )
    advance(store, store.history.session(step.session).limits, progress=progress, then=[finished])
    _remove(beacon)


def close_lost_steps(store: Store, limits: Limits) -> None:
    """Close the steps whose owner died. What changed since is ambiguous, and the gap is noted."""
    beacons = {
        step.id: store.layout.beacon(step.session, step.step) for step in store.history.running()
    }
    lost = [step for step, beacon in beacons.items() if not Beacon.is_lit(beacon)]
    if lost:
        gaps = [GapRecorded(session=step.session, reason="owner_lost") for step in lost]
        ends = [StepFinished(session=s.session, step=s.step, outcome="lost") for s in lost]
        advance(store, limits, then=[*gaps, *ends])
        for step in lost:
            _remove(beacons[step])


def _remove(beacon: bytes) -> None:
    with suppress(FileNotFoundError):
        os.unlink(beacon)
