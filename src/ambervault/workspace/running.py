"""Running a command as a step, under the gate and in a sandbox if they are wanted."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ambervault.capture.advance import catch_up_with_gates
from ambervault.capture.gates import has_gates
from ambervault.core.changes import RecordedChange
from ambervault.core.errors import AmberError
from ambervault.core.events import PolicyDecided
from ambervault.core.protection import Protection
from ambervault.gate import support
from ambervault.gate.launch import Gate
from ambervault.gate.zones import Zones
from ambervault.store.history import StepInfo
from ambervault.system import passes, process
from ambervault.system.process import Command
from ambervault.workspace.access import Access
from ambervault.workspace.locked import Label, LockedWorkspace


class Outcome(NamedTuple):
    changes: list[RecordedChange]
    refused: list[PolicyDecided]


class Runner:
    """For a process with one thread, such as `amber run`: it forks, and takes over signals."""

    def __init__(self, access: Access, *, gate: bool, confine: bool) -> None:
        self.no_gate = support.gate_obstacle() if gate else "--no-gate was given"
        """Why changes are seen by scanning alone, if they are."""
        self.protection = Protection(
            None if self.no_gate else os.urandom(6).hex(),
            support.best_sandbox() if confine else None,
        )
        self.has_databases = False
        """The workspace tracks one, whose clients must be told the session."""
        self._access = access
        self._gate: Gate | None = None
        self._confine: Callable[[], None] = lambda: None

    @property
    def tried_to_elevate(self) -> bool:
        return self._gate is not None and self._gate.tried_to_elevate

    def join(self, label: Label) -> str | None:
        """If a gate of this workspace is over this process, return its session for the command."""
        if not passes.is_gated():
            return None
        with self._access.lock() as locked:
            session = locked.own_session()
            if session is None or not has_gates(locked.store):
                return None
            locked.permit_step(session, label, approve=False)
            self.prepare(locked, session.id)
            return session.title

    def outcome(self, step: StepInfo, *, whole: bool) -> Outcome:
        """Return what was recorded from a step's start on: its own, or its whole session's.

        The run has ended, so this starts the mirror too.
        """
        with self._access.lock() as locked:
            store = locked.store
            locked.mirror_later()
            steps = store.history.steps(step.session, step.step)[: None if whole else 1]
            found = store.history.changes(steps, background=whole)
            places = store.index.journal.filed(step.session, "denial", step.start_seq)
            return Outcome(
                [recorded for recorded in found if recorded.change.is_shown],
                [event for event in store.events_at(places) if isinstance(event, PolicyDecided)],
            )

    def prepare(self, locked: LockedWorkspace, session: str) -> None:
        """Call this under the lock that opens the step, once the baseline has been taken."""
        store, settings = locked.store, locked.settings
        self.has_databases = bool(store.index.position.tracked)
        zones = Zones(
            store.root, settings.tiers, settings.user_home, map(settings.expand, settings.exempt)
        )
        if kind := self.protection.sandbox:
            from ambervault.system import sandbox

            writable = map(settings.expand, store.index.position.policy.writable)
            self._confine = partial(sandbox.enter, kind, zones.rights(writable))
        if self.protection.gate:
            self._gate = Gate(store.layout, self.protection.gate, session, zones)

    def run(
        self,
        words: Sequence[str],
        environment: Mapping[str, str],
        *,
        output_to_stderr: bool,
        on_start: Callable[[], None],
        on_failure: Callable[[OSError], int],
    ) -> int:
        """Return the status as a shell would. Call this under `process.signals_held`."""
        command = Command(words, environment, output_to_stderr, self._confine, on_failure)
        if self._gate is None:
            pid = command.start()
            on_start()
            return process.wait(pid, partial(process.poll_child, pid))
        self._access.close()  # a connection must not cross a fork
        try:
            self._gate.start(command, self._settle)
            on_start()
            return process.wait(self._gate.pid, self._gate.poll)
        except ConnectionError:
            with suppress(ProcessLookupError):
                if self._gate.pid:
                    os.kill(self._gate.pid, signal.SIGTERM)
            raise AmberError(
                "gate_died",
                "The gate's process died, so the command could write no more and was told to end.",
                "What it had saved is kept. `amber diff` shows the step.",
            ) from None

    def _settle(self) -> None:
        with self._access.lock() as locked:
            catch_up_with_gates(locked.store, locked.settings.limits)

    def close(self) -> None:
        if self._gate:
            self._gate.close()
