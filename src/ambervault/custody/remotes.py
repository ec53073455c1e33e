"""Where a mirror is kept. Keys are only ever added."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple, Protocol

from ambervault.system import durable, files


class Version(NamedTuple):
    key: str
    id: str = ""
    fingerprint: str = ""
    """Differs between versions whose content differs."""
    is_deletion: bool = False


class Remote(Protocol):
    def put(self, key: str, source: IO[bytes]) -> str:
        """Store durably, and return the version's id, if there are versions."""

    def versions(self, prefix: str, after: str = "") -> Iterator[Version]:
        """Yield all below a prefix that ends in a slash, by key and then oldest first."""

    def get(self, version: Version, target: IO[bytes]) -> None: ...
    def folders(self, prefix: str) -> list[str]: ...


def open_remote(url: str, lock_days: int = 0) -> Remote:
    if url.startswith("s3://"):
        from ambervault.custody.s3 import Bucket

        return Bucket(url, lock_days)
    return Folder(url)


class Folder:
    def __init__(self, root: str) -> None:
        self._root = root

    def put(self, key: str, source: IO[bytes]) -> str:
        os.stat(self._root)  # a drive that is not mounted must not be made again as a folder
        path = os.fsencode(os.path.join(self._root, key))
        durable.make_folder(os.path.dirname(path))
        with open(path + b".new", "wb", opener=files.private) as file:
            shutil.copyfileobj(source, file)
            file.flush()
            durable.sync(file.fileno())
        os.rename(path + b".new", path)
        durable.sync_folder(os.path.dirname(path))
        return ""

    def versions(self, prefix: str, after: str = "") -> Iterator[Version]:
        for name in self.folders(prefix):
            if os.path.isdir(os.path.join(self._root, prefix, name)):
                yield from self.versions(f"{prefix}{name}/", after)
            elif not name.endswith(".new") and prefix + name > after:
                yield Version(prefix + name)

    def get(self, version: Version, target: IO[bytes]) -> None:
        with open(os.path.join(self._root, version.key), "rb") as source:
            shutil.copyfileobj(source, target)

    def folders(self, prefix: str) -> list[str]:
        os.stat(self._root)
        with suppress(FileNotFoundError):
            return sorted(os.listdir(os.path.join(self._root, prefix)))
        return []
