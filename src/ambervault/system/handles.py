"""Reaching paths through folder handles, so that no link is ever followed."""

import errno
import os
from contextlib import suppress
from typing import NamedTuple, Self

from ambervault.core import paths
from ambervault.system import files, libc

ASIDE = b"~"
"""Where there is no atomic exchange, the displaced file briefly has this after its name."""


class Place(NamedTuple):
    folder: int
    name: bytes


class Handles:
    """Opens the folders below one root, and keeps the chain that led to the last of them."""

    def __init__(self, root: bytes) -> None:
        self._above, self._name = os.path.split(root)
        self._chain: list[tuple[bytes, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.forget()

    def forget(self, keep: int = 0) -> None:
        while len(self._chain) > keep:
            os.close(self._chain.pop()[1])

    def place(self, path: str) -> Place:
        """Locate a path. The handle is good until the next call.

        Raises FileNotFoundError or NotADirectoryError unless all above the path are folders.
        """
        above = [b"/"] if paths.is_outside(path) else [self._above, self._name]
        below = [] if path == paths.ROOT else paths.to_bytes(path.removeprefix("/")).split(b"/")
        *folders, name = above + below
        if name in (b"", b".", b"..") or b".." in folders:
            raise OSError(errno.EINVAL, "Not a path in its one spelling", path)
        for index, folder in enumerate(folders):
            if index >= len(self._chain) or self._chain[index][0] != folder:
                self.forget(index)
                self._chain.append((folder, self._open(folder)))
        self.forget(len(folders))
        return Place(self._chain[-1][1], name)

    def find(self, path: str) -> tuple[Place, os.stat_result] | None:
        """Locate a path, if anything is there."""
        try:
            place = self.place(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        status = files.lstat(place.name, at=place.folder)
        return None if status is None else (place, status)

    def _open(self, name: bytes) -> int:
        at = self._chain[-1][1] if self._chain else None
        try:
            return os.open(name, files.FOLDER, dir_fd=at)
        except PermissionError:
            if not self._chain or self._chain[0][0] != b"/" or not libc.LINUX:
                raise
            return os.open(name, files.FOLDER | os.O_PATH, dir_fd=at)  # such as a /home of mode 711
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise NotADirectoryError(errno.ENOTDIR, "A link, not a folder", name) from None
            raise


def move(source: Place, target: Place) -> None:
    """Rename, but raise FileExistsError in place of overwriting."""
    try:
        libc.rename_noreplace(*source, *target)
    except OSError as error:
        if error.errno not in libc.UNSUPPORTED:
            raise
        os.link(
            source.name,
            target.name,
            src_dir_fd=source.folder,
            dst_dir_fd=target.folder,
            follow_symlinks=False,
        )
        os.unlink(source.name, dir_fd=source.folder)


def move_aside(source: Place, unused: Place) -> None:
    """Rename to a name that is known to be free. This takes whatever is there, atomically."""
    os.rename(source.name, unused.name, src_dir_fd=source.folder, dst_dir_fd=unused.folder)


def exchange(temp: Place, target: Place) -> None:
    """Swap two entries. Without kernel support the target is absent for a moment."""
    try:
        libc.rename_exchange(*temp, *target)
    except OSError as error:
        if error.errno not in libc.UNSUPPORTED:
            raise
        aside = Place(temp.folder, temp.name + ASIDE)
        move_aside(target, aside)
        move(temp, target)
        move_aside(aside, temp)


def inherit(fd: int, model: Place) -> None:
    """Give a new file the owner and extended attributes of the one it replaces, if allowed."""
    with (
        suppress(FileNotFoundError, PermissionError),
        files.opened(model.name, files.READ, at=model.folder) as source,
    ):
        take_owner(fd, os.fstat(source))
        if libc.LINUX:
            try:
                for name in os.listxattr(source):
                    if name != "security.capability":  # granted to the other content, not to this
                        os.setxattr(fd, name, os.getxattr(source, name))
            except OSError as error:
                if error.errno not in libc.UNSUPPORTED:
                    raise


def take_owner(fd: int, model: os.stat_result) -> None:
    if (model.st_uid, model.st_gid) != (os.geteuid(), os.getegid()):
        with suppress(PermissionError):
            os.fchown(fd, model.st_uid, model.st_gid)
