"""A seccomp filter that holds write-like system calls, and the listener that answers them."""

import ctypes
import errno
import fcntl
import os
import struct
from contextlib import suppress
from typing import NamedTuple

from ambervault.system import libc, procfs

_X86_64, _ARM64 = 0xC000003E, 0xC00000B7
_COLUMN = {"x86_64": 0, "aarch64": 1}.get(os.uname().machine)
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "open": (2, None),
    "creat": (85, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "rmdir": (84, None),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "truncate": (76, 45),
    "ftruncate": (77, 46),
    "fallocate": (285, 47),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "utimensat": (280, 88),
    "execve": (59, 221),
}
_NAMES = {n: name for name, row in _NUMBERS.items() if (n := row[_COLUMN or 0]) is not None}
_FLAGS_ARGUMENT = {"open": 1, "openat": 2}
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_IO_URING_SETUP = 425
_STARTS_32_BIT = (5, 45, 174)
"""open, brk and rt_sigaction on i386 and arm: enough to notice a program that cannot be read."""

_LOAD, _IF_EQUAL, _IF_ANY, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _HOLD, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _SAME_CORE = 1
_NOTICE = struct.Struct("=QI4xiI8x6q")
_REPLY = struct.Struct("=QqiI")
_EMPTY = bytes(_NOTICE.size)

FOREIGN = "foreign"


class HeldCall(NamedTuple):
    id: int
    thread: int
    name: str
    """FOREIGN for a program of another architecture."""
    arguments: tuple[int, ...]


def _program(architecture: int) -> bytes:
    def op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
        return struct.pack("HBBI", code, if_true, if_false, value)

    def on(number: int, *steps: bytes) -> list[bytes]:
        return [op(_IF_EQUAL, number, 0, len(steps)), *steps]

    hold, allow = op(_RETURN, _HOLD), op(_RETURN, _ALLOW)
    foreign = [op(_LOAD, 0), *(step for n in _STARTS_32_BIT for step in on(n, hold)), allow]
    steps = [op(_LOAD, 4), op(_IF_EQUAL, architecture, len(foreign)), *foreign, op(_LOAD, 0)]
    for number, name in _NAMES.items():
        if name in _FLAGS_ARGUMENT:  # so that reads never stop
            flags = op(_LOAD, 16 + 8 * _FLAGS_ARGUMENT[name])
            steps += on(number, flags, op(_IF_ANY, _WRITE_FLAGS, 0, 1), hold, allow)
        else:
            steps += on(number, hold)
    # A ring's operations are not system calls. Its users fall back when there is none.
    return b"".join([*steps, *on(_IO_URING_SETUP, op(_RETURN, _FAIL | errno.ENOSYS)), allow])


def install() -> int:
    """Filter this thread and all its descendants. Return the listener's descriptor."""
    if _COLUMN is None or not libc.LINUX:
        raise OSError(errno.ENOSYS, "it needs Linux on x86-64 or arm64")
    program = _program((_X86_64, _ARM64)[_COLUMN])
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    libc.forgo_privileges()
    return libc.syscall((317, 277)[_COLUMN], _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, header)


class Listener:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        with suppress(OSError):  # before Linux 6.6
            fcntl.ioctl(fd, _SET_FLAGS, _SAME_CORE)

    def receive(self) -> HeldCall | None:
        """Call this when the descriptor is readable. None means that the caller was interrupted."""
        try:
            fields = _NOTICE.unpack(fcntl.ioctl(self.fd, _RECEIVE, _EMPTY))
        except (FileNotFoundError, InterruptedError):
            return None
        name = _NAMES[fields[2]] if fields[3] in (_X86_64, _ARM64) else FOREIGN
        return HeldCall(fields[0], fields[1], name, fields[4:])

    def answer(self, call: HeldCall, error: int = 0) -> None:
        """Let a call go ahead, or have it fail with `error`."""
        reply = _REPLY.pack(call.id, 0, -error, 0 if error else _CONTINUE)
        try:
            fcntl.ioctl(self.fd, _SEND, reply)
        except FileNotFoundError:  # the caller has been killed
            return


def is_under_way(call: HeldCall) -> bool | None:
    """Say whether a thread is still in a call. A running thread does not tell."""
    fields = procfs.read(call.thread, "syscall").split()
    if fields == [b"running"]:
        return None
    return (
        len(fields) > 3
        and _NAMES.get(int(fields[0])) == call.name
        and all(int(fields[n + 1], 16) == call.arguments[n] % 2**64 for n in range(3))
    )
