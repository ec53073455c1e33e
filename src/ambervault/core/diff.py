"""Line differences between two byte strings."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

_EXACT_CELLS = 1 << 22
"""Up to this many line pairs are compared outright, with no search for anchors."""
_MATRIX_CELLS = 1 << 28
"""The exact comparison keeps a bit for each pair."""
_MAX_CELLS = 1 << 36
"""Past this, a stretch with no unique line counts as replaced whole."""


class Edit(NamedTuple):
    """`old[old_start:old_end]` becomes `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def is_binary(content: bytes) -> bool:
    return b"\0" in content


def split_lines(content: bytes) -> list[bytes]:
    """Split after each line feed and nowhere else, so that joining gives the same bytes."""
    *ended, last = content.split(b"\n")
    lines = [line + b"\n" for line in ended]
    return [*lines, last] if last else lines


def diff_lines(old: Sequence[bytes], new: Sequence[bytes]) -> list[Edit]:
    """Return the edits from `old` to `new`, in order, with unchanged lines between them."""
    numbers: dict[bytes, int] = {}
    a = [numbers.setdefault(line, len(numbers)) for line in old]
    b = [numbers.setdefault(line, len(numbers)) for line in new]
    edits: list[Edit] = []
    for edit in _compare(a, b, Edit(0, len(a), 0, len(b)), rounds=4):
        if edits and edits[-1].old_end == edit.old_start:
            edits[-1] = edits[-1]._replace(old_end=edit.old_end, new_end=edit.new_end)
        else:
            edits.append(edit)
    return edits


def _compare(a: list[int], b: list[int], span: Edit, rounds: int) -> Iterator[Edit]:
    a0, a1, b0, b1 = span
    while a0 < a1 and b0 < b1 and a[a0] == b[b0]:
        a0, b0 = a0 + 1, b0 + 1
    while a0 < a1 and b0 < b1 and a[a1 - 1] == b[b1 - 1]:
        a1, b1 = a1 - 1, b1 - 1
    if a0 == a1 and b0 == b1:
        return
    left, right = a[a0:a1], b[b0:b1]
    cells = len(left) * len(right)
    if cells > _EXACT_CELLS and rounds and (anchors := _anchors(left, right)):
        for (i0, j0), (i1, j1) in pairwise([(-1, -1), *anchors, (len(left), len(right))]):
            if i1 - i0 > 1 or j1 - j0 > 1:
                yield from _compare(
                    a, b, Edit(a0 + i0 + 1, a0 + i1, b0 + j0 + 1, b0 + j1), rounds - 1
                )
    elif cells > _MAX_CELLS or set(left).isdisjoint(right):
        yield Edit(a0, a1, b0, b1)
    else:
        for i0, i1, j0, j1 in _exact(left, right):
            yield Edit(a0 + i0, a0 + i1, b0 + j0, b0 + j1)


def _exact(a: list[int], b: list[int]) -> Iterator[Edit]:
    from rapidfuzz.distance import Indel, Levenshtein

    if len(a) * len(b) <= _MATRIX_CELLS:
        opcodes = Indel.opcodes(a, b)
    else:
        opcodes = Levenshtein.opcodes(a, b, score_hint=64)  # banded, and linear in memory
    for op in opcodes:
        if op.tag != "equal":
            yield Edit(op.src_start, op.src_end, op.dest_start, op.dest_end)


def _anchors(a: list[int], b: list[int]) -> list[tuple[int, int]]:
    """Pair the lines that occur once on each side, and keep the longest run that is in order."""
    in_a, in_b = Counter(a), Counter(b)
    place = {line: j for j, line in enumerate(b) if in_b[line] == 1 and in_a.get(line) == 1}
    pairs = [(i, place[line]) for i, line in enumerate(a) if line in place]
    ends: list[int] = []
    lengths = []
    for _, j in pairs:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(run) - 1:
            run.append(pair)
    return run[::-1]
