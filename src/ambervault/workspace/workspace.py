"""One folder under record."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypedDict, Unpack

from msgspec.structs import replace

from ambervault.core.errors import AmberError, IntegrityError, UsageError
from ambervault.core.events import Sealed, WorkspaceBound
from ambervault.core.paths import to_bytes
from ambervault.core.states import Unknown
from ambervault.core.undo_request import StepNumber, UndoRequest
from ambervault.govern.decisions import PolicyError
from ambervault.store import lookup
from ambervault.store.layout import Layout
from ambervault.workspace import locate
from ambervault.workspace.access import Access, system_errors
from ambervault.workspace.locked import Label, LockedWorkspace
from ambervault.workspace.session import Session
from ambervault.workspace.settings import Settings, StrPath, real_path
from ambervault.workspace.status import Status, read_status
from ambervault.workspace.step import Step

if TYPE_CHECKING:
    from ambervault.capture.reader import Progress
    from ambervault.core.changes import RecordedChange
    from ambervault.evidence.diffs import FileDiff
    from ambervault.evidence.inspection import Inspection, ThreeWay
    from ambervault.evidence.provenance import Revision
    from ambervault.evidence.verify import Verification
    from ambervault.govern.rescue import Rescued
    from ambervault.govern.undo import UndoPlan, UndoResult
    from ambervault.recovery.budgets import Budget
    from ambervault.recovery.report import RecoveryPlan
    from ambervault.recovery.showing import RowDiff
    from ambervault.store.history import SessionInfo, StepInfo
    from ambervault.store.store import Watch
    from ambervault.workspace.audit import Audit
    from ambervault.workspace.databases import Databases
    from ambervault.workspace.files import Files
    from ambervault.workspace.governance import Governance
    from ambervault.workspace.patches import Patches
    from ambervault.workspace.recovery import Approver, Executor
    from ambervault.workspace.running import Runner
    from ambervault.workspace.vault import Vault


class UndoOptions(TypedDict, total=False):
    """The flags of `amber undo`. Paths are absolute, or relative to the workspace's root."""

    step: StepNumber | None
    from_step: StepNumber | None
    turn: StepNumber | None
    paths: Iterable[StrPath]
    overwrite: Iterable[StrPath]
    atomic: bool
    include_ambiguous: bool
    include_ungated: bool
    any_branch: bool


class Workspace:
    """Threads and processes may share a folder. Each method takes its lock."""

    def __init__(self, location: locate.Location, settings: Settings, read_damaged: bool) -> None:
        if location.workspace is None:
            raise locate.NotRecordedError(location)
        self.id = location.workspace
        self.predecessor = location.predecessor
        """If the folder was put under record just now: an earlier workspace at the same path."""
        self.settings = settings
        self._access = Access(
            Layout(settings.tiers, self.id), location.root, settings, read_damaged
        )
        self._objects = self._access.keeper.objects

    @classmethod
    def open(
        cls, folder: StrPath, settings: Settings, *, create: bool = True, read_damaged: bool = False
    ) -> Self:
        """Open the workspace that `folder` lies in. The folder need not exist any more."""
        with system_errors():
            return cls(
                locate.locate(real_path(folder), settings, create=create), settings, read_damaged
            )

    @classmethod
    def adopt(cls, folder: StrPath, settings: Settings, workspace: str | None = None) -> Self:
        """Give a folder the history of the one that was at its path, or of `workspace`."""
        with system_errors():
            location = locate.find_predecessor(real_path(folder), settings, workspace)
            binding = locate.require_folder(location.root)
        adopted = cls(location, settings, read_damaged=False)
        with adopted.lock() as locked, locked.request("adopt"):
            locked.caller.require_person("adopt a history")
            locked.store.append(WorkspaceBound(binding=binding, reason="adopted"))
        return adopted

    def close(self) -> None:
        self._access.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def root(self) -> str:
        return os.fsdecode(self._access.root)

    @property
    def damage(self) -> IntegrityError | None:
        """With `read_damaged`: what is wrong with the record that was last read."""
        return self._access.damage

    # Each part is imported on first use, since most commands need one at most.

    @cached_property
    def patches(self) -> Patches:
        from ambervault.workspace.patches import Patches

        return Patches(self.lock)

    @cached_property
    def governance(self) -> Governance:
        from ambervault.workspace.governance import Governance

        return Governance(self.lock)

    @cached_property
    def audit(self) -> Audit:
        from ambervault.workspace.audit import Audit

        return Audit(self.lock, self._objects)

    @cached_property
    def files(self) -> Files:
        from ambervault.workspace.files import Files

        return Files(self.lock, self.audit)

    @cached_property
    def databases(self) -> Databases:
        from ambervault.workspace.databases import Databases

        return Databases(self.lock)

    @cached_property
    def vault(self) -> Vault:
        from ambervault.workspace.vault import Vault

        return Vault(self._access)

    def lock(self) -> AbstractContextManager[LockedWorkspace]:
        return self._access.lock()

    def use_watch(self, watch: Watch) -> None:
        """Have a watch narrow this process's scans."""
        self._access.keeper.watch = watch

    def relative(self, path: StrPath) -> str:
        """Spell a path as the record does. It is absolute, or relative to the root."""
        try:
            return self._access.relative(path)
        except UsageError:  # unless the gate has recorded a write there
            outside = self._access.spell(path)
            with self.lock() as locked:
                if any(locked.store.history.changes_to(outside)):
                    return outside
            raise

    def absolute(self, spelled: str) -> bytes:
        """Return the real path of one that is spelled as the record does."""
        return os.path.normpath(os.path.join(self._access.root, to_bytes(spelled)))

    # Recording

    def start_session(
        self,
        name: str | None = None,
        *,
        intent: str = "",
        owner: str | None = None,
        progress: Progress | None = None,
    ) -> Session:
        """Start a session, or take up the one that has this name."""
        with self.lock() as locked:
            return Session(self.lock, locked.start_session(name, intent, owner, progress))

    def resume_session(self, session: str) -> Session:
        """Take up a session by name, id or unique prefix."""
        with self.lock() as locked:
            return Session(self.lock, locked.session(session))

    def start_step(
        self,
        label: Label,
        *,
        session: str | None = None,
        intent: str = "",
        approve: Callable[[AmberError], bool] | None = None,
        progress: Progress | None = None,
        runner: Runner | None = None,
    ) -> Step:
        """Do `start_session` and open a step, on one scan. Use the result in a `with` block.

        If policy wants the step approved, `approve` is given why, and answers for the person.
        """
        with self.lock() as locked:
            info = locked.start_session(session, intent, None, progress)
            try:
                mandate = locked.permit_step(info, label, approve=False)
                return Step(self.lock, locked, info.id, mandate, progress, runner=runner)
            except PolicyError as error:
                if error.code != "approval_required" or approve is None or locked.caller.sessions:
                    raise
                question = error
        if not approve(question):  # asked with the lock free
            raise question
        with self.lock() as locked:
            mandate = locked.permit_step(locked.session(info.id), label, approve=True)
            return Step(self.lock, locked, info.id, mandate, progress, runner=runner)

    def runner(self, *, gate: bool, confine: bool) -> Runner:
        """Return what `start_step` needs to have a command run under the gate, or confined."""
        from ambervault.workspace.running import Runner

        return Runner(self._access, gate=gate, confine=confine)

    # Undoing

    def plan_undo(self, session: str = "last", **options: Unpack[UndoOptions]) -> UndoPlan:
        request = self._request(session, options)
        with self.lock() as locked, locked.request("undo", locked.session(session).id):
            return locked.undo(request).plan()

    def apply(self, plan: UndoPlan) -> UndoResult:
        """Carry out a plan, or refuse if it is no longer what an undo would do."""
        return self._undo(plan.request, plan.digest)

    def undo(self, session: str = "last", **options: Unpack[UndoOptions]) -> UndoResult:
        """Plan and apply at once."""
        return self._undo(self._request(session, options), None)

    def plan_redo(self, undo: str | None = None, **options: Unpack[UndoOptions]) -> UndoPlan:
        return self.plan_undo(self.find_undo(undo).id, **options)

    def redo(self, undo: str | None = None, **options: Unpack[UndoOptions]) -> UndoResult:
        """Undo an undo: the one named, or the newest that has not been redone."""
        return self.undo(self.find_undo(undo).id, **options)

    def find_undo(self, undo: str | None = None) -> SessionInfo:
        with self.lock() as locked:
            return lookup.find_undo(locked.store.history, undo)

    def _undo(self, request: UndoRequest, digest: str | None) -> UndoResult:
        with self.lock() as locked, locked.request("undo", locked.session(request.session).id):
            locked.caller.require_person("undo or redo")
            result = locked.undo(request).apply(digest)
            locked.mirror_later()
            return result

    def _request(self, session: str, options: UndoOptions) -> UndoRequest:
        spelled = {
            "paths": self._all_relative(options.get("paths", ())),
            "overwrite": self._all_relative(options.get("overwrite", ())),
        }
        return UndoRequest(session=session, **{**options, **spelled})  # type: ignore[arg-type]

    def _all_relative(self, given: Iterable[StrPath]) -> tuple[str, ...]:
        if isinstance(given, str | bytes | os.PathLike):
            raise UsageError("usage", "One path was given in place of a list.", "Wrap it in [].")
        return tuple(self.relative(path) for path in given)

    # Recovery under a grant

    def propose_recovery(
        self,
        session: str = "last",
        *,
        reason: str = "",
        url: str | None = None,
        **options: Unpack[UndoOptions],
    ) -> RecoveryPlan:
        """Record a plan for a session's files, rows and effects. An agent can go this far."""
        from ambervault.workspace.recovery import propose

        request = self._request(session, options)
        with self.lock() as locked:
            return propose(locked, request, reason, url)

    def approver(self, *, url: str | None = None, budget: Budget | None = None) -> Approver:
        """`url` connects to a tracked database in place of what was given to `track`."""
        from ambervault.workspace.recovery import Approver

        return Approver(self._access, url, budget)

    def executor(
        self, principal: str, *, url: str | None = None, budget: Budget | None = None
    ) -> Executor:
        """The host vouches for `principal`, except in PostgreSQL, where it must log in."""
        from ambervault.workspace.recovery import Executor

        return Executor(self._access, principal, url, budget)

    # Reading

    def status(self) -> Status:
        with self.lock() as locked:
            return read_status(locked)

    def sessions(self, limit: int | None = None) -> list[SessionInfo]:
        """Return the sessions, newest first. Undos and redos are sessions too."""
        with self.lock() as locked:
            return locked.store.history.newest(limit)

    def session(self, session: str = "last") -> SessionInfo:
        """Find a session by name, id or unique prefix. `last` is the newest in which a step ran."""
        with self.lock() as locked:
            return locked.session(session)

    def overlapping(self, session: str = "last") -> list[SessionInfo]:
        """Return the other sessions that were at work during this one."""
        with self.lock() as locked:
            history = locked.store.history
            return history.overlapping(locked.session(session).id)

    def steps(self, session: str = "last") -> list[StepInfo]:
        with self.lock() as locked:
            history = locked.store.history
            return history.steps(locked.session(session).id)

    def prompts(self, session: str = "last") -> dict[int, str]:
        """Return each turn's prompt, by the turn's number."""
        with self.lock() as locked:
            return locked.store.history.prompts(locked.session(session).id)

    def changes(
        self,
        session: str = "last",
        *,
        step: StepNumber | None = None,
        turn: StepNumber | None = None,
    ) -> list[RecordedChange]:
        """Return what changed during a session's steps, oldest first, but for git's own data."""
        with self.lock() as locked:
            locked.catch_up_with_open_steps()
            history = locked.store.history
            steps = lookup.find_steps(history, locked.session(session), step, turn=turn)
            found = history.changes(steps, background=step is None and turn is None)
            return [recorded for recorded in found if recorded.change.is_shown]

    def history(self, path: StrPath, *, below: bool = True) -> list[Revision]:
        """Return every change to a path or below it, oldest first, whoever made it."""
        from ambervault.evidence.provenance import revisions

        spelled = self.relative(path)
        with self.lock() as locked:
            return list(revisions(locked.store.history, spelled, below=below))

    def diff(
        self,
        session: str = "last",
        *,
        step: StepNumber | None = None,
        turn: StepNumber | None = None,
        paths: Iterable[StrPath] = (),
        reveal: bool = False,
    ) -> Iterator[FileDiff]:
        """Yield what a session did to each path. Secrets are masked unless `reveal` is set."""
        from ambervault.core.reversal import Contents
        from ambervault.evidence.diffs import Differ

        only = set(self._all_relative(paths))
        changes = [
            (found.change, found.attribution)
            for found in self.changes(session, step=step, turn=turn)
        ]
        with self.lock() as locked:
            redactor = None if reveal else locked.scrubber.redactor
        return Differ(Contents(self._objects.read), redactor).diffs(changes, only)

    def inspect(
        self,
        session: str = "last",
        *,
        step: StepNumber | None = None,
        turn: StepNumber | None = None,
    ) -> Inspection:
        """Return a session's paths at once, and their edits, each with its maker, on demand."""
        with self.lock() as locked:
            return locked.inspect(session, step, turn)

    def three_ways(
        self,
        session: str,
        paths: Collection[str],
        *,
        step: StepNumber | None = None,
        turn: StepNumber | None = None,
    ) -> dict[str, ThreeWay]:
        """Set each path, spelled as in a plan, before and after a session beside what it is now."""
        from ambervault.govern.present import Present

        if not paths:
            return {}
        with self.lock() as locked:
            inspection, known = locked.inspect(session, step, turn), locked.store.tree.state
            own = {summary.path for summary in inspection.paths}.intersection(paths)
            present = Present(locked.store, {p for p in own if isinstance(known(p), Unknown)})
            views = {path: inspection.three_way(path, present.state(path)) for path in own}
        return {path: view for path, view in views.items() if view}

    def row_diff(
        self,
        session: str = "last",
        *,
        step: StepNumber | None = None,
        turn: StepNumber | None = None,
        paths: Iterable[StrPath] = (),
        reveal: bool = False,
    ) -> Iterator[RowDiff]:
        """Yield what a session did to each row of each database."""
        only = self._all_relative(paths)
        with self.lock() as locked:
            if not locked.has_rows_or_effects(locked.session(session)):
                return iter(())
        self.databases.take_in(session)
        return self.databases.diff(session, step=step, turn=turn, paths=only, reveal=reveal)

    def read(self, sha256: str, *, max_bytes: int | None = None) -> bytes:
        """Return the verified bytes of any archived state."""
        return b"".join(self.stream(sha256, max_bytes=max_bytes))

    def stream(self, sha256: str, *, max_bytes: int | None = None) -> Iterator[bytes]:
        """Like `read`, in pieces."""
        with system_errors():
            yield from self._objects.stream(sha256.lower(), max_bytes)

    def verify(
        self, session: str | None = None, *, checkpoint: bytes | None = None, key: str | None = None
    ) -> Verification:
        """Check the whole chain and its objects. Raise IntegrityError at any fault.

        With a checkpoint, prove that the ledger extends it. `key` is who must have signed that.
        """
        from ambervault.evidence.verify import verify

        with self.lock() as locked:
            locked.store.require_intact()
            head = locked.store.end
            only = locked.session(session).id if session else None
        with system_errors():
            found = verify(self._objects, head, only)
            if checkpoint is None:
                return found
            from ambervault.custody.checkpoints import Checkpoint, require_extension

            held = Checkpoint.parse(checkpoint, key)
            require_extension(locked.store.ledger, self.id, held)
            return replace(found, witnessed=held.size, key=held.key)

    # When things are broken

    def seal(self) -> Sealed:
        """Keep a damaged ledger as evidence, and start a new one that names it."""
        return self._access.seal()

    def rescue(self, path: StrPath, *, by: str, to: str, expect: str | None) -> Rescued:
        """Replace the file that is `expect` by the object `to`, past policy and leases.

        It is for a person at a terminal. If the index cannot be used, the ledger is replayed.
        """
        from ambervault.workspace.rescue import rescue_file

        return rescue_file(self._access, path, by, to, expect)
