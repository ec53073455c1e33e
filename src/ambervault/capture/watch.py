"""The watch observer. It only narrows a scan: whenever it is in doubt, the scan is a full one."""

import os

from inotify_simple import INotify, flags

from ambervault.core import paths
from ambervault.core.focus import Focus
from ambervault.system import files, procfs

_ENTRIES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
_SELF = flags.DELETE_SELF | flags.MOVE_SELF
_MASK = int(_ENTRIES | _SELF | flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB | flags.ONLYDIR)
_LOST = int(flags.Q_OVERFLOW | flags.UNMOUNT)
_IGNORED, _ISDIR, _GONE = int(flags.IGNORED), int(flags.ISDIR), int(_SELF)
_LOCAL = (b"ext", b"xfs", b"btrfs", b"tmpfs", b"overlay", b"f2fs", b"zfs", b"bcachefs")
"""File systems that only this kernel writes. On a share, others' writes raise no event."""


class Watch:
    """Events wait in the kernel until a scan asks, so an idle watch costs nothing."""

    def __init__(self) -> None:
        self._inotify = INotify(nonblocking=True)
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
        while events := self._inotify.read(timeout=0):
            for descriptor, mask, _, name in events:
                self._note(descriptor, mask, name)
        # A deleted root raises no event for as long as anyone's shell is still in it.
        status = files.lstat(root)
        if not (status and self._root and os.path.samestat(status, self._root)):
            self._focus = None
        return None if self.problem else self._focus

    def _note(self, descriptor: int, mask: int, name: str) -> None:
        folder = self._folders.get(descriptor)
        if mask & _LOST or (folder == paths.ROOT and mask & _GONE):
            self.overflows += bool(mask & flags.Q_OVERFLOW)
            self._focus = None
        elif mask & _IGNORED:
            self._folders.pop(descriptor, None)
        elif self._focus and folder and name:
            path = paths.join(folder, paths.spell(os.fsencode(name)))
            if mask & _ISDIR:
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
            self._folders[self._inotify.add_watch(f"/proc/self/fd/{fd}", _MASK)] = path
        except OSError as error:
            self.problem = f"no more folders can be watched ({error.strerror})"

    def scanned(self) -> None:
        """Say that all that `focus` last returned has been recorded."""
        self._focus = Focus()
