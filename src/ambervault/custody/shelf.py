"""One workspace's keys in a mirror. docs/custody.md has the layout."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from ambervault.core import chain
from ambervault.core.chain import Link
from ambervault.core.errors import AmberError, IntegrityError
from ambervault.core.states import Record
from ambervault.custody.checkpoints import Checkpoint
from ambervault.custody.remotes import Remote, Version

WORKSPACES = "workspaces/"
THREADS = 12


class Slip(Record, frozen=True):
    """Goes with each piece of the ledger."""

    root: str
    held_back: list[str]


class Shelf:
    """`ledger` tells the first ledger from each that has followed a seal."""

    def __init__(self, remote: Remote, workspace: str, ledger: str) -> None:
        self.remote = remote
        self.top = f"{WORKSPACES}{workspace}/"
        self.objects = f"{self.top}objects/"
        self.pieces, self.slips, self.checkpoints = (
            f"{self.top}ledgers/{ledger}/{kind}/" for kind in ("pieces", "slips", "checkpoints")
        )

    def object(self, sha256: str) -> str:
        return f"{self.objects}{sha256[:2]}/{sha256}.obj"

    def checkpoint(self, size: int) -> str:
        return f"{self.checkpoints}{size:012}"

    def read(self, version: Version) -> bytes:
        self.remote.get(version, content := io.BytesIO())
        return content.getvalue()

    def write(self, key: str, content: bytes) -> None:
        self.remote.put(key, io.BytesIO(content))

    def chain(self, versions: dict[str, list[Version]]) -> Iterator[tuple[list[bytes], Link]]:
        """Yield the ledger by pieces: of each, the oldest version that goes on from the last."""
        link = chain.START
        for key, own in versions.items():
            span = re.fullmatch(re.escape(self.pieces) + "([0-9]{12})-([0-9]{12})", key)
            first, last = map(int, span.groups()) if span else (0, 0)
            for version in own if first <= link.seq + 1 <= last else ():
                lines = [
                    line + b"\n"
                    for line in self.read(version).split(b"\n")[link.seq + 1 - first : -1]
                ]
                try:
                    *_, (_, end) = chain.follow(lines, start=link)
                except (IntegrityError, ValueError):
                    continue
                if end.seq == last:
                    yield lines, (link := end)
                    break

    def newest_checkpoint(self, after: int = 0) -> Checkpoint | None:
        """Of one key's versions, the first counts: any other is an overwrite."""
        found = by_key(self.remote.versions(self.checkpoints, self.checkpoint(after)))
        for versions in reversed(found.values()):
            try:
                return Checkpoint.parse(self.read(versions[0]))
            except AmberError as error:
                if error.code not in ("bad_checkpoint", "bad_signature"):
                    raise
        return None


def by_key(versions: Iterable[Version]) -> dict[str, list[Version]]:
    kept = (version for version in versions if not version.is_deletion)
    return {key: list(own) for key, own in groupby(kept, lambda version: version.key)}


def tampering(versions: Iterable[Version]) -> Iterator[str]:
    for key, own in groupby(versions, lambda version: version.key):
        found = list(own)
        if any(version.is_deletion for version in found):
            yield f"{key} has a delete marker"
        if len({version.fingerprint for version in found if not version.is_deletion}) > 1:
            yield f"{key} has been overwritten"
