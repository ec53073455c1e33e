"""What a path is at one moment."""

import hashlib
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace


class Record(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The base of everything that is stored: immutable, and strict about its fields."""


class Stored(Record, frozen=True):
    """Stands for a list or a text that is kept as an object, so that lines stay short."""

    sha256: str
    size: int


class File(Record, frozen=True, tag="file", gc=False):
    sha256: str
    size: int
    mode: int


class Database(File, frozen=True, tag="database", gc=False):
    """A self-contained snapshot of a SQLite database and its sidecars."""

    pages: str
    """A digest that leaves out the header's counters, which SQLite advances on any write."""


class Symlink(Record, frozen=True, tag="symlink", gc=False):
    target: str


class Directory(Record, frozen=True, tag="directory", gc=False):
    mode: int


class Absent(Record, frozen=True, tag="absent", gc=False):
    pass


UnknownReason = Literal[
    "rebuildable",
    "over_budget",
    "too_large",
    "too_deep",
    "churning",
    "changing",
    "no_space",
    "unreadable",
    "special",
    "inside_unknown",
    "outside",
]

_EXPLANATIONS: dict[UnknownReason, str] = {
    "rebuildable": "a rebuildable folder",
    "over_budget": "a folder over its size budget",
    "too_large": "over the file size limit",
    "too_deep": "nested too deeply",
    "churning": "an ignored file that keeps changing",
    "changing": "it changed while it was being read",
    "no_space": "the vault's disk is below the free-space floor",
    "unreadable": "not readable",
    "special": "not a file, folder or link",
    "inside_unknown": "inside a folder that is skipped",
    "outside": "outside the workspace",
}


class Unknown(Record, frozen=True, tag="unknown", gc=False):
    """Something may be there, and it was not captured."""

    reason: UnknownReason
    mark: str = ""
    """Derived from metadata, so that a change can be named though it cannot be undone."""

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self.reason]


State = File | Database | Symlink | Directory | Absent | Unknown

ABSENT = Absent()
INSIDE_UNKNOWN = Unknown("inside_unknown")
OUTSIDE = Unknown("outside")


def file_of(content: bytes, mode: int) -> File:
    return File(hashlib.sha256(content).hexdigest(), len(content), mode)


def with_executable(file: File, executable: bool) -> File:
    """Set git's one bit of mode, for whoever may read the file."""
    if executable == bool(file.mode & 0o100):
        return file
    mode = file.mode | (file.mode & 0o444) >> 2 if executable else file.mode & ~0o111
    return replace(file, mode=mode)


def same_content(one: File, other: File) -> bool:
    if isinstance(one, Database) and isinstance(other, Database):
        return one.pages == other.pages
    return one.sha256 == other.sha256


def same(one: State, other: State) -> bool:
    if isinstance(one, File) and isinstance(other, File):
        return one.mode == other.mode and same_content(one, other)
    return one == other
