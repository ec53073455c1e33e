"""The operator's rescue. It skips policy and lease, and nothing else, so it is crash-atomic."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from ambervault.capture import native
from ambervault.capture.steps import new_session
from ambervault.core.changes import StepId
from ambervault.core.errors import AmberError, RefusedError
from ambervault.core.events import AnyEvent, RescueOutcome, RescuePrepared
from ambervault.core.leases import digest_of
from ambervault.core.limits import Limits
from ambervault.core.policy import Verdict
from ambervault.core.states import File, Record, State
from ambervault.govern import quarantine, versions
from ambervault.govern.decisions import Mandate
from ambervault.govern.transaction import PlanConflictError, Transaction
from ambervault.govern.writer import CHANGED_AFTER
from ambervault.govern.writes import plan_write
from ambervault.store.store import Store
from ambervault.system import files, locks, procfs, workers

_BY_OPERATOR = Verdict("allow", "authority", "an operator's rescue passes policy and leases")
_DELETED = b" (deleted)"


class LiveImage(Record, frozen=True, omit_defaults=False):
    """A process that started on an earlier content of the file, and may still be running it."""

    pid: int
    command: str
    via: Literal["executable", "mapping", "argument"]
    image_sha256: str | None
    matches_disk: bool | None
    """None where the image cannot be read, as with a script."""


class Rescued(Record, frozen=True, omit_defaults=False):
    path: str
    session: str
    """`amber undo` on this takes the rescue back."""
    sha256: str
    preserved_sha256: str | None
    handles_checked: bool
    """False where the kernel cannot tell whether a file is open."""
    live_images: list[LiveImage]


def rescue(
    store: Store, limits: Limits, scope: str, to: str, expect: str | None, owner: str, umask: int
) -> tuple[StepId, bool]:
    """Replace the image `expect` by the object `to`. Say if open handles could be ruled out."""
    versions.recover_object(store, None, scope, to)
    seen = quarantine.observe(store, limits, scope)
    if digest_of(seen.state) != expect:
        raise _intervening(
            f"{scope} is {digest_of(seen.state) or 'not a file'}, which was not expected."
        )
    in_use = _is_open(store, scope, seen.state)
    if in_use:
        pids = ", ".join(map(str, _holders(store.absolute(scope)))) or "unknown"
        raise RefusedError("handle_open", f"{scope} is open (process {pids}).", "Close it first.")
    mode = seen.state.mode if isinstance(seen.state, File) else store.history.last_file_mode(scope)
    started = new_session(store, "agent", None, owner, "console rescue", limits)
    step = StepId(started.session or "", 1)
    first: list[AnyEvent] = [started]
    if scope not in store.index.leases.open():  # under a lease, the transaction sees to this
        first.append(
            quarantine.archived(
                store, "quarantine_ungated", seen, scope, owner, "rescue", step.session
            )
        )
    first.append(RescuePrepared(session=step.session, scope=scope, by=owner, to=to, expect=expect))
    try:
        changes = plan_write(store, scope, seen.state, to, mode, umask)
        mandate = Mandate("rescue", _BY_OPERATOR._replace(subject=scope))
        Transaction(store, changes, {}, None).commit(step, f"rescue {scope}", mandate, first=first)
    except PlanConflictError as error:
        if error.conflicts[0].reason == CHANGED_AFTER:
            raise AmberError(
                "rescue_effect_unconfirmed", error.message, "Look at the file."
            ) from None
        raise _intervening(error.message) from None
    finally:
        if store.index.position.intent is None:
            record_outcome(store)
    return step, in_use is not None


def _intervening(message: str) -> RefusedError:
    return RefusedError("refused_intervening_change", message, "Look at the file again first.")


def record_outcome(store: Store) -> None:
    """Close the rescue that is open, if any, by what became of its transaction."""
    if prepared := store.index.position.rescue:
        steps = store.history.steps(prepared.session or "")
        restored = any(step.outcome == "committed" for step in steps)
        store.append(
            RescueOutcome(
                session=prepared.session,
                scope=prepared.scope,
                outcome="restored" if restored else "rolled_back",
                readback_sha256=prepared.to if restored else None,
            )
        )


def _is_open(store: Store, scope: str, state: State) -> bool | None:
    if not isinstance(state, File):
        return False
    path = store.absolute(scope)
    if native.needs_worker(state.size, os.lstat(path).st_ino, state):
        return workers.run(partial(_probe, path))
    return _probe(path)


def _probe(path: bytes) -> bool | None:
    try:
        with files.opened(path, files.READ) as fd:
            return locks.is_open_elsewhere(fd, for_writing=False)
    except BlockingIOError:  # someone else holds a write lease on it
        return True


def _holders(path: bytes) -> Iterator[int]:
    for pid in procfs.pids():
        if procfs.link(pid, "exe") == path or path in procfs.open_paths(pid):
            yield pid


def live_images(store: Store, scope: str, scrub: Callable[[list[str]], str]) -> Iterator[LiveImage]:
    """Find the processes that a repaired file has not repaired."""
    path, on_disk = store.absolute(scope), digest_of(store.tree.state(scope))
    earlier = {digest_of(found.change.before) for found in store.history.changes_to(scope)}
    # A file that a transaction displaced is known to the kernel by its temporary name.
    displaced = os.path.dirname(path) + b"/.amber-"
    ours = set(procfs.lineage(os.getpid()))
    for pid in procfs.pids():
        words, program = procfs.words(pid), procfs.link(pid, "exe").removesuffix(_DELETED)
        if not words or pid in ours:
            continue
        digest = (
            procfs.image_digest(pid) if program == path or program.startswith(displaced) else None
        )
        if digest and (program == path or digest in earlier):
            yield LiveImage(pid, scrub(words), "executable", digest, digest == on_disk)
        elif b" %s%s\n" % (path, _DELETED) in procfs.read(pid, "maps"):
            yield LiveImage(pid, scrub(words), "mapping", None, None)
        elif _names(path, procfs.link(pid, "cwd"), words):
            yield LiveImage(pid, scrub(words), "argument", None, None)


def _names(path: bytes, folder: bytes, words: list[str]) -> bool:
    name = os.path.basename(path)
    candidates = (word for word in map(os.fsencode, words) if word.endswith(name))
    return any(os.path.realpath(os.path.join(folder or b"/", word)) == path for word in candidates)
