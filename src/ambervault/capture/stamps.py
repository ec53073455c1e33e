"""Stamps: the metadata that vouches for a state."""

import os
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from ambervault.capture import native
from ambervault.core import paths
from ambervault.core.states import Directory, State, Symlink, Unknown
from ambervault.store.tree import Stamp
from ambervault.system import files

MODE, SIZE, MTIME, CTIME, INODE, LINKS, STAMP_LENGTH = range(7)
"""A stamp is mode, size, mtime, ctime, inode and link count; a database adds its sidecars'."""


def stamp_of(s: os.stat_result) -> Stamp:
    return (s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino, s.st_nlink)


def unit_stamp(path: bytes, status: os.stat_result) -> Stamp:
    """Return the stamp that a scan of the whole folder would give a path."""
    stamp = stamp_of(status)
    if S_ISREG(status.st_mode) and native.may_be_database(status.st_size):
        for sidecar in sorted(native.sidecars_of(path)):
            if (found := files.lstat(sidecar)) and found.st_size and not sidecar.endswith(b"-shm"):
                stamp += stamp_of(found)
    return stamp


def mark_of(stamp: Stamp) -> str:
    return "-".join(f"{number:x}" for number in stamp)


def state_of(path: bytes, status: os.stat_result, at: int | None = None) -> State:
    """Return the state of anything but a regular file."""
    if S_ISDIR(status.st_mode):
        return Directory(S_IMODE(status.st_mode))
    if S_ISLNK(status.st_mode):
        return Symlink(paths.spell(os.readlink(path, dir_fd=at)))
    return Unknown("special")
