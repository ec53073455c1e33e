"""The scan observer: compares the workspace's metadata with the last-seen tree."""

import errno
import os
import time
from collections.abc import Container
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from msgspec import Struct

from ambervault.capture import native
from ambervault.capture.scope import Scope, is_rebuildable
from ambervault.core import paths
from ambervault.core.limits import MAX_DEPTH
from ambervault.core.states import (
    ABSENT,
    INSIDE_UNKNOWN,
    Directory,
    File,
    State,
    Symlink,
    Unknown,
    UnknownReason,
)
from ambervault.store.store import Store
from ambervault.store.tree import Entry, Stamp
from ambervault.system import files

MODE, SIZE, MTIME, CTIME, INODE, LINKS, STAMP_LENGTH = range(7)
"""A stamp is mode, size, mtime, ctime, inode and link count; a database adds its sidecars'."""

_FINE_MARGIN = 50 * 10**6
_COARSE_MARGIN = 2 * 10**9
_Listing = dict[str, Stamp]


class Finding(Struct, gc=False):
    """A path that may have changed. While `after` is None, its content has yet to be read."""

    path: str
    before: State
    after: State | None
    stamp: Stamp = ()
    linked: bool = False
    sidecar_of: str | None = None


class _Weight(Struct, gc=False):
    count: int = 0
    size: int = 0


class _Skip(Exception):
    def __init__(self, reason: UnknownReason) -> None:
        self.reason = reason


def mark_of(stamp: Stamp) -> str:
    return "-".join(f"{number:x}" for number in stamp)


class Scan:
    """One pass. With a `focus`, a known folder is entered only if the focus holds it."""

    def __init__(self, store: Store, scope: Scope, focus: Container[str] | None = None) -> None:
        self._store = store
        self._tree = store.tree
        self._scope = scope
        self._focus = focus
        self._started = time.time_ns()
        self._findings: list[Finding] = []
        skipped = (self._tree.state(path) for path in self._tree.landmarks("unknown"))
        self._skipped_folders = {
            state.mark.partition(":")[0]: state.reason
            for state in skipped
            if isinstance(state, Unknown) and state.reason in ("rebuildable", "over_budget")
        }

    def run(self) -> list[Finding]:
        before = self._tree.state(paths.ROOT)
        status = files.lstat(self._store.root)
        if status is None:
            self._found(paths.ROOT, before, ABSENT)
        elif S_ISDIR(status.st_mode):
            self._folder(None, self._store.root, paths.ROOT, _stamp(status), before)
        else:
            self._found(paths.ROOT, before, Unknown("special"))
        return self._findings

    def trusted(self, stamp: Stamp) -> Stamp:
        """Spoil a stamp so recent that a later write could leave it the same."""
        for ctime in stamp[CTIME::STAMP_LENGTH]:
            if self._started - ctime < (_FINE_MARGIN if ctime % 10**9 else _COARSE_MARGIN):
                return (*stamp[:CTIME], 0, *stamp[CTIME + 1 :])
        return stamp

    def _found(self, path: str, before: State, after: State, stamp: Stamp = ()) -> None:
        if stamp or after != before:
            self._findings.append(Finding(path, before, after, stamp))
        if isinstance(before, Directory) and not isinstance(after, Directory):
            self._lose_contents(path, INSIDE_UNKNOWN if isinstance(after, Unknown) else ABSENT)

    def _lose_contents(self, folder: str, after: State) -> None:
        self._findings += (
            Finding(path, state, after, linked=_is_linked(stamp))
            for path, (state, stamp) in self._tree.below(folder)
        )

    def _folder(
        self, at: int | None, name: bytes, path: str, stamp: Stamp, before: State
    ) -> _Weight:
        start = len(self._findings)
        mark = mark_of((stamp[INODE], stamp[MTIME]))  # a rename leaves both alone
        after: State
        try:
            with files.opened(name, files.FOLDER, at=at) as fd:
                try:
                    self._check_folder(fd, path, mark, before)
                    self._found(path, before, Directory(S_IMODE(stamp[MODE])))
                    return self._contents(fd, path, before)
                except _Skip as skip:
                    if skip.reason == "over_budget":
                        mark += f":{_fingerprint(fd, paths.depth(path)) % 2**64:x}"
                    after = Unknown(skip.reason, mark)
        except OSError as error:
            if error.errno == errno.ENOENT:
                after = ABSENT
            elif error.errno in files.GONE or error.errno in files.DENIED:
                after = Unknown("changing" if error.errno in files.GONE else "unreadable", mark)
            else:
                raise
        del self._findings[start:]
        self._found(path, before, after)
        return _Weight()

    def _check_folder(self, fd: int, path: str, mark: str, before: State) -> None:
        """Raise if a folder is to be skipped unentered. One that is captured stays so here."""
        if path == paths.ROOT or isinstance(before, Directory):
            return
        if paths.depth(path) > MAX_DEPTH:
            raise _Skip("too_deep")
        was = before.reason if isinstance(before, Unknown) else None
        if not self._scope.fresh:
            # A skipped folder stays skipped when renamed, or undo would take it for a new one.
            reason = (
                was if was in ("rebuildable", "over_budget") else self._skipped_folders.get(mark)
            )
            if reason:
                raise _Skip(reason)
        if is_rebuildable(path, os.listdir(fd), fd):
            raise _Skip("rebuildable")

    def _contents(self, fd: int, folder: str, was: State) -> _Weight:
        listing = _list(fd)
        seen = self._tree.entries(folder) if isinstance(was, Directory) else {}
        unseen: Entry = (INSIDE_UNKNOWN if isinstance(was, Unknown) else ABSENT, ())
        prefix = "" if folder == paths.ROOT else folder + "/"
        budgeted = bool(prefix) and (self._scope.fresh or not isinstance(was, Directory))
        sidecars = _join_units(listing)
        weight = self._weigh_files(prefix, listing) if budgeted else _Weight()
        self._check_budget(budgeted, folder, weight)
        for name, stamp in listing.items():
            entry = seen.get(name, unseen)
            if entry[1] == stamp:
                continue
            path = prefix + name
            if not S_ISDIR(stamp[MODE]):
                main = sidecars.get(name)
                self._other(fd, name, path, stamp, entry, main and prefix + main)
            elif self._focus is None or path in self._focus or _is_new(entry, unseen):
                below = self._folder(fd, paths.to_bytes(name), path, stamp, entry[0])
                weight.count += below.count
                weight.size += below.size
                self._check_budget(budgeted, folder, weight)
        for name in seen.keys() - listing.keys() - {paths.ROOT}:
            state, stamp = seen[name]
            self._findings.append(Finding(prefix + name, state, ABSENT, linked=_is_linked(stamp)))
            if isinstance(state, Directory):
                self._lose_contents(prefix + name, ABSENT)
        return weight

    def _check_budget(self, budgeted: bool, folder: str, weight: _Weight) -> None:
        if budgeted and self._scope.is_over_budget(folder, weight.count, weight.size):
            raise _Skip("over_budget")

    def _other(
        self, fd: int, name: str, path: str, stamp: Stamp, entry: Entry, main: str | None
    ) -> None:
        before = entry[0]
        if S_ISLNK(stamp[MODE]):
            self._found(path, before, *_read_link(fd, name, stamp))
        elif not S_ISREG(stamp[MODE]):
            self._found(path, before, Unknown("special"))
        else:
            reason = self._scope.skips_file(path, stamp[SIZE], before)
            after = Unknown(reason, mark_of(stamp)) if reason else None
            linked = _is_linked(stamp) or (isinstance(before, File) and _is_linked(entry[1]))
            self._findings.append(Finding(path, before, after, stamp, linked, main))
            if isinstance(before, Directory):
                self._lose_contents(path, ABSENT)

    def _weigh_files(self, prefix: str, listing: _Listing) -> _Weight:
        """Count what would be stored. A file over the size limit is skipped on its own."""
        limit = self._scope.size_limit(prefix + "_")
        sizes = [stamp[SIZE] for stamp in listing.values() if S_ISREG(stamp[MODE])]
        return _Weight(len(listing), sum(size for size in sizes if size <= limit))


def _fingerprint(fd: int, depth: int) -> int:
    """Sum up a skipped folder's metadata, so that a change within it is at least named."""
    listing = _list(fd)
    total = sum(map(hash, listing.values()))
    for name, stamp in listing.items():
        if S_ISDIR(stamp[MODE]) and depth < MAX_DEPTH:
            try:
                with files.opened(paths.to_bytes(name), files.FOLDER, at=fd) as below:
                    total += _fingerprint(below, depth + 1)
            except OSError as error:
                if error.errno not in files.GONE | files.DENIED:
                    raise
    return total


def _stamp(s: os.stat_result) -> Stamp:
    return (s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino, s.st_nlink)


def _is_linked(stamp: Stamp) -> bool:
    return bool(stamp) and stamp[LINKS] > 1


def _is_new(entry: Entry, unseen: Entry) -> bool:
    return entry is unseen or not isinstance(entry[0], Directory | Unknown)


def _list(fd: int) -> _Listing:
    listing = {}
    with os.scandir(fd) as entries:
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            name = entry.name
            if not name.isascii() or "\\" in name:
                name = paths.spell(os.fsencode(name))
            listing[name] = _stamp(status)
    return listing


def _join_units(listing: _Listing) -> dict[str, str]:
    """Find what may be SQLite sidecars, and add their stamps to their database's.

    A commit can change the WAL alone. Returns each sidecar's name with that of its database.
    """
    sidecars = {}
    for name in sorted(name for name in listing if name.endswith(native.SIDECARS)):
        main = name.rpartition("-")[0]
        stamp = listing.get(main)
        regular = stamp and S_ISREG(stamp[MODE]) and S_ISREG(listing[name][MODE])
        if stamp and regular and native.may_be_database(stamp[SIZE]):
            sidecars[name] = main
            if listing[name][SIZE] and not name.endswith("-shm"):
                listing[main] = stamp + listing[name]
    return sidecars


def _read_link(fd: int, name: str, stamp: Stamp) -> tuple[State, Stamp]:
    try:
        return Symlink(paths.spell(os.readlink(paths.to_bytes(name), dir_fd=fd))), stamp
    except FileNotFoundError:
        return ABSENT, ()
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return Unknown("changing"), ()
