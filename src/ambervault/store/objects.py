"""The object vault: raw bytes under their SHA-256, shared by all workspaces."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from ambervault.core.errors import IntegrityError, RefusedError, UsageError
from ambervault.store import tombstones
from ambervault.store.layout import Layout
from ambervault.system import durable, files

_DIGEST = re.compile("[0-9a-f]{64}")
_CLONE_FROM = 16 << 10
_HINT = "Put the object back from a copy of the vault. `amber audit verify` lists the damage."


class Objects:
    """Nothing that is read from here is returned before it has been verified."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.folder = layout.tiers.objects

    def path(self, sha256: str) -> bytes:
        if not _DIGEST.fullmatch(sha256):
            raise UsageError(
                "bad_digest",
                f"{sha256[:80]!r} is not a SHA-256 digest.",
                "Give all 64 hexadecimal digits, as `amber log --path P` prints them.",
            )
        name = sha256.encode()
        return b"%s/%s/%s.obj" % (self.folder, name[:2], name)

    def open(self, sha256: str) -> files.opened:
        """Open an object unverified. The caller must check whatever it takes from it."""
        try:
            return files.opened(self.path(sha256), files.READ)
        except FileNotFoundError:
            raise tombstones.find(self.layout.index, sha256) or IntegrityError(
                "object_missing", f"Object {sha256} is missing from the vault.", _HINT
            ) from None

    def verify(self, sha256: str) -> None:
        with self.open(sha256) as fd:
            if files.digest(fd) != sha256:
                raise damaged(sha256)

    def read(self, sha256: str) -> bytes:
        with self.open(sha256) as fd, open(fd, "rb", buffering=0, closefd=False) as file:
            content = file.readall()
        if hashlib.sha256(content).hexdigest() != sha256:
            raise damaged(sha256)
        return content

    def stream(self, sha256: str, max_bytes: int | None = None) -> Iterator[bytes]:
        """Yield an object of any size in pieces, once the whole has been verified."""
        with self.open(sha256) as fd:
            size = os.fstat(fd).st_size
            if max_bytes is not None and size > max_bytes:
                raise RefusedError(
                    "object_too_large",
                    f"The object has {size} bytes, and at most {max_bytes} were asked for.",
                    "Raise --max-bytes.",
                )
            if files.digest(fd) != sha256:
                raise damaged(sha256)
            yield from files.chunks(fd)

    def sweep(self) -> None:
        """Remove what an interrupted batch left. The caller holds the workspace's lock."""
        if files.lstat(self.layout.scratch) is not None:
            self.remove_staged(self.layout.workspace.encode() + b".")
            self.tidy()

    def remove_staged(self, prefix: bytes = b"") -> None:
        """With no prefix, the caller holds the vault exclusively.

        That finds what `sweep` misses when a power cut has lost the scratch folder.
        """
        for shard in os.scandir(self.folder):
            for name in os.listdir(shard.path) if shard.is_dir() else ():
                if name.startswith(prefix) and name.endswith(b".tmp"):
                    os.unlink(b"%s/%s" % (shard.path, name))

    def tidy(self) -> None:
        """Remove the scratch folder, whose presence says that a batch may be unfinished."""
        with suppress(FileNotFoundError):
            for name in os.listdir(self.layout.scratch):
                os.unlink(b"%s/%s" % (self.layout.scratch, name))
            os.rmdir(self.layout.scratch)


def damaged(sha256: str) -> IntegrityError:
    return IntegrityError("object_damaged", f"Object {sha256} does not match its name.", _HINT)


class NoRoomError(Exception):
    """Storing this would take the vault's disk below the free-space floor."""


class SourceChangedError(Exception):
    """A file changed while it was being stored."""


class Batch:
    """Adds objects in the order that keeps a crash from leaving bad bytes under a good name.

    Each is staged beside its final name and read back. `publish` syncs them all, renames them,
    and syncs the folders. Only then may an event name them.
    """

    def __init__(
        self, objects: Objects, count: int, floor: int = 0, *, linking: bool = False
    ) -> None:
        """`linking` says that the sources are the vault's own, and will never change."""
        self._linking = linking
        self._objects = objects
        self._flusher = durable.Flusher(count)
        self._floor = floor
        self._unchecked = 0
        self._can_clone = True
        self._prefix = b"%s.%s" % (objects.layout.workspace.encode(), os.urandom(4).hex().encode())
        self._staged: dict[str, tuple[bytes, bytes]] = {}
        self._shards: set[bytes] = set()
        self._count = 0
        self.added: set[str] = set()
        """Objects that the vault did not have whole."""
        self.repaired: list[str] = []
        """Objects that were there already but damaged, and have been replaced."""

    def scratch_path(self) -> bytes:
        """Return an unused name in a folder that is emptied when the lock is released."""
        return b"%s/%s" % (self._objects.layout.scratch, self._unused_name())

    def _unused_name(self) -> bytes:
        self._count += 1
        if self._count == 1:
            with suppress(FileExistsError):
                os.mkdir(self._objects.layout.scratch, 0o700)
        return b"%s.%d" % (self._prefix, self._count)

    def has(self, sha256: str) -> bool:
        return os.access(self._objects.path(sha256), os.F_OK)

    def add_bytes(self, content: bytes) -> str:
        sha256 = hashlib.sha256(content).hexdigest()
        self.add(sha256, len(content), None, content)
        return sha256

    def add(self, sha256: str, size: int, source: int | None, content: bytes | None) -> None:
        """Store `content`, or what the descriptor `source` holds. Give both if both are at hand."""
        if sha256 in self._staged:
            return
        name = sha256.encode()
        shard = b"%s/%s" % (self._objects.folder, name[:2])
        final = b"%s/%s.obj" % (shard, name)
        # Even an object that is there may have been renamed by a process that has yet to sync.
        self._shards.add(shard)
        if os.access(final, os.F_OK):
            with files.opened(final, files.READ) as fd:
                if _holds(fd, sha256, content):
                    return
            self.repaired.append(sha256)
        self._reserve(size)
        temp = b"%s/%s.tmp" % (shard, self._unused_name())
        try:
            fd = self._stage(temp, source, content)
        except FileNotFoundError:
            with suppress(FileExistsError):
                os.mkdir(shard, 0o700)
            self._shards.add(self._objects.folder)
            fd = self._stage(temp, source, content)
        try:
            if not _holds(fd, sha256, content):
                os.unlink(temp)
                raise damaged(sha256) if source is None else SourceChangedError
            self._flusher.add(fd)
        finally:
            os.close(fd)
        self._staged[sha256] = temp, final

    def _stage(self, temp: bytes, source: int | None, content: bytes | None) -> int:
        if self._linking and source is not None and files.link(source, temp):
            return os.dup(source)
        fd = os.open(temp, files.CREATE, 0o400)
        try:
            self._fill(fd, source, content)
        except BaseException:
            os.close(fd)
            raise
        return fd

    def _fill(self, fd: int, source: int | None, content: bytes | None) -> None:
        if content is None:
            assert source is not None
            files.copy(source, fd)
            return
        if source is not None and self._can_clone and len(content) >= _CLONE_FROM:
            self._can_clone = files.clone(source, fd)
            if self._can_clone:
                return
        durable.write_all(fd, content)

    def require_room(self, size: int) -> None:
        if self._floor and files.free_bytes(self._objects.folder) - size < self._floor:
            raise NoRoomError

    def _reserve(self, size: int) -> None:
        """Check the floor once for each MiB, so that a few small files always find room."""
        if self._unchecked + size > files.CHUNK:
            self.require_room(size)
            self._unchecked = 0
        else:
            self._unchecked += size

    def publish(self) -> None:
        if not self._shards:
            return
        with files.opened(self._objects.folder, os.O_RDONLY) as vault:
            if self._staged:
                self._flusher.flush([vault])
            for temp, final in self._staged.values():
                os.rename(temp, final)
            self._flusher.flush([vault])
        for shard in () if self._flusher.bulk else self._shards:
            durable.sync_folder(shard)
        self.added.update(self._staged)
        self._staged.clear()
        self._shards.clear()


def _holds(fd: int, sha256: str, content: bytes | None) -> bool:
    if content is None:
        return files.digest(fd) == sha256
    return os.pread(fd, len(content) + 1, 0) == content
