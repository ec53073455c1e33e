"""The few system calls that the standard library does not wrap."""

import ctypes
import errno
import os
import struct
import sys

LINUX = sys.platform == "linux"

_libc = ctypes.CDLL(None, use_errno=True)

_RENAME, _NOREPLACE = ("renameat2", 1) if LINUX else ("renameatx_np", 4)
_EXCHANGE = 2
_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_STATX_BTIME = 0x800
_STATX_SIZE = 0x100
_STATX_BTIME_OFFSET = 0x50
_SUBREAPER, _NO_NEW_PRIVILEGES = 36, 38
_PAGE = 4096

UNSUPPORTED = frozenset({errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP})
EXHAUSTED = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO})


def call(name: str, *arguments: object) -> int:
    function = getattr(_libc, name, None)
    if function is None:
        raise OSError(errno.ENOSYS, f"The C library has no {name}")
    result: int = function(*arguments)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def _wide(arguments: tuple[int | bytes, ...]) -> list[object]:
    """ctypes passes an int as 32 bits, and these functions take whole registers."""
    return [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]


def syscall(*arguments: int | bytes) -> int:
    return call("syscall", *_wide(arguments))


def forgo_privileges() -> None:
    """Stop set-user-id programs from gaining any, as filters and Landlock require."""
    call("prctl", *_wide((_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))


def adopt_orphans() -> None:
    call("prctl", *_wide((_SUBREAPER, 1, 0, 0, 0)))


def rename_exchange(from_folder: int, source: bytes, to_folder: int, target: bytes) -> None:
    call(_RENAME, from_folder, source, to_folder, target, _EXCHANGE)


def rename_noreplace(from_folder: int, source: bytes, to_folder: int, target: bytes) -> None:
    call(_RENAME, from_folder, source, to_folder, target, _NOREPLACE)


def syncfs(fd: int) -> None:
    call("syncfs", fd)


def birth_time(path: bytes) -> int:
    """Return nanoseconds since the epoch, or 0 where the file system does not say."""
    if not LINUX:
        return int(getattr(os.lstat(path), "st_birthtime", 0) * 1e9)
    buffer = ctypes.create_string_buffer(_STATX_SIZE)
    try:
        call("statx", _AT_FDCWD, path, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, buffer)
    except OSError as error:
        if error.errno in UNSUPPORTED or error.errno == errno.EPERM:  # EPERM: an old seccomp filter
            return 0
        raise
    (mask,) = struct.unpack_from("=I", buffer)
    seconds, nanoseconds = struct.unpack_from("=qI", buffer, _STATX_BTIME_OFFSET)
    return int(seconds * 10**9 + nanoseconds) if mask & _STATX_BTIME else 0


class Memory:
    """Reads other processes' memory, which their ancestor may do."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(_PAGE)
        self._local = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), _PAGE)
        self._remote = (ctypes.c_size_t * 2)()
        self._one, self._none = ctypes.c_ulong(1), ctypes.c_ulong(0)

    def read(self, pid: int, address: int, count: int) -> bytes:
        self._remote[:] = [address, count]
        call("process_vm_readv", pid, self._local, self._one, self._remote, self._one, self._none)
        return self._buffer.raw[:count]

    def string(self, pid: int, address: int) -> bytes:
        """Read a path. It is read by the page, since the next one may not be mapped."""
        count = _PAGE - address % _PAGE
        text, end, _ = self.read(pid, address, count).partition(b"\0")
        return text if end else text + self.read(pid, address + count, _PAGE).partition(b"\0")[0]

    def is_readable(self, pid: int) -> bool:
        try:
            self.read(pid, 0, 1)
        except OSError as error:
            return error.errno == errno.EFAULT
        return True
