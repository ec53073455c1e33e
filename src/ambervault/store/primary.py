"""The Primary vault: each scope's last hundred checkout baselines, with their sidecars."""

import os
import re
import time
from contextlib import suppress

import msgspec

from ambervault.core import paths
from ambervault.core.errors import IntegrityError, UsageError
from ambervault.core.states import Record
from ambervault.store.layout import Layout
from ambervault.system import durable, files

KEEP = 100

_SIDECAR = ".sha256"
_VERSION = re.compile(r"([0-9]{13})-([0-9]{6})-[0-9a-z]{8}__[A-Za-z0-9_-]{1,100}")
_FNV_OFFSET, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


class _Meta(Record, frozen=True):
    scope: str
    hash: str


def fnv1a(content: bytes) -> str:
    value = _FNV_OFFSET
    for byte in content:
        value = (value ^ byte) * _FNV_PRIME % 2**64
    return f"{value:016x}"


class Primary:
    """One scope's folder. Its hash only routes: `meta.json` says whose it is."""

    def __init__(self, layout: Layout, scope: str) -> None:
        self._meta = _Meta(scope, fnv1a(paths.to_bytes(scope)))
        self._folder = b"%s/primary/%s" % (layout.operational, self._meta.hash.encode())
        self._meta_path = self._folder + b"/meta.json"

    def dest(self, version: str) -> str:
        """Return a version's place within the workspace's operational tier."""
        if not _VERSION.fullmatch(version):
            raise UsageError(
                "bad_version",
                f"{version[:80]!r} is not the name of a version.",
                "`amber file versions PATH` lists them.",
            )
        return f"primary/{self._meta.hash}/{version}"

    def path(self, version: str) -> bytes:
        return b"%s/%s" % (self._folder, version.encode())

    def _names(self) -> list[str]:
        try:
            return [os.fsdecode(name) for name in os.listdir(self._folder)]
        except FileNotFoundError:
            return []

    def versions(self) -> list[str]:
        """Return the versions, oldest first, once the folder is known to be this scope's."""
        versions = sorted(filter(_VERSION.fullmatch, self._names()))
        if versions or files.lstat(self._meta_path):
            with suppress(msgspec.DecodeError, UnicodeError):
                if msgspec.json.decode(files.read_small(self._meta_path), type=_Meta) == self._meta:
                    return versions
            raise IntegrityError(
                "primary_scope_identity_mismatch",
                f"{os.fsdecode(self._meta_path)} does not say that it is for {self._meta.scope}.",
                "Move that folder aside. The versions that were bound are in the vault as well.",
            )
        return []

    def save(self, source: int, sha256: str) -> str:
        """Write a new version and its sidecar, sync them, and read both back."""
        earlier = self.versions()
        if files.lstat(self._meta_path) is None:
            durable.make_folder(self._folder)
            durable.replace_file(self._meta_path, msgspec.json.encode(self._meta))
        version = self._next_name(earlier)
        with files.opened(self.path(version), files.CREATE) as fd:
            files.copy(source, fd)
            durable.sync(fd)
        with files.opened(self.path(version + _SIDECAR), files.CREATE) as fd:
            durable.write_all(fd, sha256.encode() + b"\n")
            durable.sync(fd)
        durable.sync_folder(self._folder)
        if fault := self.fault(version, sha256):
            raise IntegrityError(
                "primary_readback_mismatch",
                f"Version {version} does not read back as it was written: {fault}.",
                "Check the disk that holds AMBER_HOME.",
            )
        return version

    def _next_name(self, earlier: list[str]) -> str:
        """Name a version for its time, but after all others even if the clock has gone back."""
        last = int(earlier[-1][:13] + earlier[-1][14:20]) if earlier else 0
        milliseconds, rest = divmod(max(time.time_ns(), last + 1), 10**6)
        name = re.sub("[^A-Za-z0-9_-]", "_", paths.split(self._meta.scope)[1])[:100]
        return f"{milliseconds:013}-{rest:06}-{os.urandom(4).hex()}__{name}"

    def sidecar(self, version: str) -> str:
        return files.read_small(self.path(version + _SIDECAR), 100).strip().decode(errors="replace")

    def fault(self, version: str, sha256: str) -> str | None:
        """Say what is wrong, unless the version and its sidecar both give this digest."""
        try:
            with files.opened(self.path(version), files.READ) as fd:
                if files.digest(fd) != sha256:
                    return "its bytes differ"
        except OSError as error:
            return f"it cannot be read ({error.strerror})"
        return None if self.sidecar(version) == sha256 else "its sidecar differs"

    def prune(self, baseline: str) -> None:
        """Keep the newest versions, and `baseline` in any case. Sidecars go with their versions."""
        others = [version for version in self.versions() if version != baseline]
        kept = {baseline, *others[-(KEEP - 1) :]}
        for name in sorted(self._names()):
            version = name.removesuffix(_SIDECAR)
            if version not in kept and _VERSION.fullmatch(version):
                os.unlink(self.path(name))
