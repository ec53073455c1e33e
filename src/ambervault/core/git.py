"""What Ambervault knows of git: where a repository stands, and which paths are git's own."""

import shlex

from ambervault.core import paths
from ambervault.core.states import Record


class Head(Record, frozen=True):
    """Where a repository stands."""

    identity: str
    """Tells this `.git` folder from another that is later put in its place."""
    branch: str | None
    commit: str | None
    reflog: int
    """How many moves HEAD's reflog holds."""
    operation: str | None = None
    """An unfinished rebase, merge, cherry-pick or revert."""

    def __str__(self) -> str:
        return f"{self.branch or 'detached HEAD'} at {(self.commit or 'no commit')[:12]}"


class HeadMove(Record, frozen=True, omit_defaults=False):
    """A move of HEAD that undo leaves in place, and the git command that goes back."""

    repository: str
    before: Head
    after: Head
    command: str


def git_folder(path: str) -> str | None:
    """Return the `.git` that a path is or lies in."""
    if ".git" not in path:
        return None
    start = f"/{path}/".find("/.git/")
    return None if start < 0 else path[: start + len(".git")]


def is_internal(path: str) -> bool:
    """Say whether a path is git's own data. Hooks and config are ordinary files."""
    folder = git_folder(path)
    if folder is None or folder == path:
        return False
    return path[len(folder) + 1 :].partition("/")[0] not in ("hooks", "config")


def staged_entries(index: bytes) -> list[bytes] | None:
    """Return what an index stages, without its cached metadata. None if its form is not known."""
    if index[:8] not in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3"):
        return None
    entries, at = [], 12
    for _ in range(int.from_bytes(index[8:12])):
        # 40 bytes of metadata with the mode at 24, a SHA-1, flags, and a name padded to 8 bytes.
        is_extended = index[at + 60 : at + 61] >= b"\x40"
        end = index.find(b"\0", at + (64 if is_extended else 62))
        if end < 0:
            return None
        entries.append(index[at + 24 : at + 28] + index[at + 40 : end])
        at += (end - at + 8) // 8 * 8
    return entries


def describe_move(
    repository: str, before: Head | None, after: Head | None, *, files_stay: bool
) -> HeadMove | None:
    """Describe a move of HEAD. `files_stay` says that undo leaves files that the move changed."""
    if before is None or after is None or before.identity != after.identity:
        return None
    if before.commit is None or (before.branch, before.commit) == (after.branch, after.commit):
        return None
    words = ["git"] if repository == paths.ROOT else ["git", "-C", repository]
    if before.branch != after.branch:
        words += ["switch", before.branch] if before.branch else ["checkout", before.commit]
    else:
        # Neither form discards uncommitted work, which undo may just have brought back.
        words += ["reset", "--keep" if files_stay else "--mixed", before.commit]
    return HeadMove(repository, before, after, shlex.join(words))
