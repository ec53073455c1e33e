"""The gate's process. It is the command's parent, and serves until the last descendant has gone."""

import _socket
import errno
import os
import select
import signal
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import msgspec

from ambervault.gate.images import Images
from ambervault.gate.rules import Rules
from ambervault.gate.writes import Writes
from ambervault.gate.zones import Zones
from ambervault.store import spool
from ambervault.store.layout import Layout
from ambervault.system import channel, passes
from ambervault.system.requests import Decoder, UnreadableError, changes_nothing
from ambervault.system.seccomp import HeldCall, Listener

_TICK = 0.002
_ELEVATING = (b"sudo", b"doas", b"su", b"pkexec")


class Supervisor:
    """One thread does everything, and waits for nothing that a held call could be holding."""

    def __init__(
        self, layout: Layout, folder: bytes, session: str, zones: Zones, control: _socket.socket
    ) -> None:
        self._zones = zones
        self._control = control
        self._rules = Rules(layout, session)
        self._writes = Writes(session, zones, self._rules, Images(folder, self._receive_waiting))
        self._trails = self._writes.trails
        self._decoder = Decoder(zones.root, passes.PATH)
        self._listener: Listener | None = None
        self._waiting: deque[HeldCall] = deque()
        self._deferred: list[HeldCall] = []
        self._own: set[int] = set()
        self._scanner: _socket.socket | None = None
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[int], None]] = {}
        self._next_look = 0.0
        self.tried_to_elevate = False
        self.on(control.fileno(), self._accept)

    @property
    def has_processes(self) -> bool:
        return self._listener is not None

    @property
    def is_empty(self) -> bool:
        return self._writes.is_empty

    @property
    def is_paused(self) -> bool:
        return self._scanner is not None

    def on(self, fd: int, handler: Callable[[int], None] | None) -> None:
        """Have a handler called with a descriptor's poll events, or stop that."""
        if handler:
            self._poll.register(fd, select.POLLIN)
            self._handlers[fd] = handler
        elif self._handlers.pop(fd, None):
            self._poll.unregister(fd)

    def listen(self, listener: int) -> None:
        self._listener = Listener(listener)
        self.on(listener, self._receive)

    def inherit(self, path: bytes) -> None:
        """Claim a file that the command is given open."""
        if self._zones.of(path) == "workspace":
            self._writes.inherit(path)

    def turn(self) -> None:
        """Wait for something to happen, and deal with it."""
        trails, now = self._trails, time.monotonic()
        events = trails.folders.inotify.fd
        # Events are read at each call and each tick. Between those, the kernel merges them.
        resting = now >= self._next_look and (self.is_paused or not trails.has_work)
        if resting and trails.current:
            self.on(events, self._wake)
        ready = self._poll.poll(None if resting else _TICK * 1000)
        for fd, mask in ready:
            if handler := self._handlers.get(fd):
                handler(mask)
        self.on(events, None)
        while self._waiting:
            self._attend(self._waiting.popleft())
        if trails.has_work and not self.is_paused and (not ready or now >= self._next_look):
            trails.look(idle=not ready)
            self._next_look = time.monotonic() + (_TICK if ready else 0)

    def _wake(self, _: int) -> None:
        self._trails.drain()
        self._next_look = time.monotonic() + _TICK

    # Held calls

    def _receive(self, mask: int) -> None:
        assert self._listener
        if mask & select.POLLIN:
            if call := self._listener.receive():
                self._waiting.append(call)
        else:
            self.on(self._listener.fd, None)
            self._listener = None

    def _receive_waiting(self) -> None:
        """Until a call is received, any signal makes it fail with EINTR."""
        while self._listener and (self._listener.fd, select.POLLIN) in self._poll.poll(0):
            self._receive(select.POLLIN)

    def _waiting_threads(self) -> list[int]:
        self._receive_waiting()
        return [call.thread for call in self._waiting]

    def _attend(self, call: HeldCall) -> None:
        try:
            error = self._decide(call)
        except UnreadableError:
            self._writes.is_blind, error = True, 0
        except Exception as failure:  # what cannot be looked at cannot be saved
            error = getattr(failure, "errno", None) or errno.EIO
        if error is None:
            self._deferred.append(call)
        elif self._listener:
            self._listener.answer(call, error)

    def _decide(self, call: HeldCall) -> int | None:
        """Return the call's error, 0 to let it go ahead, or None to keep it until the scan ends."""
        self._trails.drain()
        self._trails.moved_on(call.thread)
        request = self._decoder.decode(call)
        if request is None:
            return 0
        if request.act == "pass":
            if request.flags != passes.ASK:
                (self._own.add if request.flags == passes.ENTER else self._own.discard)(call.thread)
            return passes.ACKNOWLEDGED
        if request.act == "execute":
            self.tried_to_elevate |= os.path.basename(request.target.path) in _ELEVATING
            return 0
        if call.thread in self._own or changes_nothing(request):
            return 0
        self._rules.refresh()
        if self.is_paused:
            zones = {self._zones.of(end.path) for end in (request.target, request.source) if end}
            return 0 if zones <= {"device", "exempt"} and not self._rules.is_frozen else None
        return self._writes.admit(request, call)

    # Scans

    def _accept(self, _: int) -> None:
        """The workspace's lock lets in one scanner at a time."""
        self._resume()
        self._scanner = channel.accept(self._control)
        self.on(self._scanner.fileno(), self._serve_scanner)

    def _serve_scanner(self, _: int) -> None:
        assert self._scanner
        try:
            message = channel.receive(self._scanner)
            if message.startswith(spool.PAUSE):
                seq, in_call = map(int, message[1:].split())
                self._writes.origins.scanned(seq, bool(in_call))
                if self.has_processes:
                    self._rules.reconnect()
                self._own = {thread for thread in self._own if os.path.exists(f"/proc/{thread}")}
                answer = self._hand_over()
            else:
                self._trails.drain()
                answer = msgspec.msgpack.encode(list(self._trails.disturbed))
            channel.send(self._scanner, answer)
        except ConnectionError:
            self._resume()

    def _hand_over(self) -> bytes:
        try:
            return self._writes.hand_over(self.has_processes, self._waiting_threads)
        except OSError:  # the disk is full. What was secured is still there, and is in doubt.
            self._writes.is_blind = True
            return spool.FAILED

    def _resume(self) -> None:
        if self._scanner:
            self.on(self._scanner.fileno(), None)
            self._scanner.close()
            self._scanner = None
            self._trails.resume()
            self._waiting += self._deferred
            self._deferred = []

    def disconnect(self) -> None:
        """Close the index. Only a held call needs it, and no more will come."""
        self._rules.close()


def on_children(supervisor: Supervisor, handler: Callable[[int, int], None]) -> None:
    """Reap every child, orphans included, and tell `handler` its id and wait status."""
    source, sink = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def reap(_: int) -> None:
        with suppress(BlockingIOError):
            os.read(source, 4096)
        with suppress(ChildProcessError):
            while (changed := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                handler(*changed)

    supervisor.on(source, reap)
    signal.set_wakeup_fd(sink, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
