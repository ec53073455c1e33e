"""What a gate has seen and saved, on its way to the ledger.

A gate never takes the workspace's lock, since the call that it holds may be the lock holder's. It
writes segments in a folder of its own, and whoever next advances the tree takes them in.
"""

import os
import struct
import zlib
from collections.abc import Iterator

import msgspec

from ambervault.core.spans import Certainty
from ambervault.core.states import Record, State
from ambervault.system import durable, files

SOCKET = b"socket"
PAUSE, RECHECK = b"p", b"r"
FAILED = b"!"
"""The answer to a pause when the gate could not write what it has seen."""
_SEGMENT = b".segment"
_FRAME = struct.Struct("=?II")


class Image(Record, frozen=True, tag="image", gc=False):
    """A file's bytes: at an offset in the segment, or in a file that is named after it."""

    mode: int
    size: int
    offset: int = 0
    suffix: bytes = b""


Shot = State | Image


class Notice(msgspec.Struct, array_like=True, gc=False):
    """A span, as its gate knows it."""

    path: str
    began: int
    ended: int
    before: Shot | None
    after: Shot | None
    certainty: Certainty
    origin: int | None
    """If the writer is left over from a tool call: the ledger's length during that call."""
    is_resumed: bool = False
    """The file was open at the last scan, so it starts as that scan saw it."""


class Refusal(Record, frozen=True):
    path: str
    rule: str
    reason: str


class Handover(Record, frozen=True):
    session: str
    notices: list[Notice]
    refusals: tuple[Refusal, ...] = ()
    littered: tuple[str, ...] = ()
    """Skipped folders that hold new files of which no notice is given."""
    blind: bool = False
    """Some calls could not be read."""


_decode = msgspec.msgpack.Decoder(Handover).decode


class Segment:
    """A gate's side. Each frame has a checksum, so that a torn one is never taken for an image."""

    def __init__(self, folder: bytes) -> None:
        self.path = b"%s/%s%s" % (folder, os.urandom(6).hex().encode(), _SEGMENT)
        self._fd = os.open(self.path, files.CREATE, 0o600)
        self._size = 0
        self._is_listed = False

    def _append(self, is_handover: bool, content: bytes) -> int:
        header = _FRAME.pack(is_handover, len(content), zlib.crc32(content))
        os.lseek(self._fd, self._size, os.SEEK_SET)  # over what a failed write may have left
        durable.write_all(self._fd, header + content)
        self._size += len(header) + len(content)
        return self._size - len(content)

    def add_image(self, mode: int, content: bytes) -> Image:
        return Image(mode, len(content), self._append(False, content))

    def add(self, handover: Handover) -> None:
        self._append(True, msgspec.msgpack.encode(handover))

    def sync(self, *, folder: bool) -> None:
        durable.sync(self._fd)
        if folder or not self._is_listed:
            durable.sync_folder(os.path.dirname(self.path))
            self._is_listed = True

    def close(self) -> None:
        os.close(self._fd)


def segments(folder: bytes) -> list[bytes]:
    return [b"%s/%s" % (folder, name) for name in os.listdir(folder) if name.endswith(_SEGMENT)]


def handovers(segment: bytes) -> Iterator[Handover]:
    with open(segment, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        while len(header := file.read(_FRAME.size)) == _FRAME.size:
            is_handover, length, checksum = _FRAME.unpack(header)
            if length > size or zlib.crc32(content := file.read(length)) != checksum:
                return
            if is_handover:
                yield _decode(content)


def discard(segments: list[bytes], folder: bytes) -> None:
    """Remove some segments with their images."""
    names = tuple(os.path.basename(segment) for segment in segments)
    for name in sorted(os.listdir(folder), reverse=True) if names else ():
        if name.startswith(names):
            os.unlink(b"%s/%s" % (folder, name))
