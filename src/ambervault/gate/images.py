"""Saving a file's bytes before a held call displaces them."""

import os
from collections.abc import Callable
from contextlib import suppress
from stat import S_IMODE

from ambervault.capture import native
from ambervault.capture.content import SQLITE_MAGIC
from ambervault.core.states import Unknown
from ambervault.store.objects import NoRoomError, SourceChangedError
from ambervault.store.spool import Handover, Image, Segment
from ambervault.system import durable, files

_ATTEMPTS = 3


class Images:
    """The open segment. `meanwhile` is called during a long copy."""

    def __init__(self, folder: bytes, meanwhile: Callable[[], None]) -> None:
        self._folder = folder
        self._meanwhile = meanwhile
        self._segment: Segment | None = None
        self._has_new_files = False

    @property
    def segment(self) -> Segment:
        self._segment = self._segment or Segment(self._folder)
        return self._segment

    @property
    def is_open(self) -> bool:
        return self._segment is not None

    def take(self, path: bytes, floor: int) -> Image | Unknown:
        """Copy a regular file. It is safe once `secure` has returned."""
        for _ in range(_ATTEMPTS):
            try:
                with suppress(SourceChangedError), files.opened(path, files.READ) as fd:
                    return self._copy(fd, path, floor)
            except OSError as error:
                if error.filename != path or error.errno not in files.DENIED | files.GONE:
                    raise
                return Unknown("unreadable" if error.errno in files.DENIED else "changing")
        return Unknown("changing")

    def _copy(self, fd: int, path: bytes, floor: int) -> Image:
        status = os.fstat(fd)
        mode = S_IMODE(status.st_mode)
        if status.st_size and files.free_bytes(self._folder) - status.st_size < floor:
            raise NoRoomError
        if status.st_size <= files.CHUNK:
            content = os.pread(fd, files.CHUNK, 0)
            if not content.startswith(SQLITE_MAGIC):
                return self.segment.add_image(mode, content)
        suffix = b"." + os.urandom(6).hex().encode()
        copy = self.segment.path + suffix
        try:
            if is_database(path, status):
                native.copy_unit(fd, path, copy, self._meanwhile)
            else:
                with files.opened(copy, files.CREATE, 0o400) as target:
                    files.copy(fd, target, self._meanwhile)
            for name in (copy, *native.sidecars_of(copy)):
                with files.opened(name, files.READ) as written:
                    durable.sync(written)
        except BaseException:
            for name in (copy, *native.sidecars_of(copy)):
                with suppress(FileNotFoundError):
                    os.unlink(name)
            raise
        self._has_new_files = True
        return Image(mode, status.st_size, suffix=suffix)

    def secure(self, handover: Handover) -> None:
        """Make the images durable, with the notices that name them."""
        self.segment.add(handover)
        self.segment.sync(folder=self._has_new_files)
        self._has_new_files = False

    def finish(self, handover: Handover) -> bytes:
        """Close the segment, and return its name."""
        segment = self.segment
        segment.add(handover)
        segment.close()
        self._segment = None
        return os.path.basename(segment.path)


def is_database(path: bytes, status: os.stat_result | None) -> bool:
    return (
        status is not None
        and native.may_be_database(status.st_size)
        and files.read_small(path, len(SQLITE_MAGIC)) == SQLITE_MAGIC
    )
