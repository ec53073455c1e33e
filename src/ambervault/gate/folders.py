"""Events in the folders that a session writes in."""

from collections.abc import Iterator

from ambervault.system import inotify

_FULL = inotify.WRITES | inotify.NOT_UNLINKED
_ABOVE = inotify.MOVED_FROM
_KEPT = 16_384

LOST = b""
"""Stands for the path of an event when some may have been missed."""


class Folders:
    def __init__(self) -> None:
        self.inotify = inotify.Inotify()
        self._paths: dict[int, bytes] = {}
        self._masks: dict[bytes, int] = {}

    def is_watched(self, folder: bytes) -> bool:
        return self._masks.get(folder) == _FULL

    def watch(self, folder: bytes, mask: int = _FULL) -> bool:
        """Watch a folder, and those above it for moves. Say whether it could be done."""
        try:
            flags = mask | inotify.ADD | inotify.ONLY_FOLDER
            self._paths[self.inotify.watch(folder or b"/", flags)] = folder
        except OSError:
            return False
        self._masks[folder] = mask
        above = folder.rpartition(b"/")[0]
        if folder and above not in self._masks:
            self.watch(above, _ABOVE)
        return True

    def separate_closes(self, file: bytes) -> None:
        """The kernel merges like events in a row. Those of a second watch come between them."""
        try:
            self.inotify.watch(file, inotify.CLOSE_WRITE | inotify.NO_FOLLOW)
        except OSError:
            return

    def events(self) -> Iterator[tuple[bytes, int]]:
        for watch, mask, name in self.inotify.drain():
            if name:
                if (folder := self._paths.get(watch)) is not None:
                    yield b"%s/%s" % (folder, name), mask
            elif mask & inotify.OVERFLOW:
                self._masks.clear()
                yield LOST, mask
            elif mask & inotify.IGNORED and watch in self._paths:
                self._masks.pop(self._paths.pop(watch), None)

    def move(self, source: bytes, target: bytes | None, *, swap: bool = False) -> None:
        """Follow a folder to its new path, or forget it if that is not known."""
        if source not in self._masks and not (swap and target in self._masks):
            return
        moves = {source: target} | ({target: source} if swap and target else {})
        found = [
            (watch, new and new + folder[len(old) :], self._masks.pop(folder, _ABOVE))
            for watch, folder in self._paths.items()
            for old, new in moves.items()
            if (folder + b"/").startswith(old + b"/")
        ]
        for watch, folder, mask in found:
            if folder:
                self._paths[watch], self._masks[folder] = folder, mask
            else:
                del self._paths[watch]

    def trim(self) -> None:
        """Give back the watches, if they are many. Nothing may depend on them."""
        if len(self._paths) > _KEPT:
            self.inotify.close()
            self.inotify, self._paths, self._masks = inotify.Inotify(), {}, {}
