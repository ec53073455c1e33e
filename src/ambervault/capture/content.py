"""Archiving what an open file holds."""

import os
from hashlib import sha256
from stat import S_IMODE, S_ISREG

from ambervault.core.states import Database, File, State
from ambervault.store.objects import Batch, SourceChangedError
from ambervault.system import files

SQLITE_MAGIC = b"SQLite format 3\0"
SQLITE_HEADER = 100
SQLITE_MIN_PAGE = 512

_VOLATILE_HEADER_FIELDS = ((24, 32), (40, 44), (92, 100))
"""The change counter and page count, schema cookie, and the writer's version."""


def archive(fd: int, batch: Batch | None, known: State | None = None) -> File:
    """Hash a regular file and add it to `batch`, unless it has the content of `known`.

    Raises SourceChangedError if the file changes meanwhile.
    """
    before = os.fstat(fd)
    size = before.st_size
    if not S_ISREG(before.st_mode):
        raise SourceChangedError
    if batch and size > files.CHUNK and not (isinstance(known, File) and known.size == size):
        batch.require_room(size)  # before the hash, which may take minutes
    content = os.pread(fd, size + 1, 0) if size <= files.CHUNK else None
    digest = files.digest(fd) if content is None else sha256(content).hexdigest()
    mode = S_IMODE(before.st_mode)
    pages = None if size % SQLITE_MIN_PAGE else _pages_digest(fd)
    after = os.fstat(fd)
    if (
        after.st_ctime_ns != before.st_ctime_ns
        or after.st_mtime_ns != before.st_mtime_ns
        or after.st_size != size
        or (content is not None and len(content) != size)
    ):
        raise SourceChangedError
    if batch and not (isinstance(known, File) and known.sha256 == digest and batch.has(digest)):
        batch.add(digest, size, fd, content)
    return Database(digest, size, mode, pages) if pages else File(digest, size, mode)


def _pages_digest(fd: int) -> str | None:
    header = bytearray(os.pread(fd, SQLITE_HEADER, 0))
    if not header.startswith(SQLITE_MAGIC):
        return None
    for start, end in _VOLATILE_HEADER_FIELDS:
        header[start:end] = bytes(end - start)
    return files.digest(fd, SQLITE_HEADER, bytes(header))
