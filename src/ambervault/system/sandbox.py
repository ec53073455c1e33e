"""Kernel sandboxes in which only some paths are writable.

Both act on the calling process. bubblewrap would stand between the command and its signals.
"""

import os
import struct
from collections.abc import Mapping
from contextlib import suppress
from stat import S_ISDIR

from ambervault.core.protection import SandboxKind
from ambervault.system import files, libc

Rights = Mapping[bytes, bool]
"""Whether each real path is writable, with all below it. The longest match decides."""

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_CLONE, _READ_ONLY, _FROM_FD, _SLAVE = 1, 1, 4, 1 << 19

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_FILE_WRITES = 1 << 1 | 1 << 14
_ALL_WRITES = _FILE_WRITES | sum(1 << bit for bit in range(4, 14))
"""Landlock's rights to write, truncate, remove, make and move. The last came in Linux 6.2."""
_O_PATH = 0o10000000


def enter(kind: SandboxKind, rights: Rights) -> None:
    present = {path: right for path, right in sorted(rights.items()) if os.path.exists(path)}
    (_remount if kind == "namespace" else _restrict)(present)


def _remount(rights: Rights) -> None:
    folder = os.getcwd()
    _unshare()
    _set_attributes(_AT_FDCWD, b"/", propagation=_SLAVE)
    flags = _CLONE | _AT_RECURSIVE | os.O_CLOEXEC
    trees = {path: libc.syscall(_OPEN_TREE, _AT_FDCWD, path, flags) for path in rights}
    _set_attributes(_AT_FDCWD, b"/", _READ_ONLY)
    for path, tree in trees.items():
        if not rights[path]:
            _set_attributes(tree, b"", _READ_ONLY)
        libc.syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, path, _FROM_FD)
    os.chdir(folder)  # which was on the mount that is now covered
    _unshare()  # mounts that come from a more privileged namespace cannot be changed, even by root


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    libc.call("unshare", _NEW_USER | _NEW_MOUNTS)
    for name, line in (
        (b"setgroups", b"deny"),
        (b"uid_map", b"%d %d 1" % (user, user)),
        (b"gid_map", b"%d %d 1" % (group, group)),
    ):
        with files.opened(b"/proc/self/" + name, os.O_WRONLY) as fd:
            os.write(fd, line)


def _set_attributes(at: int, path: bytes, added: int = 0, propagation: int = 0) -> None:
    attributes = struct.pack("4Q", added, 0, propagation, 0)
    flags = _AT_RECURSIVE | _AT_EMPTY_PATH
    libc.syscall(_MOUNT_SETATTR, at, path, flags, attributes, len(attributes))


def _restrict(rights: Rights) -> None:
    ruleset = libc.syscall(_CREATE_RULESET, struct.pack("Q", _ALL_WRITES), 8, 0)
    closed = [path for path, right in rights.items() if not right]
    for path, right in rights.items():
        if right:
            _allow(ruleset, path, closed)
    libc.forgo_privileges()
    libc.syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: bytes, closed: list[bytes]) -> None:
    """Landlock has no exceptions, so a folder that holds one is allowed entry by entry."""
    with suppress(FileNotFoundError, PermissionError):
        if any(other.startswith(path + b"/") for other in closed):
            for name in os.listdir(path):
                if (below := os.path.join(path, name)) not in closed:
                    _allow(ruleset, below, closed)
            return
        with files.opened(path, _O_PATH | os.O_NOFOLLOW) as fd:
            allowed = _ALL_WRITES if S_ISDIR(os.fstat(fd).st_mode) else _FILE_WRITES
            libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, fd), 0)
