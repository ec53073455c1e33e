"""Diffs on a terminal, where they are for reading, and in a pipe, where they are a patch."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import msgspec

from ambervault.cli.output import OUTSIDE, Cell, Output, Style
from ambervault.core import paths, unified
from ambervault.core.states import Directory, File, State
from ambervault.core.words import describe, plural
from ambervault.evidence.diffs import FileDiff

if TYPE_CHECKING:
    from ambervault.recovery.showing import RowDiff

_ROW_SIGNS: dict[str, tuple[str, Style]] = {
    "inserted": ("+", "green"),
    "updated": ("~", "yellow"),
    "deleted": ("-", "red"),
}
_STYLES: dict[bytes, Style] = {b"+": "green", b"-": "red", b"@": "cyan", b"\\": "dim"}
_STATUS_STYLES: dict[str, Style] = {"added": "green", "deleted": "red"}


class DiffPrinter:
    """With `read`, a binary file's content goes into the patch. Without it, only its digest."""

    def __init__(self, output: Output, read: Callable[[str], bytes] | None = None) -> None:
        self._output = output
        self._read = None if output.is_terminal else read

    def stat(self, diffs: Iterable[FileDiff]) -> None:
        rows: list[list[Cell]] = []
        added = removed = outside = 0
        for diff in diffs:
            if paths.is_outside(diff.path) and not outside:
                outside = len(rows) + 1
            added, removed = added + diff.added, removed + diff.removed
            name = diff.path if diff.source == diff.path else f"{diff.source} -> {diff.path}"
            form = {"unknown": "not captured", "removed": "digest only"}.get(diff.form, diff.form)
            rows.append(
                [
                    (diff.status[0].upper(), _STATUS_STYLES.get(diff.status, "yellow")),
                    name,
                    f"+{diff.added} -{diff.removed}" if diff.form == "text" else (form, "dim"),
                    ("ambiguous" if diff.attribution == "ambiguous" else "", "yellow"),
                ]
            )
        self._output.table(rows[: outside - 1] if outside else rows)
        if outside:
            self._output.line((OUTSIDE, "yellow"))
            self._output.table(rows[outside - 1 :])
        self._output.line(f"{plural(len(rows), 'path')} changed, +{added:,} -{removed:,}")

    def patch(self, diffs: Iterable[FileDiff]) -> None:
        was_outside = False
        for diff in diffs:
            if paths.is_outside(diff.path) and not was_outside:
                was_outside = True
                self._output.line((f"# {OUTSIDE}", "yellow"))
            # Both `git apply` and patch(1) pass over such lines between files.
            for note in self._notes(diff):
                self._output.line((f"# {diff.path}: {note}", "yellow"))
            if self._is_patchable(diff):
                self._emit(unified.header(diff.source, diff.path, diff.before, diff.after), "bold")
                self._emit(self._body(diff), None)

    def row_stat(self, rows: Iterable["RowDiff"]) -> None:
        self._output.table(
            [
                [table, ", ".join(f"{n:,} {status}" for status, n in counts.items())]
                for table, counts in row_counts(rows).items()
            ]
        )

    def rows(self, rows: Iterable["RowDiff"]) -> None:
        """Rows are comments, so that the whole is still a patch."""
        for (target, table), own in groupby(rows, lambda row: (row.target, row.table)):
            self._output.line((f"# {target}: {table}", "bold"))
            for row in own:
                if row.before and row.after:
                    fields = (f"{c} {old} -> {row.after[c]}" for c, old in row.before.items())
                else:
                    fields = (
                        f"{c} {value}" for c, value in (row.before or row.after or {}).items()
                    )
                sign, style = _ROW_SIGNS[row.status]
                self._output.line((f"#   {sign} ({row.key}) {', '.join(fields)}", style))

    def _is_patchable(self, diff: FileDiff) -> bool:
        if paths.is_outside(diff.path) and not self._output.is_terminal:
            return False  # a patch would write it below wherever it is applied
        if diff.form != "text":
            return diff.form == "binary" and self._read is not None
        if diff.masked:
            return self._output.is_terminal
        moved = unified.git_mode(diff.before) != unified.git_mode(diff.after)
        return bool(diff.hunks) or moved or diff.status == "renamed"

    def _notes(self, diff: FileDiff) -> Iterator[str]:
        before, after = diff.before, diff.after
        status = f"renamed from {diff.source}" if diff.status == "renamed" else diff.status
        if diff.attribution == "ambiguous":
            yield "ambiguous: someone else may have made this change"
        if diff.form == "repository":
            what = "repository" if diff.path.endswith(".git") else "git's data"
            yield f"{what} {'replaced' if status == 'modified' else status}"
        elif isinstance(before, File | Directory) and isinstance(after, File | Directory):
            if (before.mode, after.mode) not in ((0o644, 0o755), (0o755, 0o644), (after.mode,) * 2):
                yield f"mode {before.mode:04o} -> {after.mode:04o}"
        elif diff.form == "folder":
            yield f"folder {status}"
        if diff.masked:
            how = "are masked" if self._output.is_terminal else "keep its hunks out of this patch"
            yield f"{status}; secrets {how} (--reveal shows them)"
        elif diff.form == "removed":
            yield f"{status}; only its digests are kept: {describe(before)} -> {describe(after)}"
        elif diff.form == "unknown" or (
            (diff.form == "binary" or (diff.form == "text" and paths.is_outside(diff.path)))
            and not self._is_patchable(diff)
        ):
            yield f"{status}: {describe(before)} -> {describe(after)}"

    def _body(self, diff: FileDiff) -> Iterator[bytes]:
        if diff.form == "binary":
            return unified.binary_body(self._content(diff.before), self._content(diff.after))
        return unified.text_body(diff.source, diff.path, diff.before, diff.after, diff.hunks)

    def _content(self, state: State) -> bytes | None:
        return self._read(state.sha256) if self._read and isinstance(state, File) else None

    def _emit(self, lines: Iterable[bytes], style: Style | None) -> None:
        if not self._output.is_terminal:
            self._output.write(b"".join(lines))
            return
        for line in lines:
            text = line[:-1].decode("utf-8", "surrogateescape")
            self._output.line((text, style or _STYLES.get(line[:1])))


def row_counts(rows: Iterable["RowDiff"]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = {}
    for row in rows:
        counts.setdefault(f"{row.target} {row.table}", Counter())[row.status] += 1
    return counts


def documents(diffs: Iterable[FileDiff], *, hunks: bool) -> Iterator[dict[str, object]]:
    for diff in diffs:
        yield msgspec.structs.asdict(diff) | {
            "hunks": [
                msgspec.structs.asdict(hunk)
                | {"lines": [line.decode("utf-8", "backslashreplace") for line in hunk.lines]}
                for hunk in (diff.hunks if hunks else ())
            ]
        }
