"""Reading and copying through file descriptors."""

import errno
import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from stat import S_ISREG

from ambervault.system import libc
from ambervault.system.durable import write_all

CHUNK = 1 << 20
READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
"""Opens neither follow a link nor wait on a pipe that has taken a file's place."""
CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL
FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

GONE = frozenset({errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO})
"""What was at a path has been removed, or replaced by something of another type."""
DENIED = frozenset({errno.EACCES, errno.EPERM, errno.ENAMETOOLONG, errno.ENOTCONN})
"""Something is at a path and is out of reach, as it would be on another try."""

_FICLONE = 0x40049409


class opened:
    """A file descriptor that is closed at the end of a `with` block."""

    __slots__ = ("_fd",)

    def __init__(self, path: bytes, flags: int, mode: int = 0o600, *, at: int | None = None):
        self._fd = os.open(path, flags, mode, dir_fd=at)

    def __enter__(self) -> int:
        return self._fd

    def __exit__(self, *_: object) -> None:
        os.close(self._fd)


def private(path: bytes | str, flags: int) -> int:
    """An opener for `open`, whose new files only their owner can read."""
    return os.open(path, flags, 0o600)


def lstat(path: bytes, *, at: int | None = None) -> os.stat_result | None:
    """Return None only when nothing is there. Unlike `os.path.lexists`, it hides no error."""
    try:
        return os.lstat(path, dir_fd=at)
    except (FileNotFoundError, NotADirectoryError):
        return None


def chunks(fd: int, start: int = 0) -> Iterator[bytes]:
    while chunk := os.pread(fd, CHUNK, start):
        yield chunk
        start += len(chunk)


def digest(fd: int, start: int = 0, prefix: bytes = b"") -> str:
    hasher = hashlib.sha256(prefix)
    for chunk in chunks(fd, start):
        hasher.update(chunk)
    return hasher.hexdigest()


def clone(source: int, target: int) -> bool:
    """Share the source's blocks with an empty target, if the file system can."""
    if not libc.LINUX:
        return False
    try:
        fcntl.ioctl(target, _FICLONE, source)
    except OSError:
        return False  # the copy that follows reports any real fault
    return True


def link(source: int, path: bytes) -> bool:
    """Give an open file another name, if the file system can."""
    try:
        os.link(b"/proc/self/fd/%d" % source, path, src_dir_fd=source, follow_symlinks=True)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EXDEV, errno.EOPNOTSUPP):
            raise
        return False
    return True


def copy(source: int, target: int, meanwhile: Callable[[], None] = lambda: None) -> None:
    if not clone(source, target):
        for chunk in chunks(source):
            write_all(target, chunk)
            meanwhile()


def free_bytes(path: bytes) -> int:
    usage = os.statvfs(path)
    return usage.f_bavail * usage.f_frsize


def read_small(path: bytes, limit: int = CHUNK, *, at: int | None = None) -> bytes:
    """Return the start of a regular file, or nothing if no such file can be read there."""
    try:
        with opened(path, READ, at=at) as fd:
            status = os.fstat(fd)
            return os.read(fd, min(limit, status.st_size)) if S_ISREG(status.st_mode) else b""
    except OSError as error:
        if error.errno in GONE or error.errno in DENIED:
            return b""
        raise
