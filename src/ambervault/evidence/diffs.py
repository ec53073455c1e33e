"""What some steps did to each file, apart from whatever anyone else did between them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

from ambervault.core import paths, unified
from ambervault.core.changes import Attribution, Change, ChangeStatus, net_changes
from ambervault.core.diff import diff_lines, split_lines
from ambervault.core.errors import RemovedError
from ambervault.core.redaction import Redactor
from ambervault.core.renames import Renames
from ambervault.core.reversal import ConflictError, Contents, reverse
from ambervault.core.states import ABSENT, Absent, File, Record, State, Symlink, Unknown, same
from ambervault.core.unified import Hunk

Form = Literal["text", "binary", "folder", "repository", "unknown", "removed"]


class FileDiff(Record, frozen=True, kw_only=True, omit_defaults=False):
    path: str
    source: str
    """The path that it had before. It differs from `path` in a rename."""
    status: ChangeStatus | Literal["renamed"]
    form: Form
    attribution: Attribution
    before: State
    after: State
    hunks: list[Hunk]
    added: int
    removed: int
    masked: bool
    """The hunks have masks in place of secrets, and must not be applied."""


class Differ:
    """With no redactor, it gives exact bytes."""

    def __init__(self, contents: Contents, redactor: Redactor | None) -> None:
        self._contents = contents
        self._redactor = redactor

    def diffs(
        self, history: Iterable[tuple[Change, Attribution]], only: Collection[str]
    ) -> Iterator[FileDiff]:
        changes: defaultdict[str, list[Change]] = defaultdict(list)
        known: dict[str, Attribution] = {}
        for change, attribution in history:
            changes[change.path].append(change)
            if known.get(change.path) != "ambiguous":
                known[change.path] = attribution
        nets = {path: self._net(own) for path, own in changes.items()}
        ends = {path: runs for path, runs in nets.items() if len(runs) == 1 and _is_an_end(runs[0])}
        renames = Renames(ends, self._contents)
        for path, runs in sorted(nets.items(), key=lambda net: paths.listing_order(net[0])):
            rename = renames.of(path) if path in ends else None
            if only and not any(paths.is_within(end, only) for end in rename or [path]):
                continue
            if rename is None:
                for run in runs:
                    yield from self._diffs(run, known[path])
            elif path == rename.destination:
                move = Change(path, nets[rename.source][0].before, runs[0].after)
                yield self._diff(move, known[path], rename.source)

    def _net(self, changes: Sequence[Change]) -> list[Change]:
        """Make one change of several, by taking them all out of the last one's result."""
        runs = net_changes(changes)
        if len(runs) < 2:
            return runs
        after = runs[-1].after
        try:
            before = reverse(runs, after, self._contents)
        except (ConflictError, RemovedError):
            return runs
        return [] if same(before, after) else [Change(runs[0].path, before, after, runs[0].kind)]

    def _diffs(self, change: Change, attribution: Attribution) -> Iterator[FileDiff]:
        """A change of type is shown as a deletion and an addition, as git shows it."""
        before, after = change.before, change.after
        alike = type(before) is type(after) or (
            isinstance(before, File) and isinstance(after, File)
        )
        if alike or any(isinstance(state, Absent | Unknown) for state in (before, after)):
            yield self._diff(change, attribution, change.path)
        else:
            yield self._diff(Change(change.path, before, ABSENT), attribution, change.path)
            yield self._diff(Change(change.path, ABSENT, after), attribution, change.path)

    def _diff(self, change: Change, attribution: Attribution, source: str) -> FileDiff:
        before, after = change.before, change.after
        form, old, new = self._texts(change)
        old_lines, new_lines = split_lines(old), split_lines(new)
        edits = diff_lines(old_lines, new_lines)
        hunks = shown = unified.make_hunks(old_lines, new_lines, edits)
        if hunks and self._redactor:
            old_masked, new_masked = old, new
            digests = (state.sha256 for state in (before, after) if isinstance(state, File))
            names = {source, change.path, *filter(None, map(self._redactor.files.get, digests))}
            for name in names:  # a file's name says how much of it is secret
                old_masked = self._redactor.mask(old_masked, name)
                new_masked = self._redactor.mask(new_masked, name)
            if old_masked != old or new_masked != new:
                shown = unified.make_hunks(split_lines(old_masked), split_lines(new_masked), edits)
        return FileDiff(
            path=change.path,
            source=source,
            status=change.status if source == change.path else "renamed",
            form=form,
            attribution=attribution,
            before=before,
            after=after,
            hunks=shown,
            added=sum(edit.new_end - edit.new_start for edit in edits),
            removed=sum(edit.old_end - edit.old_start for edit in edits),
            masked=shown != hunks,
        )

    def _texts(self, change: Change) -> tuple[Form, bytes, bytes]:
        before, after = change.before, change.after
        if isinstance(before, Unknown) or isinstance(after, Unknown):
            return "unknown", b"", b""
        if change.is_repository or change.kind == "git_loss":
            return "repository", b"", b""
        if unified.git_mode(before) is None and unified.git_mode(after) is None:
            return "folder", b"", b""
        if isinstance(before, File) and isinstance(after, File) and before.sha256 == after.sha256:
            return "text", b"", b""
        try:
            old = self._text(before)
            new = None if old is None else self._text(after)
        except RemovedError:
            return "removed", b"", b""
        return ("binary", b"", b"") if old is None or new is None else ("text", old, new)

    def _text(self, state: State) -> bytes | None:
        if isinstance(state, Symlink):
            return paths.to_bytes(state.target)
        return self._contents.text(state) if isinstance(state, File) else b""


def _is_an_end(change: Change) -> bool:
    """A patch cannot name a path outside the workspace, so none is half of a rename."""
    return change.status != "modified" and not paths.is_outside(change.path)
