"""Reaching a workspace's recorder, and starting it when none answers."""

import os
import time

import msgspec

from ambervault.core.errors import AmberError
from ambervault.recorder import wire
from ambervault.recorder.requests import CALL, Control, Inquire, Join, RecorderStatus, Stop
from ambervault.system.locks import Beacon
from ambervault.system.process import start_detached
from ambervault.workspace.calls import Answer, Call
from ambervault.workspace.workspace import Workspace

_START_SECONDS = 20
_RESTART_AFTER = 1.0
_ATTEMPTS = 3

_status = msgspec.json.Decoder(RecorderStatus).decode
_answer = msgspec.json.Decoder(Answer).decode


class RecorderClient:
    """`name` is the agent's, and owns the sessions that its calls start."""

    def __init__(self, workspace: Workspace, name: str = "python") -> None:
        self.socket_name = f"w-{workspace.id}"
        self._root = workspace.root
        self._settings = workspace.settings
        self._home, self._vault = map(os.fsdecode, workspace.settings.tiers)
        self._stamp = wire.stamp(self._vault)
        self._name = name

    def call(self, call: Call) -> Answer:
        """Report a prompt, or one side of a tool call. It is durable when this returns."""
        join = Join(self._name, call.session, list(self._settings.secrets))
        return _answer(self.send(CALL, join, msgspec.json.encode(call)))

    def send(self, kind: str, join: Join, body: bytes) -> bytes:
        route = wire.route_name(join.session.encode())
        for _ in range(_ATTEMPTS):
            answer = wire.ask(self._home, self.socket_name, self._stamp, kind, route, body)
            if answer is not None:
                return answer
            self.control(join)
        raise _unreachable()

    def ask(self, request: Control) -> RecorderStatus | None:
        """Return None if no recorder is running."""
        body = msgspec.json.encode(request)
        answer = wire.ask(self._home, self.socket_name, self._stamp, "", "", body)
        status = None if answer is None else _status(answer)
        if status and status.error:
            raise AmberError(*status.error)
        return status

    def control(self, request: Control) -> RecorderStatus:
        """Like `ask`, but start the recorder if need be."""
        deadline, started = time.monotonic() + _START_SECONDS, 0.0
        while (status := self.ask(request)) is None:
            if time.monotonic() > deadline:
                raise _unreachable()
            if time.monotonic() > started + _RESTART_AFTER and not self._is_alive():
                self._start()
                started = time.monotonic()
            time.sleep(0.005)
        return status

    def status(self) -> RecorderStatus | None:
        return self.ask(Inquire())

    def stop(self) -> bool:
        """Stop the recorder and wait for it. Say whether one was running."""
        running = self._is_alive()
        deadline = time.monotonic() + _START_SECONDS
        while self._is_alive():
            if time.monotonic() > deadline:
                raise _unreachable()
            self.ask(Stop())
            time.sleep(0.005)
        return running

    def _is_alive(self) -> bool:
        return Beacon.is_lit(os.fsencode(f"{wire.run_folder(self._home)}/{self.socket_name}.lock"))

    def _start(self) -> None:
        tiers = {"AMBER_HOME": self._home, "AMBER_VAULT": self._vault}
        start_detached(["-m", "ambervault.agents.daemon", self._root], tiers)


def _unreachable() -> AmberError:
    return AmberError("recorder_unreachable", "The recorder does not answer.", "Try again.")
