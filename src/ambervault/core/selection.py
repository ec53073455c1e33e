"""Which recorded changes an undo takes, and which it passes over."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from ambervault.core import git, paths
from ambervault.core.changes import RecordedChange, StepId
from ambervault.core.renames import Renames
from ambervault.core.reversal import Contents
from ambervault.core.undo_request import UndoRequest

_AMBIGUOUS = "someone else may have made it; --include-ambiguous undoes it"
_CHECKOUT = "git brought it from another commit"


class Selection:
    """Sorts the changes that were recorded during some steps, given oldest first."""

    def __init__(
        self,
        history: Iterable[RecordedChange],
        steps: Collection[StepId],
        request: UndoRequest,
        contents: Contents,
    ) -> None:
        self.request = request
        self.taken: defaultdict[str, list[RecordedChange]] = defaultdict(list)
        self.passed: dict[str, str] = {}
        self.repositories: set[str] = set()
        """The `.git` folders that came or went whole. Each is undone as one."""
        self.ungated: set[str] = set()
        self.beyond: set[str] = set()
        """The paths whose present state the last-seen tree does not know."""
        self.checkouts = False
        for recorded in history:
            if not recorded.reversed:
                self._sort(recorded, steps)
        self.changes = {
            path: [recorded.change for recorded in taken] for path, taken in self.taken.items()
        }
        self.renames = Renames(
            {
                path: changes
                for path, changes in self.changes.items()
                if self.repository_of(path) is None
            },
            contents,
        )
        self.paths = self._wanted()

    def leave_out(self, others: Iterable[str]) -> None:
        """Give up the changes to some paths. What was passed over in them is still named."""
        for path in others:
            self.changes.pop(path, None)

    def repository_of(self, path: str) -> str | None:
        folder = git.git_folder(path)
        return folder if folder in self.repositories else None

    def _sort(self, recorded: RecordedChange, steps: Collection[StepId]) -> None:
        path, kind = recorded.change.path, recorded.change.kind
        whole = git.git_folder(path) if kind == "repository" else None
        if kind == "superseded" or (kind == "git_internal" and self.repository_of(path) is None):
            return
        if recorded.attribution == "ungated" and not self.request.include_ungated:
            self.ungated.add(whole or self.repository_of(path) or path)
        elif kind == "checkout":
            self.passed[path] = _CHECKOUT
            self.checkouts = True
        elif not self.request.include_ambiguous and (
            recorded.attribution == "ambiguous" or any(s not in steps for s in recorded.steps)
        ):
            self.passed[whole or self.repository_of(path) or path] = _AMBIGUOUS
        else:
            self.taken[path].append(recorded)
            if recorded.change.beyond:
                self.beyond.add(path)
            if whole:
                self.repositories.add(whole)

    def _wanted(self) -> set[str]:
        """Narrow to the requested paths, without cutting a rename or a repository in two."""
        everything = {*self.taken, *self.passed}
        if not self.request.paths:
            return everything
        tops = {self.repository_of(path) or path for path in self.request.paths}
        wanted = {path for path in everything if paths.is_within(path, tops)}
        return wanted.union(*(self.renames.of(path) or () for path in wanted))
