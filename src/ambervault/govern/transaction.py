"""The one write path: a plan is applied whole, or not at all."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from ambervault.capture import native
from ambervault.core import paths
from ambervault.core.changes import Change, StepId, plan_digest
from ambervault.core.errors import AmberError, IntegrityError, RefusedError, stale
from ambervault.core.events import AnyEvent, TransactionCommitted, TransactionPrepared, Write
from ambervault.core.leases import Holder, check_fence
from ambervault.core.results import RACED, PathResult
from ambervault.core.states import Absent, Database, Directory, File, Symlink, Unknown, same
from ambervault.govern import databases, decisions, quarantine
from ambervault.govern.decisions import Mandate
from ambervault.govern.live import Sight, look
from ambervault.govern.recovery import roll_back
from ambervault.govern.writer import OPEN_FOR_WRITING, Writer
from ambervault.store import identity
from ambervault.store.ledger import now
from ambervault.store.objects import Batch
from ambervault.store.store import Store
from ambervault.system.handles import Handles

_LEASED = "it is checked out"
_CHANGED = "it has changed since the plan was made"


class PlanConflictError(RefusedError):
    """Some of a plan's writes cannot be made, so none was."""

    def __init__(self, conflicts: Sequence[PathResult]) -> None:
        first = conflicts[0]
        more = f", and {len(conflicts) - 1} more" if len(conflicts) > 1 else ""
        message = f"{first.path}: {first.reason.rstrip('.')}{more}."
        super().__init__("conflict", message, "Nothing was changed.")
        self.conflicts = conflicts

    def by_cause(self) -> AmberError:
        """Return the error for a caller who wanted the whole plan or nothing."""
        if any(conflict.result == "unrecoverable" for conflict in self.conflicts):
            return IntegrityError("object_damaged", self.message, self.hint)
        if any(conflict.reason.startswith(_LEASED) for conflict in self.conflicts):
            return RefusedError("lease_held", self.message, "Wait for it, or have it released.")
        if any(conflict.reason in (_CHANGED, RACED) for conflict in self.conflicts):
            return stale(self.message)
        return self


class Transaction:
    """A plan whose preconditions held a moment ago. Making one writes nothing in the workspace.

    `contents` holds, by digest, any new bytes that are not in the vault yet. Only a rescue has no
    `holder`, and passes other owners' leases.
    """

    def __init__(
        self,
        store: Store,
        changes: Sequence[Change],
        contents: Mapping[str, bytes],
        holder: Holder | None,
    ) -> None:
        self._store = store
        self._changes = list(changes)
        self._contents = contents
        self._holder = holder
        self._leases = store.index.leases.open()
        self._writing = {change.path: change for change in changes if not change.is_noop}
        self._through_sqlite: set[str] = set()
        self._writable: dict[str, bool] = {}
        store.require_intact()
        # 1. Rehash each target, and make sure that its bytes are in the vault.
        batch = Batch(store.objects, len(self._writing))
        with Handles(store.root) as handles:
            conflicts = [
                PathResult(change.path, "conflict", reason)
                for change in self._writing.values()
                if (
                    reason := self._obstacle(
                        change, look(store, handles, change.path, batch, change.before)
                    )
                )
                or (reason := self._denial(change, handles))
            ]
        store.publish(batch)
        # 2. Verify the bytes that are to be written.
        conflicts += self._damaged_sources()
        if conflicts:
            raise PlanConflictError(conflicts)

    def commit(
        self,
        step: StepId,
        label: str,
        mandate: Mandate,
        *,
        first: Sequence[AnyEvent] = (),
        patch: str | None = None,
        check: str | None = None,
    ) -> None:
        """Apply the plan as `step`. The events in `first` are appended with the intent."""
        decisions.enforce(self._store, step.session, mandate)
        store = self._store
        batch = Batch(store.objects, len(self._contents))
        for change in self._writing.values():
            if isinstance(change.after, File) and change.after.sha256 in self._contents:
                batch.add_bytes(self._contents[change.after.sha256])
        store.publish(batch)
        writes = list(self._writes())
        first = [*first, *self._under_leases()]
        decision = decisions.decide(store, step.session, mandate, behind=len(first))
        intent = TransactionPrepared(
            decision=decision.decision,
            patch=patch,
            check=check,
            session=step.session,
            step=step.step,
            label=label,
            digest=plan_digest(self._changes),
            writes=writes,
        )
        try:
            # 3. Record the decision, and the intent with every temporary path.
            store.append(*first, decision, intent)
            # 4. Write, checking each precondition again at the write. Read back, and sync.
            Writer(store, writes, _stop).run()
            if paths.ROOT in self._writing:
                identity.confirm_folder(store)
            # 5. Record the outcome. That is the commit.
            store.append(
                TransactionCommitted(
                    session=step.session,
                    step=step.step,
                    decision=decision.decision,
                    patch=patch,
                    changes=self._changes,
                )
            )
        except PlanConflictError as error:
            roll_back(store, "conflict", tuple(error.conflicts))
            raise
        except BaseException:
            # The ledger alone knows whether the outcome was written. If this fails as well,
            # whoever next takes the lock does the same.
            with suppress(OSError, AmberError):
                store.catch_up()
                roll_back(store, "error")
            raise

    def _under_leases(self) -> Iterator[AnyEvent]:
        """Check the fence at the last moment, and yield the events for what leases lose."""
        fence = self._holder.fence if self._holder else None
        for change in self._changes:
            lease = self._leases.get(change.path)
            if fence is not None and not isinstance(change.after, Directory):
                check_fence(fence, lease, now())
            if lease and not (change.is_noop and change.reverses):
                yield from quarantine.before_write(self._store, lease, change.before)

    def _obstacle(self, change: Change, sight: Sight) -> str | None:
        before, after = change.before, change.after
        lease, holder = self._leases.get(change.path), self._holder
        if lease and holder and lease.excludes(holder, now()):
            return f"it is {lease}"
        if isinstance(before, Unknown) or isinstance(after, Unknown):
            return "it is not captured"
        if not same(sight.state, before):
            return _CHANGED
        if isinstance(before, Database):
            sidecars = native.sidecars_of(self._store.absolute(change.path))
            if isinstance(after, Database) and (sidecars or sight.in_use is not False):
                self._through_sqlite.add(change.path)
                return None
            return databases.BUSY if sight.in_use else None
        if isinstance(after, Database) and self._has_strange_sidecar(change.path):
            return "another database's journal or WAL lies beside it"
        return OPEN_FOR_WRITING if sight.in_use else None

    def _has_strange_sidecar(self, path: str) -> bool:
        absolute = self._store.absolute(path)
        names = (path + name[len(absolute) :].decode() for name in native.sidecars_of(absolute))
        return any(
            name not in self._writing or not isinstance(self._writing[name].after, Absent)
            for name in names
        )

    def _denial(self, change: Change, handles: Handles) -> str | None:
        folder = paths.split(change.path)[0]
        only_mode = isinstance(change.before, Directory) and isinstance(change.after, Directory)
        planned = self._writing.get(folder)
        is_new = planned and not isinstance(planned.before, Directory)
        if only_mode or is_new or change.path in self._through_sqlite or change.path == paths.ROOT:
            return None
        if folder not in self._writable:
            try:
                fd = handles.place(change.path).folder
            except (FileNotFoundError, NotADirectoryError):
                return f"{folder} is not a folder"
            # A folder that is in the plan is opened up by the writer, if it is ours.
            ours = planned is not None and os.fstat(fd).st_uid == os.geteuid()
            self._writable[folder] = ours or os.access(".", os.W_OK, dir_fd=fd)
        return None if self._writable[folder] else "its folder is not writable"

    def _damaged_sources(self) -> Iterator[PathResult]:
        verified = set(self._contents)
        for change in self._writing.values():
            if isinstance(change.after, File) and change.after.sha256 not in verified:
                try:
                    self._store.objects.verify(change.after.sha256)
                except IntegrityError as error:
                    yield PathResult(change.path, "unrecoverable", error.message)
                else:
                    verified.add(change.after.sha256)

    def _writes(self) -> Iterator[Write]:
        token = os.urandom(6).hex()
        for number, (path, change) in enumerate(self._writing.items()):
            temp = None
            has_file = any(isinstance(s, File | Symlink) for s in (change.before, change.after))
            if has_file and path not in self._through_sqlite:
                temp = paths.join(self._lasting_folder(path), f".amber-{token}-{number}")
            yield Write(path, change.before, change.after, temp)

    def _lasting_folder(self, path: str) -> str:
        """Return the nearest folder above a path that is there both before and after."""
        for folder in paths.ancestors(path):
            change = self._writing.get(folder)
            if change is None or type(change.before) is type(change.after):
                return folder
        return paths.ROOT


def _stop(conflict: PathResult) -> NoReturn:
    raise PlanConflictError([conflict])
