"""Starting a command under a gate, from the side of the process that waits for it."""

import _socket
import fcntl
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from stat import S_ISREG

from ambervault.gate.zones import Zones
from ambervault.store import spool
from ambervault.store.layout import Layout
from ambervault.system import channel, durable, libc, marks, seccomp
from ambervault.system.process import Command

_ELEVATED = 1 << 31
_GOODBYE = b"done"


class Gate:
    """Make one under the workspace's lock, so that no scan takes it for one that has died."""

    def __init__(self, layout: Layout, gate: str, session: str, zones: Zones) -> None:
        self._layout, self._session, self._zones = layout, session, zones
        self._folder = layout.gate(gate)
        durable.make_folder(self._folder)
        self._control = channel.listen(self._folder, spool.SOCKET)
        self._link: _socket.socket | None = None
        self._supervisor = self.pid = 0
        self.tried_to_elevate = False

    def start(self, command: Command, settle: Callable[[], None]) -> None:
        """Fork the supervisor, which starts the command. No SQLite connection may be open.

        `settle` records what is still unrecorded when the last process has gone.
        """
        self._link, theirs = _socket.socketpair()
        self._supervisor = os.fork()
        if self._supervisor == 0:
            try:
                self._link.close()
                _Life(self._control, theirs).live(
                    self._layout, self._folder, self._session, self._zones, command, settle
                )
            finally:
                os._exit(0)
        theirs.close()
        self._control.close()
        self.pid = int(channel.receive(self._link))

    def poll(self) -> int | None:
        """Return the command's wait status, if it has ended or stopped."""
        assert self._link
        has_died = os.waitid(os.P_PID, self._supervisor, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        try:
            self._link.recv(1, _socket.MSG_PEEK | _socket.MSG_DONTWAIT)
        except BlockingIOError:
            if not has_died:  # or else a child that it has just forked holds the link, for a moment
                return None
        status = int(channel.receive(self._link))
        self.tried_to_elevate = bool(status & _ELEVATED)
        return status & ~_ELEVATED

    def close(self) -> None:
        """Say that the step is recorded. With no process left, wait for the gate to go."""
        self._control.close()
        if self._link:
            with suppress(ConnectionError):
                channel.ask(self._link, _GOODBYE)
            self._link.close()


class _Life:
    """The supervisor's side."""

    def __init__(self, control: _socket.socket, link: _socket.socket) -> None:
        self._control = control
        self._link: _socket.socket | None = link
        self._parent = os.getppid()
        self._command = self._settler = 0
        self._is_recorded = False
        self._farewell: _socket.socket | None = None
        """The link, while its other end waits for the gate to go."""

    def live(
        self,
        layout: Layout,
        folder: bytes,
        session: str,
        zones: Zones,
        command: Command,
        settle: Callable[[], None],
    ) -> None:
        assert self._link
        libc.adopt_orphans()
        ours, theirs = _socket.socketpair()
        own = (ours, self._link, self._control)

        def enter() -> None:
            for end in own:  # held on to, they would hide this process's death from both sides
                end.close()
            channel.send_descriptor(theirs, seccomp.install())

        self._command = command.start(enter)
        theirs.close()
        channel.send(self._link, b"%d" % self._command)
        given = list(_given_files())
        _detach({end.fileno() for end in own})

        from ambervault.gate.supervisor import Supervisor, on_children

        self._supervisor = supervisor = Supervisor(layout, folder, session, zones, self._control)
        for path in given:
            supervisor.inherit(path)
        if (listener := channel.receive_descriptor(ours)) is not None:
            supervisor.listen(listener)
        on_children(supervisor, self._reaped)
        supervisor.on(self._link.fileno(), self._hear)
        while supervisor.has_processes or self._link or supervisor.is_paused:
            supervisor.turn()
        supervisor.disconnect()
        if not (self._is_recorded and supervisor.is_empty):
            self._settle(settle)
        with suppress(OSError):  # segments that could not be taken in stay, for the next scan
            os.unlink(b"%s/%s" % (folder, spool.SOCKET))
            os.rmdir(folder)
        if self._farewell:
            self._farewell.close()

    def _reaped(self, pid: int, status: int) -> None:
        if pid == self._settler:
            self._settler = 0
        elif pid == self._command and self._link:
            flag = _ELEVATED if self._supervisor.tried_to_elevate else 0
            with suppress(ConnectionError, ProcessLookupError):
                channel.send(self._link, b"%d" % (status | flag))
                os.kill(self._parent, signal.SIGCHLD)

    def _hear(self, _: int) -> None:
        assert self._link
        with suppress(ConnectionError):
            self._is_recorded = channel.receive(self._link) == _GOODBYE
        self._supervisor.on(self._link.fileno(), None)
        if self._supervisor.has_processes or not self._is_recorded:
            self._link.close()
        else:
            self._farewell = self._link
        self._link = None

    def _settle(self, settle: Callable[[], None]) -> None:
        """A scan needs the gate to answer, so it runs in a child."""
        self._settler = os.fork()
        if self._settler == 0:
            try:
                settle()
            finally:
                os._exit(0)
        while self._settler or self._supervisor.is_paused:
            self._supervisor.turn()


def _given_files() -> Iterator[bytes]:
    """Yield the files that the command inherits open for writing, of which no call tells."""
    for fd in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            writes = fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR)
            if writes and os.get_inheritable(fd) and S_ISREG(os.fstat(fd).st_mode):
                yield os.readlink(b"/proc/self/fd/%d" % fd)


def _detach(kept: set[int]) -> None:
    """Let go of the terminal, the caller's pipes and locks, and the folder."""
    os.setsid()
    os.chdir("/")
    marks.shed()
    null = os.open(os.devnull, os.O_RDWR)
    for fd in set(map(int, os.listdir("/proc/self/fd"))) - kept - {null}:
        os.dup2(null, fd)  # not closed, since objects of the parent's still have these numbers
    sys.setrecursionlimit(10_000)  # a path can be 2,048 folders deep
    gc.freeze()
    gc.enable()
