"""What a held system call is about to do, and to which paths."""

import errno
import os
import sys
from stat import S_ISDIR, S_ISLNK, S_ISREG
from typing import Literal, NamedTuple

from ambervault.system import files, libc
from ambervault.system.seccomp import FOREIGN, HeldCall

Act = Literal["open", "create", "remove", "rename", "link", "truncate", "chmod", "stamp", "execute"]

_AT_FDCWD, _AT_NOFOLLOW, _AT_REMOVEDIR, _AT_FOLLOW = -100, 0x100, 0x200, 0x400
NOREPLACE, EXCHANGE = 1, 2
_O_PATH, _O_TMPFILE = 0o10000000, 0o20000000
_WRITING = os.O_WRONLY | os.O_RDWR
_OMIT = (1 << 30) - 2
_MAX_LINKS = 40
_OWN_PATHS = {
    b"/proc/self": b"",
    b"/proc/thread-self": b"",
    b"/dev/fd": b"/fd",
    b"/dev/stdout": b"/fd/1",
    b"/dev/stderr": b"/fd/2",
}


class _Shape(NamedTuple):
    """Which arguments hold what. A path is a folder's descriptor, a string, or both."""

    act: Act
    target: tuple[int | None, int | None]
    source: tuple[int | None, int] | None = None
    flags: int | None = None
    implied: int = 0


_SHAPES = {
    "open": _Shape("open", (None, 0), flags=1),
    "creat": _Shape("open", (None, 0), implied=os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    "openat": _Shape("open", (0, 1), flags=2),
    "openat2": _Shape("open", (0, 1)),
    "rename": _Shape("rename", (None, 1), (None, 0)),
    "renameat": _Shape("rename", (2, 3), (0, 1)),
    "renameat2": _Shape("rename", (2, 3), (0, 1), flags=4),
    "unlink": _Shape("remove", (None, 0)),
    "unlinkat": _Shape("remove", (0, 1), flags=2),
    "rmdir": _Shape("remove", (None, 0), implied=_AT_REMOVEDIR),
    "mkdir": _Shape("create", (None, 0)),
    "mkdirat": _Shape("create", (0, 1)),
    "link": _Shape("link", (None, 1), (None, 0)),
    "linkat": _Shape("link", (2, 3), (0, 1), flags=4),
    "symlink": _Shape("create", (None, 1)),
    "symlinkat": _Shape("create", (1, 2)),
    "mknod": _Shape("create", (None, 0)),
    "mknodat": _Shape("create", (0, 1)),
    "truncate": _Shape("truncate", (None, 0)),
    "ftruncate": _Shape("truncate", (0, None)),
    "fallocate": _Shape("truncate", (0, None)),
    "chmod": _Shape("chmod", (None, 0)),
    "fchmod": _Shape("chmod", (0, None)),
    "fchmodat": _Shape("chmod", (0, 1)),
    "fchmodat2": _Shape("chmod", (0, 1), flags=3),
    "setxattr": _Shape("chmod", (None, 0)),  # an access list sets the mode too
    "lsetxattr": _Shape("chmod", (None, 0), implied=_AT_NOFOLLOW),
    "fsetxattr": _Shape("chmod", (0, None)),
    "utimensat": _Shape("stamp", (0, 1), flags=3),
    "execve": _Shape("execute", (None, 0)),
}


class Entry(NamedTuple):
    """A real path as this process sees it, and what is there."""

    path: bytes
    status: os.stat_result | None
    device: int = 0


class Request(NamedTuple):
    act: Act | Literal["pass"]
    target: Entry
    source: Entry | None = None
    flags: int = 0


class UnreadableError(Exception):
    """The caller cannot be looked into: it is not dumpable, or is of another architecture."""


class Decoder:
    """`anchor` is a folder to recognise even where a caller has it mounted at another path."""

    def __init__(self, anchor: bytes, pass_path: bytes) -> None:
        self._anchor = anchor
        self._pass_path = pass_path
        self._memory = libc.Memory()
        self._own_fds = os.open("/proc/self/fd", os.O_RDONLY)
        self._verified: dict[bytes, tuple[int, int]] = {}

    def decode(self, call: HeldCall) -> Request | None:
        """Return None for a call that can change no file."""
        if call.name == FOREIGN:
            raise UnreadableError
        try:
            return self._decode(call, _SHAPES[call.name])
        except OSError as error:
            hidden = isinstance(error, PermissionError) and not self._can_see(call.thread)
            if hidden or error.errno == errno.ENAMETOOLONG:
                raise UnreadableError from None
            if error.errno in libc.EXHAUSTED:
                raise
            return None  # the call will fail in the same way

    def _can_see(self, thread: int) -> bool:
        return os.access(f"/proc/{thread}/cwd", os.F_OK) and self._memory.is_readable(thread)

    def _decode(self, call: HeldCall, shape: _Shape) -> Request | None:
        act, (_, thread, name, arguments) = shape.act, call
        flags = shape.implied if shape.flags is None else arguments[shape.flags] & 0xFFFFFFFF
        if name == "openat2":
            flags = self._number(thread, arguments[2])
        follow = act in ("truncate", "chmod", "stamp") and not flags & _AT_NOFOLLOW
        if act == "open":
            if flags & (_O_PATH | _O_TMPFILE) or not flags & (_WRITING | os.O_CREAT | os.O_TRUNC):
                return None
            follow = not flags & (os.O_NOFOLLOW | os.O_EXCL)
        elif act == "stamp" and not (
            arguments[2] and self._number(thread, arguments[2] + 8) == _OMIT
        ):
            return None  # only a change of mtime alone is reported as a write
        folder, text = shape.target
        given = (
            b""
            if text is None or not arguments[text]
            else self._memory.string(thread, arguments[text])
        )
        if given == b"/dev/null":
            return None
        if act == "execute" or given == self._pass_path:
            return Request(
                act if act == "execute" else "pass", Entry(given, None), None, arguments[1]
            )
        target = self._locate(thread, _descriptor(arguments, folder), given, follow)
        source = None
        if shape.source:
            folder, text = shape.source
            given = self._memory.string(thread, arguments[text])
            follow = act == "link" and bool(flags & _AT_FOLLOW)
            source = self._locate(thread, _descriptor(arguments, folder), given, follow)
        return Request(act, target, source, flags) if target else None

    def _number(self, thread: int, address: int) -> int:
        return int.from_bytes(self._memory.read(thread, address, 8), sys.byteorder)

    def _locate(self, thread: int, at: int, given: bytes, follow: bool) -> Entry | None:
        process = b"/proc/%d" % thread
        base = process + (b"/cwd" if at == _AT_FDCWD else b"/fd/%d" % at)
        if not given:
            given, follow = os.readlink(base), False
            if not given.startswith(b"/"):  # a pipe or a socket
                return None
        for _ in range(_MAX_LINKS):
            full = _absolute(process, given) if given[:1] == b"/" else b"%s/%s" % (base, given)
            folder, _, name = full.rstrip(b"/").rpartition(b"/")
            if name in (b".", b".."):
                folder, name = full, b"."
            fd = os.open(folder, _O_PATH | os.O_DIRECTORY)
            try:
                seen = os.readlink(b"%d" % fd, dir_fd=self._own_fds)
                status = files.lstat(name, at=fd)
                if not (follow and status and S_ISLNK(status.st_mode)):
                    return self._entry(fd, seen, name, status)
                given = os.path.join(seen, os.readlink(name, dir_fd=fd))
            finally:
                os.close(fd)
        return None

    def _entry(
        self, fd: int, folder: bytes, name: bytes, status: os.stat_result | None
    ) -> Entry | None:
        """A caller in another mount namespace may know a folder by another path."""
        found = os.fstat(fd)
        if self._verified.get(folder) != (found.st_dev, found.st_ino):
            ours = files.lstat(folder)
            if ours and os.path.samestat(ours, found):
                self._verified[folder] = found.st_dev, found.st_ino
            elif not (folder := self._below_anchor(fd, folder)):
                return None
        path = folder if name == b"." else b"%s/%s" % (folder.rstrip(b"/"), name)
        return Entry(path, status, found.st_dev)

    def _below_anchor(self, fd: int, folder: bytes) -> bytes:
        anchor, names = os.stat(self._anchor), folder.split(b"/")
        for depth in range(len(names)):
            if os.path.samestat(anchor, os.stat(b"." + b"/.." * depth, dir_fd=fd)):
                return b"/".join([self._anchor, *names[len(names) - depth :]])
        return b""


def _descriptor(arguments: tuple[int, ...], index: int | None) -> int:
    """A register's upper half is not part of an int."""
    return _AT_FDCWD if index is None else ((arguments[index] & 0xFFFFFFFF) ^ 2**31) - 2**31


def _absolute(process: bytes, path: bytes) -> bytes:
    if path.startswith((b"/proc/", b"/dev/")):
        for own, theirs in _OWN_PATHS.items():
            if (path + b"/").startswith(own + b"/"):
                return process + theirs + path[len(own) :]
    return b"%s/root%s" % (process, path)


def changes_nothing(request: Request) -> bool:
    """Foresee the common failures. A claim that is never made good could take another's write."""
    act, (path, status, device), source, flags = request
    if act == "open":
        if status is None:
            return not flags & os.O_CREAT
        exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        return bool(exclusive or not S_ISREG(status.st_mode) or not flags & (_WRITING | os.O_TRUNC))
    if act in ("create", "link"):
        return status is not None or (source is not None and source.device != device)
    if act == "rename":
        return source is None or source.device != device or _cannot_rename(source, request)
    if status is None:
        return True
    if act == "remove":
        is_folder = S_ISDIR(status.st_mode)
        return is_folder != bool(flags & _AT_REMOVEDIR) or (is_folder and _is_occupied(path))
    return act == "truncate" and not S_ISREG(status.st_mode)


def _cannot_rename(source: Entry, request: Request) -> bool:
    path, status, _ = request.target
    if source.status is None or (path + b"/").startswith(source.path + b"/"):
        return True
    if status is None or request.flags & EXCHANGE:
        return status is None and bool(request.flags & EXCHANGE)
    return (
        bool(request.flags & NOREPLACE)
        or os.path.samestat(status, source.status)
        or S_ISDIR(status.st_mode) != S_ISDIR(source.status.st_mode)
        or (S_ISDIR(status.st_mode) and _is_occupied(path))
    )


def _is_occupied(folder: bytes) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False
