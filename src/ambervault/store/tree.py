"""The last-seen tree, kept in the index with one row for each folder."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from ambervault.core import git, paths
from ambervault.core.changes import Change
from ambervault.core.redaction import is_env_file
from ambervault.core.states import (
    ABSENT,
    INSIDE_UNKNOWN,
    OUTSIDE,
    Absent,
    Directory,
    File,
    State,
    Unknown,
)

SCHEMA = """
CREATE TABLE folders (path TEXT PRIMARY KEY, entries BLOB NOT NULL);
CREATE TABLE landmarks (kind TEXT, path TEXT, PRIMARY KEY (path, kind)) WITHOUT ROWID
"""

Stamp = tuple[int, ...]
"""Metadata that vouches for a state. While it is the same, the file need not be read."""

Entry = tuple[State, Stamp]
Landmark = Literal["unknown", "env", "git"]

_decoder = msgspec.json.Decoder(dict[str, Entry])


class Tree:
    """The root is the entry `.` of the folder `.`. Changes are held back until `flush`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        self._cache: dict[str, dict[str, Entry]] = {}
        self._dirty: set[str] = set()
        self._rows: dict[str, bytes] | None = None

    def preload(self) -> None:
        """Fetch every row at once, which is far quicker if most will be needed."""
        self._rows = dict(self._db.execute("SELECT path, entries FROM folders"))

    def entries(self, folder: str) -> dict[str, Entry]:
        """Return a folder's entries by name, without keeping them in memory."""
        if folder in self._cache:
            return self._cache[folder]
        if self._rows is not None:
            row = self._rows.get(folder)
        else:
            query = "SELECT entries FROM folders WHERE path = ?"
            (row,) = self._db.execute(query, (folder,)).fetchone() or (None,)
        return _decoder.decode(row) if row else {}

    def _cached(self, folder: str) -> dict[str, Entry]:
        if folder not in self._cache:
            self._cache[folder] = self.entries(folder)
        return self._cache[folder]

    def entry(self, path: str) -> Entry | None:
        folder, name = paths.split(path)
        return self._cached(folder).get(name)

    def state(self, path: str) -> State:
        if entry := self.entry(path):
            return entry[0]
        if paths.is_outside(path):
            return OUTSIDE
        for folder in paths.ancestors(path):
            if entry := self.entry(folder):
                return INSIDE_UNKNOWN if isinstance(entry[0], Unknown) else ABSENT
        return ABSENT

    def children(self, folder: str) -> list[str]:
        return [paths.join(folder, name) for name in self._cached(folder) if name != paths.ROOT]

    def below(self, folder: str) -> Iterator[tuple[str, Entry]]:
        for name, entry in self.entries(folder).items():
            if name != paths.ROOT:
                path = paths.join(folder, name)
                yield path, entry
                if isinstance(entry[0], Directory):
                    yield from self.below(path)

    def folder_count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM folders").fetchone()[0])

    def landmarks(self, kind: Landmark) -> list[str]:
        """Return the paths of one of the few kinds that are needed without a walk."""
        rows = self._db.execute("SELECT path FROM landmarks WHERE kind = ? ORDER BY path", (kind,))
        return [path for (path,) in rows]

    def apply(self, changes: Iterable[Change]) -> None:
        for change in changes:
            path, after = change.path, change.after
            folder, name = paths.split(path)
            entries = self._cached(folder)
            self._dirty.add(folder)
            before = entries.pop(name, None)
            if before and (kind := _landmark(path, name, before[0])):
                self._db.execute("DELETE FROM landmarks WHERE path = ? AND kind = ?", (path, kind))
            if isinstance(after, Absent) or (
                isinstance(after, Unknown) and after == INSIDE_UNKNOWN
            ):
                continue
            entries[name] = (after, ())
            if kind := _landmark(path, name, after):
                self._db.execute("INSERT OR IGNORE INTO landmarks VALUES (?, ?)", (kind, path))

    def restamp(self, stamps: Iterable[tuple[str, Stamp]]) -> None:
        for path, stamp in stamps:
            folder, name = paths.split(path)
            entries = self._cached(folder)
            if name in entries:
                entries[name] = (entries[name][0], stamp)
                self._dirty.add(folder)

    @property
    def is_dirty(self) -> bool:
        return bool(self._dirty)

    def flush(self) -> None:
        folders = [(folder, self._cache[folder]) for folder in sorted(self._dirty)]
        self._db.executemany(
            "INSERT OR REPLACE INTO folders VALUES (?, ?)",
            ((folder, msgspec.json.encode(entries)) for folder, entries in folders if entries),
        )
        self._db.executemany(
            "DELETE FROM folders WHERE path = ?",
            ((folder,) for folder, entries in folders if not entries),
        )
        self.forget()

    def forget(self) -> None:
        self._cache.clear()
        self._dirty.clear()
        self._rows = None


def _landmark(path: str, name: str, state: State) -> Landmark | None:
    if name == ".git" and git.git_folder(path) == path:
        return "git"
    if isinstance(state, Unknown):
        return "unknown"
    return (
        "env" if "env" in name.lower() and isinstance(state, File) and is_env_file(name) else None
    )
