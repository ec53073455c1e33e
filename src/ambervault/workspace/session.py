"""The handle through which an agent works. It can propose and apply, but never approve or undo."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from ambervault.capture.reader import Progress
from ambervault.core.recovery_events import Compensation
from ambervault.core.undo_request import UndoRequest
from ambervault.store.history import SessionInfo
from ambervault.store.patches import Patch
from ambervault.workspace.locked import Label, Lock
from ambervault.workspace.settings import StrPath
from ambervault.workspace.step import Step

if TYPE_CHECKING:
    from ambervault.govern.proposals import Proposer
    from ambervault.recovery.report import RecoveryPlan

AnyPath = TypeVar("AnyPath", bound=StrPath)

CHECK_SECONDS = 600


class Session:
    """One run of one agent. Paths are absolute, or relative to the workspace's root."""

    def __init__(self, lock: Lock, info: SessionInfo) -> None:
        self.id = info.id
        self.name = info.name
        self._lock = lock

    @contextmanager
    def step(self, label: Label, *, progress: Progress | None = None) -> Iterator[Step]:
        """Record all that changes in the workspace during a `with` block as one step."""
        with self._lock() as locked:
            mandate = locked.permit_step(
                locked.store.history.session(self.id), label, approve=False
            )
            step = Step(self._lock, locked, self.id, mandate, progress)
        with step:
            yield step

    def propose(
        self, path: StrPath, content: bytes, *, base: str | None = None, intent: str = ""
    ) -> Patch:
        """Propose a file's whole content. `base` is the SHA-256 that the file must have now."""
        bases = {} if base is None else {path: base}
        return self.propose_files({path: content}, bases=bases, intent=intent)

    def propose_files(
        self,
        contents: Mapping[AnyPath, bytes | None],
        *,
        bases: Mapping[AnyPath, str] | None = None,
        intent: str = "",
    ) -> Patch:
        """Propose the whole contents of several files. None deletes one."""
        named = {os.fsencode(path): content for path, content in contents.items()}
        digests = {os.fsencode(path): digest for path, digest in (bases or {}).items()}
        return self._propose(intent, lambda proposer: proposer.contents(named, digests))

    def propose_diff(self, diff: bytes | str, *, intent: str = "") -> Patch:
        """Propose a unified diff of any number of files."""
        text = diff.encode("utf-8", "surrogateescape") if isinstance(diff, str) else diff
        return self._propose(intent, lambda proposer: proposer.diff(text))

    def _propose(self, intent: str, propose: Callable[[Proposer], str]) -> Patch:
        from ambervault.govern.proposals import Proposer

        with self._lock() as locked, locked.request("propose", self.id):
            store, session = locked.store, locked.store.history.session(self.id)
            locked.require_at_work(session)
            proposer = Proposer(
                store, session, locked.scrubber.scrub(intent), locked.settings.umask
            )
            return store.index.patches.require(propose(proposer))

    def apply(
        self, patch: Patch | str, *, check: Label | None = None, timeout: float = CHECK_SECONDS
    ) -> Patch:
        """Apply a patch, whole or not at all.

        `check` is a shell script or a command's words, and is run in the root afterwards. Unless
        it passes within `timeout` seconds, the patch is rolled back and CheckFailedError raised.
        """
        from ambervault.govern import patches

        name = patch if isinstance(patch, str) else patch.patch
        with self._lock() as locked:
            store, session = locked.store, locked.store.history.session(self.id)
            found = store.index.patches.require(name, self.id)
            # The check is permitted first, so that no patch is applied that cannot be checked.
            mandate = None if check is None else locked.permit_step(session, check, approve=False)
            with locked.request("apply", self.id, name):
                locked.require_at_work(session)
                command = mandate.verdict.subject[:1000] if mandate else None
                patches.apply(store, session, found, locked.settings.umask, command)
            if check is None or mandate is None:
                return store.index.patches.require(name)
            step = Step(self._lock, locked, self.id, mandate, patch=name)
            root = store.root
        from ambervault.workspace.checks import run_check

        return run_check(step, name, check, root, timeout)

    def record_effect(
        self, description: str, compensation: Compensation | None = None, body: bytes = b""
    ) -> str:
        """Record an act elsewhere, and return its id. With no compensation it is irreversible."""
        from ambervault.recovery.recording import record_effect

        with self._lock() as locked, locked.request("record an effect", self.id):
            return record_effect(
                locked.store, self.id, locked.scrubber, description, compensation, body
            )

    def propose_recovery(self, *, reason: str, step: int | None = None) -> RecoveryPlan:
        """Propose that this session be taken back, or one step of it. A person decides."""
        from ambervault.workspace.recovery import propose

        with self._lock() as locked:
            return propose(locked, UndoRequest(session=self.id, step=step), reason, None)
