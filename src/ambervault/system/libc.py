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

UNSUPPORTED = frozenset({errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP})


def _call(name: str, *arguments: object) -> None:
    function = getattr(_libc, name, None)
    if function is None:
        raise OSError(errno.ENOSYS, f"The C library has no {name}")
    if function(*arguments) < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))


def rename_exchange(from_folder: int, source: bytes, to_folder: int, target: bytes) -> None:
    _call(_RENAME, from_folder, source, to_folder, target, _EXCHANGE)


def rename_noreplace(from_folder: int, source: bytes, to_folder: int, target: bytes) -> None:
    _call(_RENAME, from_folder, source, to_folder, target, _NOREPLACE)


def syncfs(fd: int) -> None:
    _call("syncfs", fd)


def birth_time(path: bytes) -> int:
    """Return nanoseconds since the epoch, or 0 where the file system does not say."""
    if not LINUX:
        return int(getattr(os.lstat(path), "st_birthtime", 0) * 1e9)
    buffer = ctypes.create_string_buffer(_STATX_SIZE)
    try:
        _call("statx", _AT_FDCWD, path, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, buffer)
    except OSError as error:
        if error.errno in UNSUPPORTED or error.errno == errno.EPERM:  # EPERM: an old seccomp filter
            return 0
        raise
    (mask,) = struct.unpack_from("=I", buffer)
    seconds, nanoseconds = struct.unpack_from("=qI", buffer, _STATX_BTIME_OFFSET)
    return int(seconds * 10**9 + nanoseconds) if mask & _STATX_BTIME else 0
