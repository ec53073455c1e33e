"""Recognising renames. A scan sees only that one path went and another came."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ambervault.core.changes import Change
from ambervault.core.errors import IntegrityError
from ambervault.core.limits import MIB
from ambervault.core.reversal import Contents
from ambervault.core.states import Absent, File, Unknown

_MIN_SIMILARITY = 0.5
_MAX_COMPARISONS = 250_000
_MAX_COMPARED_BYTES = 32 * MIB


class Rename(NamedTuple):
    source: str
    destination: str


class _Side:
    """The files that went, or those that came."""

    def __init__(self) -> None:
        self.files: dict[str, File] = {}
        self.by_digest: defaultdict[str, list[str]] = defaultdict(list)
        self.by_name: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self.by_tail: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, path: str, file: File, *, may_differ: bool) -> None:
        self.by_digest[file.sha256].append(path)
        self.by_name[file.sha256, path.rpartition("/")[2]].append(path)
        if may_differ:
            self.files[path] = file
            for tail in _tails(path):
                self.by_tail[tail].append(path)


class Renames:
    """Pairs paths on demand: by equal content, or else by sharing half of their lines."""

    def __init__(self, changes: Mapping[str, Sequence[Change]], contents: Contents) -> None:
        self._changes = changes
        self._contents = contents
        self._sides: tuple[_Side, _Side] | None = None
        self._partners: dict[str, str | None] = {}
        self._lines: dict[str, frozenset[bytes]] = {}
        self._comparisons_left = _MAX_COMPARISONS
        self._bytes_left = _MAX_COMPARED_BYTES

    def of(self, path: str) -> Rename | None:
        """Return the rename that a path is an end of. Each end must be the other's best match."""
        partner = self._partner(path)
        if partner is None or self._partner(partner) != path:
            return None
        return Rename(path, partner) if self._gone(path) else Rename(partner, path)

    def _gone(self, path: str) -> File | None:
        changes = self._changes.get(path)
        if not changes or not isinstance(changes[-1].after, Absent):
            return None
        return _with_content(changes[-1].before) if isinstance(changes[0].before, File) else None

    def _come(self, path: str) -> File | None:
        changes = self._changes.get(path)
        if not changes or not isinstance(changes[-1].after, File):
            return None
        return _with_content(changes[0].after)

    def _is_created(self, path: str) -> bool:
        return isinstance(self._changes[path][0].before, Absent)

    def _both_sides(self) -> tuple[_Side, _Side]:
        if self._sides is None:
            self._sides = gone, come = _Side(), _Side()
            for path in self._changes:
                if file := self._gone(path):
                    gone.add(path, file, may_differ=True)
                elif file := self._come(path):
                    come.add(path, file, may_differ=self._is_created(path))
        return self._sides

    def _partner(self, path: str) -> str | None:
        if path not in self._partners:
            self._partners[path] = self._search(path)
        return self._partners[path]

    def _search(self, path: str) -> str | None:
        gone = self._gone(path)
        file = gone or self._come(path)
        if file is None:
            return None
        others = self._both_sides()[1 if gone else 0]
        name = path.rpartition("/")[2]
        equal = others.by_name.get((file.sha256, name)) or others.by_digest.get(file.sha256, [])
        if len(equal) == 1:
            return equal[0]
        if equal:
            return self._best(len(equal), ((_shared_tail(path, other), other) for other in equal))
        if not gone and not self._is_created(path):
            return None
        # Where a whole folder was renamed, the ends of the paths match. That spares a search.
        alike = next((others.by_tail[t] for t in _tails(path) if t in others.by_tail), [])
        if len(alike) == 1 and self._similarity(file, others.files[alike[0]]) >= _MIN_SIMILARITY:
            return alike[0]
        scores = ((self._similarity(file, like), other) for other, like in others.files.items())
        return self._best(
            len(others.files), (pair for pair in scores if pair[0] >= _MIN_SIMILARITY)
        )

    def _best(self, cost: int, scored: Iterable[tuple[float, str]]) -> str | None:
        """Return the one best candidate. A tie is no evidence of anything."""
        if cost > self._comparisons_left:
            return None
        self._comparisons_left -= cost
        ranked = sorted(scored, reverse=True)
        if not ranked or (len(ranked) > 1 and ranked[0][0] == ranked[1][0]):
            return None
        return ranked[0][1]

    def _similarity(self, one: File, other: File) -> float:
        if min(one.size, other.size) * 4 < max(one.size, other.size):
            return 0
        ours, theirs = self._lines_of(one), self._lines_of(other)
        return len(ours & theirs) / max(len(ours), len(theirs), 1)

    def _lines_of(self, file: File) -> frozenset[bytes]:
        if file.sha256 not in self._lines:
            text = None
            if file.size <= self._bytes_left:
                self._bytes_left -= file.size
                try:
                    text = self._contents.text(file)
                except IntegrityError:
                    text = None  # reported for its own path, if that is to be restored
            self._lines[file.sha256] = frozenset(filter(bytes.strip, (text or b"").split(b"\n")))
        return self._lines[file.sha256]


class LostFiles:
    """Files whose earlier content an undo does not bring back. Each is given by its changes."""

    def __init__(self, lost: Iterable[Sequence[Change]]) -> None:
        self._by_digest: dict[str, str] = {}
        self._by_stem: dict[str, str] = {}
        for changes in lost:
            path, before = changes[0].path, changes[0].before
            if file := _with_content(before):
                self._by_digest[file.sha256] = path
            elif isinstance(before, Unknown) and before.reason != "rebuildable":
                self._by_stem[_stem(path)] = path

    def source_of(self, path: str, file: File) -> str | None:
        """Match by content, or, where that is not known, as `data.csv.gz` matches `data.csv`."""
        return self._by_digest.get(file.sha256) or self._by_stem.get(_stem(path))


def _stem(path: str) -> str:
    name = path.rpartition("/")[2]
    return name[0] + name[1:].partition(".")[0]


def _with_content(state: object) -> File | None:
    """Empty files are all alike, so they are never paired."""
    return state if isinstance(state, File) and state.size else None


def _tails(path: str) -> Iterator[str]:
    """Yield `a/b/c`, `b/c` and `c`."""
    while path:
        yield path
        path = path.partition("/")[2]


def _shared_tail(one: str, other: str) -> int:
    pairs = list(zip(reversed(one.split("/")), reversed(other.split("/")), strict=False))
    return next((count for count, (a, b) in enumerate(pairs) if a != b), len(pairs))
