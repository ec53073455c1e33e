"""The scan observer: compares the workspace's metadata with the last-seen tree."""

import errno
import os
import time
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from msgspec import Struct

from ambervault.capture import native
from ambervault.capture.scope import Scope, is_rebuildable, is_rebuildable_by_name
from ambervault.capture.stamps import (
    CTIME,
    INODE,
    LINKS,
    MODE,
    MTIME,
    SIZE,
    STAMP_LENGTH,
    mark_of,
    stamp_of,
)
from ambervault.core import paths
from ambervault.core.focus import Focus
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

_FINE_MARGIN = 50 * 10**6
_COARSE_MARGIN = 2 * 10**9
_LASTING = ("rebuildable", "over_budget")
_UNSEEN: Entry = (ABSENT, ())
_UNSEEN_IN_UNKNOWN: Entry = (INSIDE_UNKNOWN, ())

_Listing = dict[str, Stamp]
_Weight = tuple[int, int]


class Finding(Struct, gc=False):
    """A path that may have changed. While `after` is None, its content has yet to be read."""

    path: str
    before: State
    after: State | None
    stamp: Stamp = ()
    linked: bool = False
    sidecar_of: str | None = None


class _Skip(Exception):
    def __init__(self, reason: UnknownReason) -> None:
        self.reason = reason


class Scan:
    """One pass. With a `focus`, a known folder is entered only if the focus holds it."""

    def __init__(self, store: Store, scope: Scope, focus: Focus | None = None) -> None:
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
            if isinstance(state, Unknown) and state.reason in _LASTING
        }

    def run(self) -> list[Finding]:
        if self._focus is None:
            self._tree.preload()
        before = self._tree.state(paths.ROOT)
        status = files.lstat(self._store.root)
        if status is None:
            self._found(paths.ROOT, before, ABSENT)
        elif S_ISDIR(status.st_mode):
            self._folder(None, self._store.root, paths.ROOT, stamp_of(status), before)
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
        """Scan a folder. Return how many entries and bytes of it would be stored."""
        start = len(self._findings)
        after: State
        try:
            fd = os.open(name, files.FOLDER, dir_fd=at)
            try:
                return self._enter(fd, path, stamp, before)
            except _Skip as skip:
                mark = _folder_mark(stamp)
                if skip.reason == "over_budget":
                    mark += f":{_fingerprint(fd, paths.depth(path)) % 2**64:x}"
                after = Unknown(skip.reason, mark)
            finally:
                os.close(fd)
        except OSError as error:
            if error.errno == errno.ENOENT:
                after = ABSENT
            elif error.errno in files.GONE | files.DENIED:
                gone = error.errno in files.GONE
                after = Unknown("changing" if gone else "unreadable", _folder_mark(stamp))
            else:
                raise
        del self._findings[start:]
        self._found(path, before, after)
        return 0, 0

    def _enter(self, fd: int, path: str, stamp: Stamp, before: State) -> _Weight:
        mode = S_IMODE(stamp[MODE])
        if isinstance(before, Directory):  # a captured folder is given up only for its size
            if mode != before.mode:
                self._found(path, before, Directory(mode))
            names = self._focus.names(path) if self._focus else None
            names = names and _with_units(names)
            return self._contents(fd, path, self._list(fd, path, names), before, names)
        if path != paths.ROOT and (reason := self._reason_to_skip(path, stamp, before)):
            raise _Skip(reason)
        listing = self._list(fd, path, None)
        if path != paths.ROOT and is_rebuildable(listing, fd):
            raise _Skip("rebuildable")
        self._findings.append(Finding(path, before, Directory(mode)))
        return self._contents(fd, path, listing, before, None)

    def _list(self, fd: int, path: str, names: set[str] | None) -> _Listing:
        if names is not None:
            statuses = ((name, files.lstat(paths.to_bytes(name), at=fd)) for name in names)
            return {name: stamp_of(status) for name, status in statuses if status}
        if self._store.watch is not None:
            self._store.watch.entering(fd, path)
        return _list(fd)

    def _reason_to_skip(self, path: str, stamp: Stamp, before: State) -> UnknownReason | None:
        if paths.depth(path) > MAX_DEPTH:
            return "too_deep"
        if is_rebuildable_by_name(path):
            return "rebuildable"
        if self._scope.fresh:
            return None
        if isinstance(before, Unknown) and before.reason in _LASTING:
            return before.reason
        # A skipped folder stays skipped when renamed, or undo would take it for a new one.
        return self._skipped_folders.get(_folder_mark(stamp))

    def _contents(
        self, fd: int, folder: str, listing: _Listing, was: State, names: set[str] | None
    ) -> _Weight:
        known = isinstance(was, Directory)
        seen = self._tree.entries(folder) if known else {}
        unseen = _UNSEEN_IN_UNKNOWN if isinstance(was, Unknown) else _UNSEEN
        prefix = "" if folder == paths.ROOT else folder + "/"
        sidecars = _join_units(listing)
        budgeted = prefix and (self._scope.fresh or not known)
        count, size = self._weigh(folder, listing) if budgeted else (0, 0)
        for name, stamp in listing.items():
            entry = seen.get(name, unseen)
            if entry[1] == stamp:
                continue
            path = prefix + name
            if not S_ISDIR(stamp[MODE]):
                main = sidecars.get(name)
                self._other(fd, name, path, stamp, entry, main and prefix + main)
            elif self._focus is None or self._focus.enters(path) or _is_new(entry):
                below = self._folder(fd, paths.to_bytes(name), path, stamp, entry[0])
                count, size = count + below[0], size + below[1]
                if budgeted and self._scope.is_over_budget(folder, count, size):
                    raise _Skip("over_budget")
        covered = seen.keys() if names is None else seen.keys() & names
        if covered != listing.keys():
            self._vanished(prefix, seen, covered - listing.keys() - {paths.ROOT})
        return count, size

    def _vanished(self, prefix: str, seen: dict[str, Entry], names: set[str]) -> None:
        for name in sorted(names):
            state, stamp = seen[name]
            self._findings.append(Finding(prefix + name, state, ABSENT, linked=_is_linked(stamp)))
            if isinstance(state, Directory):
                self._lose_contents(prefix + name, ABSENT)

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

    def _weigh(self, folder: str, listing: _Listing) -> _Weight:
        """Weigh a folder's own files. One over the size limit is skipped alone, and not counted."""
        limit = self._scope.size_limit(folder)
        size = sum([s[SIZE] for s in listing.values() if s[SIZE] <= limit and S_ISREG(s[MODE])])
        if self._scope.is_over_budget(folder, len(listing), size):
            raise _Skip("over_budget")
        return len(listing), size


def _folder_mark(stamp: Stamp) -> str:
    return mark_of((stamp[INODE], stamp[MTIME]))  # a rename leaves both alone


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


def _is_linked(stamp: Stamp) -> bool:
    return bool(stamp) and stamp[LINKS] > 1


def _is_new(entry: Entry) -> bool:
    return entry is _UNSEEN_IN_UNKNOWN or not isinstance(entry[0], Directory | Unknown)


def _list(fd: int) -> _Listing:
    listing = {}
    for name in os.listdir(fd):
        try:
            listing[name] = stamp_of(os.lstat(name, dir_fd=fd))
        except FileNotFoundError:
            continue
    names = "".join(listing)
    if names.isascii() and "\\" not in names:
        return listing
    return {paths.spell(os.fsencode(name)): stamp for name, stamp in listing.items()}


def _with_units(names: set[str]) -> set[str]:
    """Add what would make a database's unit whole, should one of these be part of one."""
    mains = {name.rpartition("-")[0] if name.endswith(native.SIDECARS) else name for name in names}
    units = (main + suffix for main in mains - {"", ".", ".."} for suffix in ("", *native.SIDECARS))
    return names.union(name for name in units if len(name.encode()) < 256)


def _join_units(listing: _Listing) -> dict[str, str]:
    """Find what may be SQLite sidecars, and add their stamps to their database's.

    A commit can change the WAL alone. Returns each sidecar's name with that of its database.
    """
    if "-" not in "".join(listing):
        return {}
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
