"""The page's files: each one's chain of states, and its diffs."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from ambervault import Edit, FileDiff, Inspection, PathSummary, Revision, RowDiff, Workspace, words
from ambervault.page.markup import Content, Markup, table, tag

_FILES, _OPEN = 2_000, 20
_LINES, _PAGE_LINES = 2_000, 50_000
_STATES = 100
_WIDEST = 2_000
_CLASSES = {"+": "added", "-": "removed"}


def when(at: str) -> Markup:
    return tag("time", at[:19].replace("T", " "), datetime=at)


def more(count: int, noun: str, where: str) -> Content:
    return (
        tag("p.soft", f"… and {words.plural(count, f'more {noun}')}. See `{where}`.")
        if count > 0
        else ""
    )


class Files:
    def __init__(self, workspace: Workspace, inspection: Inspection) -> None:
        self._workspace, self._inspection = workspace, inspection
        self._lines_left = _PAGE_LINES

    def __iter__(self) -> Iterator[Content]:
        paths = self._inspection.paths
        for is_outside, own in groupby(paths[:_FILES], lambda summary: summary.path[0] == "/"):
            if is_outside:
                yield tag("h2", "Outside the workspace")
            yield from (self._file(summary, len(paths) <= _OPEN) for summary in own)
        yield more(len(paths) - _FILES, "path", "amber report")

    def _file(self, summary: PathSummary, is_open: bool) -> Markup:
        badges: list[tuple[str, str]] = [(summary.status, "soft")]
        badges += [
            (
                summary.attribution,
                "warn" if summary.attribution in ("ungated", "ambiguous") else "soft",
            )
        ]
        badges += [("quarantined", "bad")] * summary.is_quarantined + [
            ("undone", "recovery")
        ] * summary.is_undone
        heading = tag(
            "summary", tag("code", summary.path), (tag(f"span.badge.{c}", t) for t, c in badges)
        )
        chain = self._workspace.history(self._workspace.absolute(summary.path), below=False)
        edits = self._inspection.edits(summary.path) if self._lines_left > 0 else []
        omitted = "" if edits else tag("p.soft", "The page is full. See `amber diff`.")
        opened = {"open": ""} if is_open else {}
        return tag("details", heading, _chain(chain), map(self._edit, edits), omitted, **opened)

    def _edit(self, edit: Edit) -> Content:
        who, *facts = edit.provenance()
        diffs = [diff for diff in edit.diffs if diff.hunks]
        removed = any(diff.form == "removed" for diff in edit.diffs)
        fault = (
            edit.fault or "Only its digests are kept: it was pruned, purged or withheld." * removed
        )
        if not (diffs or fault):
            return ""
        heading = tag("p", tag("strong", who), (tag("span.soft", f" · {fact}") for fact in facts))
        return heading, tag("p.bad", fault) if fault else "", map(self._diff, diffs)

    def _diff(self, diff: FileDiff) -> Content:
        rows = list(islice(_rows(diff), _LINES))
        self._lines_left -= len(rows)
        left = sum(len(hunk.lines) + 1 for hunk in diff.hunks) - len(rows)
        return tag("div", tag("table.diff", tag("tbody", rows))), more(left, "line", "amber diff")


def _rows(diff: FileDiff) -> Iterator[Markup]:
    for number, hunk in enumerate(diff.hunks, 1):
        yield tag(
            "tr.hunk", tag("td", f"Hunk {number}" + ", secrets masked" * diff.masked, colspan="3")
        )
        for old, new, raw in hunk.numbered():
            numbers = (tag("td.number", str(n or "")) for n in (old, new))
            text = words.line_of(raw[:_WIDEST]) + "…" * (len(raw) > _WIDEST)
            yield tag(f"tr.{_CLASSES.get(text[0], '')}", numbers, tag("td", text))


def _chain(revisions: Sequence[Revision]) -> Content:
    shown = revisions[-_STATES:]
    rows: list[Sequence[Content]] = [
        ("", "at first", words.describe(r.change.before, digits=12)) for r in shown[:1]
    ]
    for revision in shown:
        who = "; ".join(
            f"{by.name or by.session}, step {by.step}: {words.shorten(by.label, 50)}"
            for by in revision.by
        )
        maker = (who or "someone else", tag("span.soft", f" ({revision.attribution})"))
        rows.append((when(revision.at), maker, words.describe(revision.change.after, digits=12)))
    return more(len(revisions) - _STATES, "earlier state", "amber log --path"), table(
        ("UTC", "By", "State"), rows
    )


def row_tables(rows: Sequence[RowDiff]) -> Iterator[Content]:
    for (target, name), own in groupby(rows, lambda row: (row.target, row.table)):
        cells = (cell for row in own for cell in row.cells())
        body = table(("", "Key", "Column", "Before", "After"), cells)
        yield tag("details", tag("summary", tag("code", f"{target}: {name}")), body, open="")
