"""The watch observer. It only narrows a scan: whenever it is in doubt, the scan is a full one."""

import os

from ambervault.core import paths
from ambervault.core.focus import Focus
from ambervault.system import files, inotify, procfs

_GONE = inotify.DELETE_SELF | inotify.MOVE_SELF
_MASK = inotify.WRITES | _GONE | inotify.ONLY_FOLDER
_LOST = inotify.OVERFLOW | inotify.UNMOUNT
_LOCAL = (b"ext", b"xfs", b"btrfs", b"tmpfs", b"overlay", b"f2fs", b"zfs", b"bcachefs")
"""File systems that only this kernel writes. On a share, others' writes raise no event."""


class Watch:
    """Events wait in the kernel until a scan asks, so an idle watch costs nothing."""

    def __init__(self) -> None:
        self._inotify = inotify.Inotify()
        self._folders: dict[int, str] = {}
        self._devices: set[int] = set()
        self._root: os.stat_result | None = None
        self._focus: Focus | None = None
        self.problem: str | None = None
        """Why every scan is a full one, if it is."""
        self.overflows = 0

    def __len__(self) -> int:
        return len(self._folders)

    def distrust(self) -> None:
        """Have the next scan be a full one."""
        self._focus = None

    def focus(self, root: bytes) -> Focus | None:
        """Return what has changed since `scanned`. The kernel queues an event within its call."""
        for event in self._inotify.drain():
            self._note(*event)
        # A deleted root raises no event for as long as anyone's shell is still in it.
        status = files.lstat(root)
        if not (status and self._root and os.path.samestat(status, self._root)):
            self._focus = None
        return None if self.problem else self._focus

    def _note(self, descriptor: int, mask: int, name: bytes) -> None:
        folder = self._folders.get(descriptor)
        if mask & _LOST or (folder == paths.ROOT and mask & _GONE):
            self.overflows += bool(mask & inotify.OVERFLOW)
            self._focus = None
        elif mask & inotify.IGNORED:
            self._folders.pop(descriptor, None)
        elif self._focus and folder and name:
            path = paths.join(folder, paths.spell(name))
            if mask & inotify.IS_FOLDER:
                self._focus.add_subtree(path)
            else:
                self._focus.add(path)

    def entering(self, fd: int, path: str) -> None:
        """Watch a folder. A scan calls this before it lists one whole, so nothing falls between."""
        if self.problem:
            return
        status = os.fstat(fd)
        if path == paths.ROOT:
            self._root = status
        if status.st_dev not in self._devices:
            self._devices.add(status.st_dev)
            kind = procfs.filesystem_of(fd)
            if not kind.startswith(_LOCAL):
                self.problem = f"{path} is on {kind.decode()}, where inotify may miss writes"
        try:
            self._folders[self._inotify.watch(b"/proc/self/fd/%d" % fd, _MASK)] = path
        except OSError as error:
            self.problem = f"no more folders can be watched ({error.strerror})"

    def scanned(self) -> None:
        """Say that all that `focus` last returned has been recorded."""
        self._focus = Focus()
