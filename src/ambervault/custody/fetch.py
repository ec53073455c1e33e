"""Rebuilding a workspace's part of the vault from its mirror. Nothing is taken on trust."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import msgspec

from ambervault.core import chain
from ambervault.core.errors import IntegrityError
from ambervault.core.events import ContentRemoved, WorkspaceCreated
from ambervault.core.states import Record
from ambervault.custody import checkpoints
from ambervault.custody.remotes import Remote, Version
from ambervault.custody.shelf import THREADS, WORKSPACES, Shelf, Slip, by_key, tampering
from ambervault.store import database, listings
from ambervault.store.layout import Layout, Tiers
from ambervault.store.ledger import Ledger
from ambervault.store.naming import named_by
from ambervault.store.objects import Batch, Objects
from ambervault.system import durable, files, locks

_AT_ONCE = 500


class Fetched(Record, frozen=True, kw_only=True, omit_defaults=False):
    workspace: str
    root: str
    events: int
    objects: int
    """How many were brought back."""
    held_back: int
    lost: int
    """How many lines of a damaged ledger here could not be kept. It lies beside the new one."""
    tampering: list[str]


def _shelf(remote: Remote, workspace: str) -> Shelf:
    """A ledger that follows a seal has a later name."""
    return Shelf(
        remote, workspace, max(remote.folders(f"{WORKSPACES}{workspace}/ledgers/"), default="0")
    )


def _slips(shelf: Shelf, versions: list[Version]) -> Iterator[Slip]:
    for version in versions:
        with suppress(msgspec.DecodeError, UnicodeError):
            yield msgspec.json.decode(shelf.read(version), type=Slip)


def mirrored_workspaces(remote: Remote) -> dict[str, str]:
    """Return the folder of each."""
    found = {}
    for workspace in filter(re.compile("[0-9a-f]{16}").fullmatch, remote.folders(WORKSPACES)):
        shelf = _shelf(remote, workspace)
        newest = [own[0] for own in reversed(by_key(remote.versions(shelf.slips)).values())]
        found[workspace] = next((slip.root for slip in _slips(shelf, newest)), "an unknown folder")
    return found


class Fetch:
    """`held_back` has the objects that the mirror never had, once `run` has returned."""

    def __init__(self, remote: Remote, tiers: Tiers, workspace: str) -> None:
        self._shelf, self._layout = _shelf(remote, workspace), Layout(tiers, workspace)
        self._objects = Objects(self._layout)
        listed = list(remote.versions(self._shelf.top))
        self._versions, self.tampering = by_key(listed), list(tampering(listed))
        self.held_back: set[str] = set()
        self.count = self.lost = 0

    def run(self) -> None:
        layout = self._layout
        for folder in (layout.tiers.objects, layout.forensic):
            durable.make_folder(folder)
        with locks.locked(layout.tiers.vault, shared=True), locks.locked(layout.forensic):
            fetched = Ledger(layout.ledger + b".fetched")
            try:
                self._assemble(fetched)
                if checkpoint := self._shelf.newest_checkpoint():
                    checkpoints.require_extension(fetched, layout.workspace, checkpoint)
                is_behind = self._is_behind(fetched)
                self._bring_objects(fetched)
                if is_behind:  # only now that all that it names is durable
                    database.discard(layout.index)
                    os.rename(fetched.path, layout.ledger)
                    durable.sync_folder(layout.forensic)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(fetched.path)
                self._objects.sweep()

    def _assemble(self, fetched: Ledger) -> None:
        """Write the mirror's ledger, and then whatever of ours goes on from it."""
        link, ours = chain.START, Ledger(self._layout.ledger)
        with open(fetched.path, "wb", opener=files.private) as file:
            for lines, link in self._shelf.chain(self._versions):  # noqa: B007
                file.writelines(lines)
            if not link.seq:
                raise IntegrityError(
                    "mirror_damaged", "The mirror has no whole ledger.", "Try another copy."
                )
            later = list(islice(ours.lines(), link.seq, None)) if files.lstat(ours.path) else []
            self.lost = len(later)
            with suppress(IntegrityError):
                for line, _ in zip(later, chain.follow(later, start=link), strict=False):
                    file.write(line)
                    self.lost -= 1
            file.flush()
            durable.sync(file.fileno())

    def _is_behind(self, fetched: Ledger) -> bool:
        """Say whether the mirror's ledger is to replace ours. A damaged one is kept beside it."""
        ours = Ledger(self._layout.ledger)
        if files.lstat(ours.path) is None:
            return True
        try:
            length = max(link.seq for _, link in ours.read())
        except IntegrityError:
            with files.opened(ours.path, files.READ) as fd, suppress(FileExistsError):
                os.link(ours.path, self._layout.sealed(files.digest(fd)))
            return True
        if any(one != other for one, other in zip(ours.lines(), fetched.lines(), strict=False)):
            raise IntegrityError(
                "ledger_rebuilt",
                "The ledger here and the mirror's have gone different ways.",
                "Fetch with another AMBER_HOME and AMBER_VAULT, and compare the two.",
            )
        return any(islice(fetched.lines(), length, None))

    def _bring_objects(self, fetched: Ledger) -> None:
        wanted, removed, excused = set[str](), set[str](), set[str]()
        for event, _ in fetched.read():
            for named in named_by(self._objects, event):
                if named.role != "list":
                    wanted.add(named.sha256)
                    removed.discard(named.sha256)  # it may have been archived again
                else:  # which is read next
                    self._bring([named.sha256])
            if isinstance(event, ContentRemoved):
                gone = listings.load_list(self._objects, event.objects, str)
                excused.update(gone)
                removed.update(gone if event.reason != "not_mirrored" else ())
            elif isinstance(event, WorkspaceCreated) and event.sealed and event.sealed.sha256:
                self._bring([event.sealed.sha256])
                with suppress(FileExistsError, FileNotFoundError):
                    os.link(
                        self._objects.path(event.sealed.sha256),
                        self._layout.sealed(event.sealed.sha256),
                    )
        pending = sorted(wanted - removed)
        for at in range(0, len(pending), _AT_ONCE):
            self._bring(pending[at : at + _AT_ONCE])
        slips = [own[0] for key, own in self._versions.items() if key.startswith(self._shelf.slips)]
        absent = {
            name for name in wanted - excused if files.lstat(self._objects.path(name)) is None
        }
        if absent:
            self.held_back = absent & {
                name for slip in _slips(self._shelf, slips) for name in slip.held_back
            }

    def _bring(self, names: list[str]) -> None:
        """What cannot be had is left missing, for the verification that follows to name."""
        batch = Batch(self._objects, len(names), linking=True)
        scratch = [batch.scratch_path() for _ in names]
        with ThreadPoolExecutor(THREADS) as pool:
            found = list(pool.map(self._download, names, scratch))
        for name, path, is_good in zip(names, scratch, found, strict=True):
            if is_good:
                with files.opened(path, files.READ) as fd:
                    batch.add(name, os.fstat(fd).st_size, fd, None)
                self.count += 1
        batch.publish()
        self._objects.tidy()

    def _download(self, name: str, path: bytes) -> bool:
        with suppress(IntegrityError):
            self._objects.verify(name)
            return False
        for version in self._versions.get(self._shelf.object(name), ()):
            with open(path, "w+b", opener=files.private) as file:
                self._shelf.remote.get(version, file)
                file.flush()
                if files.digest(file.fileno()) == name:
                    return True
        return False
