"""Changes, as they are planned and as they stand in the history."""

import hashlib
from collections.abc import Iterable
from typing import Literal

import msgspec

from ambervault.core import git
from ambervault.core.states import Absent, Record, State, same

Attribution = Literal["gated", "declared", "traced", "inferred", "ambiguous", "ungated"]

ChangeStatus = Literal["added", "modified", "deleted"]

ChangeKind = Literal[
    "work",  # an ordinary change
    "checkout",  # git moved a clean file from one commit to another
    "git_internal",  # git's own data, in a repository that stayed in place
    "git_loss",  # history that was deleted from such a repository
    "repository",  # part of a `.git` folder that was created, removed or replaced
    "superseded",  # how a skipped path looks to the scan, where the gate has the real changes
]


class Change(Record, frozen=True, gc=False):
    """A path goes from one state to another. In a plan, `before` is the precondition."""

    path: str
    before: State
    after: State
    kind: ChangeKind = "work"
    linked: bool = False
    """The file had other hard links."""
    arrived: bool = False
    """The file was moved in from somewhere that is not captured."""
    beyond: bool = False
    """The path is skipped or outside the workspace, so the last-seen tree does not follow."""
    reverses: tuple[int, ...] = ()
    """The sequence numbers of the changes to this path that this one takes back."""

    @property
    def is_noop(self) -> bool:
        return same(self.before, self.after)

    @property
    def status(self) -> ChangeStatus:
        if isinstance(self.before, Absent):
            return "added"
        return "deleted" if isinstance(self.after, Absent) else "modified"

    @property
    def is_repository(self) -> bool:
        """Say whether this is the change to `.git` that stands for a whole repository's."""
        return self.kind == "repository" and git.git_folder(self.path) == self.path

    @property
    def is_shown(self) -> bool:
        """Git's own data stays out of diffs and counts."""
        if self.kind == "git_loss":  # an object is one of thousands; a folder or a ref says more
            return "/objects/" not in self.path or self.path.endswith(("/pack", ".pack"))
        return self.is_repository or (self.kind in ("work", "checkout") and not self.is_noop)


class StepId(Record, frozen=True, gc=False):
    session: str
    step: int
    """BACKGROUND stands for the session itself, in a write that none of its steps made."""


BACKGROUND = 0


class RecordedChange(Record, frozen=True, gc=False):
    """A change in the history. Its id is `seq` with the path."""

    seq: int
    at: str
    attribution: Attribution
    steps: tuple[StepId, ...]
    change: Change
    reversed: bool


def net_changes(changes: Iterable[Change]) -> list[Change]:
    """Join one path's changes, oldest first, wherever nobody else's came between them."""
    runs: list[Change] = []
    for change in changes:
        if runs and same(runs[-1].after, change.before):
            runs[-1] = Change(change.path, runs[-1].before, change.after, change.kind)
        else:
            runs.append(change)
    return [run for run in runs if not run.is_noop or run.is_repository]


def plan_digest(changes: Iterable[Change]) -> str:
    return hashlib.sha256(msgspec.json.encode(list(changes))).hexdigest()
