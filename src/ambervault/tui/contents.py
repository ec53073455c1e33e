"""What one scope changed: the files pane's entries, and the lines behind each."""

from collections import defaultdict
from itertools import islice

from rich.text import Text

from ambervault import FileDiff, Inspection, PathSummary, RowDiff, Workspace
from ambervault.tui import lines, previews
from ambervault.tui.lines import Line
from ambervault.tui.scopes import Scope

_ROWS = 20_000
_STATUS = {"added": ("A", "green"), "modified": ("M", "yellow"), "deleted": ("D", "red")}


class Contents:
    """Making one, `count` and `lines_of` may take time. `entry` never does."""

    def __init__(self, workspace: Workspace, scope: Scope) -> None:
        self.scope = scope
        self._counts: dict[str, str] = {}
        self._fixed: dict[str, list[Line]] = {}
        self._rows: defaultdict[str, list[RowDiff]] = defaultdict(list)
        self._inspection: Inspection | None = None
        self.paths: list[PathSummary] = []
        if scope.kind == "patch":
            for diff in workspace.patches.diff(scope.session, str(scope.name)):
                status = "modified" if diff.status == "renamed" else diff.status
                self.paths.append(PathSummary(diff.path, status, "gated", False, False, False))
                self._fixed[diff.path] = list(lines.of_diffs([diff]))
                self._counts[diff.path] = _counted([diff])
        elif scope.kind == "plan":
            plan = workspace.approver().plan(str(scope.name))
            self._fixed[""] = list(previews.plan_lines(plan))
        else:
            self._load(workspace, scope)

    def _load(self, workspace: Workspace, scope: Scope) -> None:
        self._inspection = workspace.inspect(scope.session, step=scope.step, turn=scope.turn)
        self.paths = list(self._inspection.paths)
        for row in islice(
            workspace.row_diff(scope.session, step=scope.step, turn=scope.turn), _ROWS
        ):
            self._rows[row.target].append(row)
        known = {summary.path for summary in self.paths} if self._rows else set()
        for target, rows in self._rows.items():
            self._counts[target] = f"{len(rows):,} row{'s' * (len(rows) > 1)}"
            if target not in known:
                self.paths.append(PathSummary(target, "modified", "declared", False, False, False))

    def entry(self, index: int) -> Text:
        summary = self.paths[index]
        is_loud = summary.attribution in ("ungated", "ambiguous")
        flag = summary.attribution if is_loud else "+ungated" * summary.has_ungated
        flag = "quarantined" if summary.is_quarantined else flag
        return Text.assemble(
            _STATUS[summary.status],
            (f" {self._counts.get(summary.path, ''):>9} ", "dim"),
            (flag, "reverse red" if summary.is_quarantined else "reverse yellow"),
            (" " * bool(flag and summary.is_undone) + "undone" * summary.is_undone, "cyan"),
            " " * bool(flag or summary.is_undone),
            lines.plain(summary.path),
        )

    def count(self, start: int, end: int) -> None:
        """Count the lines of some entries."""
        new = [
            summary.path for summary in self.paths[start:end] if summary.path not in self._counts
        ]
        for path in new if self._inspection else ():
            assert self._inspection
            edits = self._inspection.edits(path)
            own = [edit for edit in edits if edit.attribution != "ungated"] or edits
            self._counts[path] = _counted([diff for edit in own for diff in edit.diffs])

    def lines_of(self, path: str) -> list[Line]:
        if self._inspection is None or not path:
            return self._fixed.get(path, [lines.plain("Nothing changed here.", "dim")])
        found = [
            *lines.of_edits(self._inspection.edits(path)),
            *lines.of_rows(self._rows.get(path, [])),
        ]
        if path in self._rows and sum(map(len, self._rows.values())) == _ROWS:
            found.append(
                lines.plain("… `amber diff` lists the other rows. An undo takes all.", "bold")
            )
        return found


def _counted(diffs: list[FileDiff]) -> str:
    if forms := {diff.form for diff in diffs} - {"text"}:
        return forms.pop()[:9]
    return f"+{sum(diff.added for diff in diffs)} -{sum(diff.removed for diff in diffs)}"
