"""Applying a file's hunks. Each must have one right place; there is no fuzz."""

import codecs
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ambervault.core.diff import split_lines
from ambervault.core.diff_reader import ReadHunk, bad_diff
from ambervault.core.errors import RefusedError, stale


class _Splice(NamedTuple):
    start: int
    end: int
    lines: list[bytes]
    hunk: int


def apply_hunks(path: str, content: bytes, hunks: Sequence[ReadHunk]) -> bytes:
    """Apply hunks. If they take no notice of the file's line ends or BOM, those are kept."""
    noticed = any(line[1:].startswith(codecs.BOM_UTF8) for hunk in hunks for line in hunk.lines)
    mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) and not noticed else b""
    file = _File(path, split_lines(content[len(mark) :]))
    splices = sorted((s for hunk in hunks for s in file.splices(hunk)), key=lambda s: s[:2])
    lines: list[bytes] = []
    done = 0
    for splice in splices:
        if splice.start < done:
            raise bad_diff(splice.hunk, "starts a hunk that overlaps another")
        lines += file.lines[done : splice.start] + splice.lines
        done = splice.end
    lines += file.lines[done:]
    ended = [line if line.endswith(b"\n") else line + file.line_end for line in lines[:-1]]
    result = b"".join(ended + lines[-1:])
    return mark + result if result else b""


def _bare(line: bytes) -> bytes:
    return line.removesuffix(b"\n").removesuffix(b"\r")


class _File:
    def __init__(self, path: str, lines: list[bytes]) -> None:
        self.lines = lines
        self.line_end = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
        self._path = path
        self._bare = [_bare(line) for line in lines]
        self._drift = 0

    @cached_property
    def _places(self) -> dict[bytes, list[int]]:
        places = defaultdict(list)
        for index, line in enumerate(self._bare):
            places[line].append(index)
        return places

    def splices(self, hunk: ReadHunk) -> Iterator[_Splice]:
        old = [line[1:] for line in hunk.lines if line[:1] != b"+"]
        at = self._locate(hunk, [_bare(line) for line in old])
        found = self.lines[at : at + len(old)]
        unended = bool(found) and old[-1].endswith(b"\n") and not found[-1].endswith(b"\n")
        convert = any(
            ours.endswith(b"\r\n") != theirs.endswith(b"\r\n") and ours.endswith(b"\n")
            for ours, theirs in zip(found, old, strict=True)
        ) or ((not old or (unended and len(old) == 1)) and self.line_end == b"\r\n")
        start = at
        added: list[bytes] = []
        for line in (*hunk.lines, b" "):
            if line[:1] == b"+":
                ended = convert and line.endswith(b"\n")
                added.append(_bare(line[1:]) + self.line_end if ended else line[1:])
            elif line[:1] == b"-":
                at += 1
            else:
                if added and unended and at == len(self.lines):
                    added[-1] = _bare(added[-1])
                if added or start < at:
                    yield _Splice(start, at, added, hunk.line)
                start = at = at + 1
                added = []

    def _locate(self, hunk: ReadHunk, old: list[bytes]) -> int:
        where = f"The hunk at line {hunk.line} of the diff"
        if not old:
            if not self.lines:
                return 0
            if (
                hunk.start is None
                or not hunk.counted
                or self._drift
                or hunk.start > len(self.lines)
            ):
                raise bad_diff(
                    hunk.line, "starts a hunk with no context or line number to place it"
                )
            return hunk.start
        stated = set() if hunk.start is None else {hunk.start - 1, hunk.start - 1 + self._drift}
        fitting = [at for at in stated if at >= 0 and self._bare[at : at + len(old)] == old]
        if len(fitting) == 1:
            return fitting[0]
        offset = min(range(len(old)), key=lambda n: len(self._places.get(old[n], ())))
        starts = (place - offset for place in self._places.get(old[offset], ()) if place >= offset)
        matches = (at for at in starts if self._bare[at : at + len(old)] == old)
        first, second = next(matches, None), next(matches, None)
        if first is None:
            raise stale(f"{where} does not match {self._path}.")
        if second is not None:
            raise RefusedError(
                "ambiguous_hunk",
                f"{where} fits {self._path} at both line {first + 1} and line {second + 1}.",
                "Give it more context, or its true line number.",
            )
        self._drift = 0 if hunk.start is None else first - (hunk.start - 1)
        return first
