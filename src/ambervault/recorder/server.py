"""The recorder's socket and life: one for each workspace, on demand, and gone when idle."""

import fcntl
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress

import msgspec

from ambervault.core.errors import AmberError
from ambervault.recorder import wire
from ambervault.recorder.recorder import Recorder
from ambervault.recorder.requests import CALL, Control, Stop
from ambervault.system import durable, files
from ambervault.workspace.calls import Call

IDLE_SECONDS = 15 * 60
BUSY_SECONDS = 12 * 3600
"""How long an open call keeps it, with no word from anyone."""
MAX_REQUEST = 256 << 20

_LEASE_SECONDS = 0.5
_READ_SECONDS = 10

Translate = Callable[[Recorder, str, str, bytes], bytes | None]
"""Answers a client's payload on a route, or returns None if the route is not the payload's."""


class Server:
    def __init__(self, recorder: Recorder, stamp: str, translate: Translate) -> None:
        self._recorder = recorder
        self._stamp = stamp
        self._translate = translate
        self._stopping = False

    def serve(self, home: str, name: str) -> None:
        """Serve until stopped or idle. Return at once if the workspace has a recorder."""
        folder = wire.run_folder(home)
        durable.make_folder(os.fsencode(folder))
        with (
            files.opened(os.fsencode(folder), os.O_RDONLY) as at,
            files.opened(f"{name}.lock".encode(), os.O_RDWR | os.O_CREAT, at=at) as lock,
            closing(self._recorder),
            socket.socket(socket.AF_UNIX) as listener,
        ):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=at)
            listener.bind(wire.address(at, folder, name))
            os.chmod(name, 0o600, dir_fd=at)
            listener.listen(64)
            # A forked worker must not keep the socket alive, should this process be killed.
            os.register_at_fork(after_in_child=listener.close)
            try:
                self._loop(listener)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=at)

    def _loop(self, listener: socket.socket) -> None:
        recorder, heard = self._recorder, time.monotonic()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        while not self._stopping:
            patience = (
                heard + (BUSY_SECONDS if recorder.is_busy else IDLE_SECONDS) - time.monotonic()
            )
            if patience <= 0 and not recorder.must_stay:
                return
            wait = _LEASE_SECONDS if recorder.holds_leases else patience if patience > 0 else None
            ready = select.select([listener.fileno(), *recorder.clients], [], [], wait)[0]
            if listener.fileno() in ready:
                with (
                    suppress(OSError),
                    listener.accept()[0] as connection,
                ):  # its client may have gone
                    self._attend(connection)
                heard = time.monotonic()
            elif ready:
                recorder.client_ended(ready[0])
            elif recorder.holds_leases:
                try:
                    recorder.tend_leases()
                except AmberError:
                    return  # the record is damaged or gone, so there is nothing to hold them for

    def _attend(self, connection: socket.socket) -> None:
        connection.settimeout(_READ_SECONDS)
        chunks, size = [], 0
        while size <= MAX_REQUEST and (chunk := connection.recv(1 << 16)):
            chunks.append(chunk)
            size += len(chunk)
        fields = b"".join(chunks).split(b"\0", 3)
        if len(fields) == 4 and size <= MAX_REQUEST:
            stamp, kind, route = map(os.fsdecode, fields[:3])
            answer = self._answer(stamp, kind, route, fields[3])
            if answer is not None:
                connection.sendall(wire.ANSWERED + answer)

    def _answer(self, stamp: str, kind: str, route: str, body: bytes) -> bytes | None:
        if stamp != self._stamp:
            self._stopping = True  # the asker starts one of its own installation
            return None
        if not kind:
            request = msgspec.json.decode(body, type=Control)
            self._stopping = isinstance(request, Stop)
            return msgspec.json.encode(self._recorder.control(request))
        if not self._recorder.knows(route):
            return None
        if kind != CALL:
            return self._translate(self._recorder, kind, route, body)
        call = msgspec.json.decode(body, type=Call)
        return msgspec.json.encode(self._recorder.call(route, call, takes_notice=True))
