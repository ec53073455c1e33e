"""What the diff pane and the preview show, line by line."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text

from ambervault import Edit, FileDiff, PathResult, RowConflict, RowDiff, ThreeWay, words

if TYPE_CHECKING:
    from rich.syntax import Syntax

_WIDEST = 2000
_SIGNS = {"+": "bold green", "-": "bold red", "~": "bold yellow"}
_TINTS = {"+": "on #12301c", "-": "on #3a1618"}
_RESULTS = {"conflict": "bold red", "unrecoverable": "bold red", "skipped": "bold yellow"}
_VERBS = {"restored": "restore", "merged": "merge", "removed": "remove", "skipped": "skip"}
_SIDE_LINES = 12


class Code(NamedTuple):
    """A line of a hunk. It is decoded and highlighted only when it comes into view."""

    path: str
    old: int | None
    new: int | None
    raw: bytes


Line = Text | Code


def plain(text: str, style: str = "") -> Text:
    return Text.assemble((words.printable(text).expandtabs(4), style))


@lru_cache(maxsize=32)
def _highlighter(path: str) -> "Syntax":
    from rich.syntax import Syntax

    lexer = Syntax("", Syntax.guess_lexer(path)).lexer  # a name would be looked up for each line
    return Syntax("", lexer or "text", theme="ansi_dark")


@lru_cache(maxsize=1024)
def _code(line: Code) -> Text:
    sign, content = chr(line.raw[0]), words.line_of(line.raw[1:_WIDEST]).expandtabs(4)
    text = _highlighter(line.path).highlight(content)[: len(content)]
    numbers = f"{line.old or '':>5} {line.new or '':>5} "
    whole = Text.assemble((numbers, "dim"), (sign, _SIGNS.get(sign, "")), " ", text, " " * 200)
    whole.stylize(_TINTS.get(sign, ""))
    return whole


def render(line: Line) -> Text:
    return _code(line) if isinstance(line, Code) else line


def of_edits(edits: Sequence[Edit]) -> list[Line]:
    lines, first = list[Line](), 1
    for edit in edits:
        loud = edit.attribution in ("ungated", "ambiguous")
        who, *facts = edit.provenance()
        lines.append(plain(f"■ {who}", "bold reverse yellow" if loud else "bold"))
        shown = [words.local_time(edit.at)[11:], *facts[:2]]
        lines += (
            plain(f"  {f}", "yellow" if loud else "dim") for f in (" · ".join(shown), *facts[2:])
        )
        if edit.is_quarantined:
            lines.append(
                plain("  QUARANTINED: bytes were written round a lease", "bold reverse red")
            )
        if edit.fault:
            lines.append(plain(f"  {edit.fault}", "bold red"))
        lines += of_diffs(edit.diffs, first)
        first += sum(len(diff.hunks) for diff in edit.diffs)
    return lines


def is_hunk(line: Line) -> bool:
    return isinstance(line, Text) and line.plain.startswith("@@")


def of_diffs(diffs: Iterable[FileDiff], first: int = 1) -> Iterator[Line]:
    for diff in diffs:
        if not diff.hunks:
            yield plain(f"  - {words.describe(diff.before, digits=12)}", "red")
            yield plain(f"  + {words.describe(diff.after, digits=12)}", "green")
        for number, hunk in enumerate(diff.hunks, first):
            note = ", secrets masked" * diff.masked
            yield plain(f"@@ hunk {number}, line {hunk.new_start + 1}{note}", "cyan")
            yield from (Code(diff.path, *numbered) for numbered in hunk.numbered())
        first += len(diff.hunks)


def of_rows(rows: Sequence[RowDiff]) -> Iterator[Text]:
    for table, own in groupby(rows, lambda row: row.table):
        cells = [("", "key", "column", "before", "after"), *(c for r in own for c in r.cells())]
        texts = [[words.printable(cell) for cell in row] for row in cells]
        widths = [min(max(map(len, column)), 32) for column in zip(*texts, strict=True)]
        yield plain(f"@@ table {table}", "cyan")
        for number, row in enumerate(texts):
            padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
            styles = (_SIGNS.get(row[0], ""), "", "", "red", "green") if number else ("bold",) * 5
            yield Text(" │ ").join(Text.assemble(cell) for cell in zip(padded, styles, strict=True))


def of_result(result: PathResult) -> Iterator[Text]:
    verb = (f"{_VERBS.get(result.result, result.result):<9}", _RESULTS.get(result.result, "green"))
    yield Text.assemble(verb, " ", plain(result.path))
    if result.reason:
        yield plain(f"          {result.reason}", "dim")


def of_row_conflict(conflict: RowConflict) -> Text:
    return plain(f"          {conflict.table} ({conflict.key}): {conflict.reason}", "red")


def of_three_way(view: ThreeWay) -> Iterator[Text]:
    sides = (("before", "green"), ("session", "red"), ("now", "yellow"))
    if not view.overlaps:
        for (name, style), state in zip(sides, view[:3], strict=True):
            yield plain(f"  {name:>7} │ {words.describe(state, digits=12)}", style)
    for overlap in view.overlaps:
        yield plain(f"          at line {overlap.line}", "cyan")
        for (name, style), own in zip(
            sides, (overlap.theirs, overlap.base, overlap.ours), strict=True
        ):
            shown = [words.line_of(line[:_WIDEST]) for line in own[:_SIDE_LINES]] or ["(no lines)"]
            shown += [f"… and {len(own) - _SIDE_LINES:,} more"] * (len(own) > _SIDE_LINES)
            for number, line in enumerate(shown):
                yield plain(f"  {'' if number else name:>7} │ {line}", style)
