"""Byte-exact three-way merge by line. A conflict gives no result, and never markers."""

from collections.abc import Iterator
from typing import NamedTuple

from ambervault.core.diff import diff_lines, split_lines


class _Hunk(NamedTuple):
    """`base[start:end]` becomes `lines`. It could as well lie anywhere from `low` to `high`."""

    low: int
    high: int
    start: int
    end: int
    lines: list[bytes]
    side: int


class Overlap(NamedTuple):
    """A stretch of the base, from `line` on, that the two sides have changed in different ways."""

    line: int
    base: list[bytes]
    ours: list[bytes]
    theirs: list[bytes]


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Apply both sides' edits to `base`, or return None if any of them overlap or touch."""
    lines = split_lines(base)
    merged: list[bytes] = []
    done = 0
    for start, end, versions in _stretches(lines, ours, theirs):
        if len(set(versions)) > 1:
            return None
        merged += [*lines[done:start], versions[0]]
        done = end
    return b"".join(merged + lines[done:])


def overlaps(base: bytes, ours: bytes, theirs: bytes) -> list[Overlap]:
    lines = split_lines(base)
    return [
        Overlap(start + 1, lines[start:end], *map(split_lines, versions))
        for start, end, versions in _stretches(lines, ours, theirs)
        if len(set(versions)) > 1
    ]


def _stretches(
    lines: list[bytes], ours: bytes, theirs: bytes
) -> Iterator[tuple[int, int, list[bytes]]]:
    """Yield each changed stretch, with what each side that has changed it makes of it."""
    hunks = sorted(_hunks(lines, split_lines(ours), 0) + _hunks(lines, split_lines(theirs), 1))
    for group in _touching(hunks):
        start, end = min(hunk.start for hunk in group), max(hunk.end for hunk in group)
        sides = ([hunk for hunk in group if hunk.side == side] for side in (0, 1))
        yield start, end, [_apply(lines, start, end, own) for own in sides if own]


def _hunks(base: list[bytes], side: list[bytes], number: int) -> list[_Hunk]:
    edits = diff_lines(base, side)
    hunks = []
    for index, (start, end, new_start, new_end) in enumerate(edits):
        lines = side[new_start:new_end]
        low, high = start, end
        if start == end or not lines:
            # Among repeated lines, a pure insertion or deletion has several equally good places.
            # Claiming them all makes a conflict of what might otherwise be a wrong merge.
            block = lines or base[start:end]
            floor = edits[index - 1].old_end if index else 0
            ceiling = edits[index + 1].old_start if index + 1 < len(edits) else len(base)
            while low > floor and base[low - 1] == block[(low - start - 1) % len(block)]:
                low -= 1
            while high < ceiling and base[high] == block[(high - end) % len(block)]:
                high += 1
        hunks.append(_Hunk(low, high, start, end, lines, number))
    return hunks


def _touching(hunks: list[_Hunk]) -> list[list[_Hunk]]:
    groups: list[list[_Hunk]] = []
    reach = -1
    for hunk in hunks:
        if hunk.low > reach:
            groups.append([])
        groups[-1].append(hunk)
        reach = max(reach, hunk.high)
    return groups


def _apply(base: list[bytes], start: int, end: int, hunks: list[_Hunk]) -> bytes:
    lines: list[bytes] = []
    for hunk in sorted(hunks, key=lambda hunk: hunk.start):
        lines += base[start : hunk.start] + hunk.lines
        start = hunk.end
    return b"".join(lines + base[start:end])
