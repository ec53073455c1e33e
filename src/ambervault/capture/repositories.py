"""What a scan's findings mean for the git repositories in the workspace."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from ambervault.capture.heads import packed_refs, read_head
from ambervault.capture.scan import Finding
from ambervault.core import git, paths
from ambervault.core.changes import Change
from ambervault.core.errors import IntegrityError
from ambervault.core.events import HeadMoved
from ambervault.core.git import Head
from ambervault.core.states import Absent, File
from ambervault.store.store import Store


class _Heads(NamedTuple):
    before: Head | None
    after: Head | None


class Repositories:
    def __init__(self, store: Store, findings: Iterable[Finding]) -> None:
        self._store = store
        folders = set(store.tree.landmarks("git"))
        folders.update(found.path for found in findings if found.path.endswith(".git"))
        names = (paths.split(path)[0] for path in sorted(folders) if git.git_folder(path) == path)
        self._heads = {
            name: _Heads(store.history.head(name), read_head(store.absolute(name)))
            for name in names
        }
        self._whole = {
            paths.join(name, ".git")
            for name, (before, after) in self._heads.items()
            if (before.identity if before else "") != (after.identity if after else "")
        }
        """The `.git` folders that were created, removed or replaced."""

    def moves(self) -> Iterator[HeadMoved]:
        for name, (before, after) in self._heads.items():
            if before != after:
                yield HeadMoved(repository=name, head=after)

    def without_idle_indexes(self, findings: list[Finding]) -> list[Finding]:
        """Put off an index that is all that has changed. Even `git status` rewrites it."""
        changed = defaultdict(list)
        for found in findings if self._heads else ():
            if git.is_internal(found.path):
                changed[git.git_folder(found.path)].append(found)
        idle = {
            own[0].path
            for folder, own in changed.items()
            if [found.path for found in own] == [f"{folder}/index"] and own[0].after is None
        }
        return [found for found in findings if found.path not in idle] if idle else findings

    def swaps(self, changes: list[Change]) -> list[Change]:
        """A `.git` that was swapped for another looks the same as a folder, but must be named."""
        named = {change.path for change in changes} if self._whole else set()
        states = (
            (folder, self._store.tree.state(folder)) for folder in sorted(self._whole - named)
        )
        return [Change(folder, state, state, "repository") for folder, state in states]

    def classifier(self, changes: Iterable[Change]) -> Callable[[Change], Change]:
        """Return what gives each of these changes its kind, if it is within a `.git`."""
        within = [change for change in changes if ".git" in change.path and change.kind == "work"]
        lost = _losses(self._store, [change for change in within if git.is_internal(change.path)])
        whole = self._whole | {
            change.path for change in within if change.beyond and change.status != "modified"
        }

        def classify(change: Change) -> Change:
            path, kind = change.path, change.kind
            if kind != "work" or not (folder := git.git_folder(path)):
                return change
            if folder in whole:
                kind = "repository"
            elif git.is_internal(path):
                kind = "git_loss" if path in lost else "git_internal"
            return replace(change, kind=kind)

        return classify

    def split_work(self, changes: list[Change]) -> tuple[list[Change], list[Change]]:
        """Return a step's changes in two: those that git made to clean files, and the rest."""
        by_git: list[Change] = []
        for name, (before, after) in self._heads.items():
            if (
                before
                and after
                and before.identity == after.identity
                and before.reflog < after.reflog
            ):
                from ambervault.capture.checkouts import split_checkouts

                with suppress(IntegrityError):  # with no evidence, they stay the step's own
                    carried, changes = split_checkouts(self._store, name, before, after, changes)
                    by_git += carried
        return by_git, changes


def _losses(store: Store, internal: list[Change]) -> set[str]:
    """Pick the deletions that lose history, and can be put back without moving HEAD or the index.

    Those are a submodule's or worktree's whole data, and objects, branches and tags unless they
    were packed.
    """
    gone = {c.path: c.before for c in internal if isinstance(c.after, Absent)}
    packs = {
        git.git_folder(c.path) for c in internal if c.path.endswith(".pack") and c.path not in gone
    }
    tops = {
        paths.split(path)[0]
        for path in gone
        if path.endswith("/HEAD") and paths.split(path)[0] in gone and "/logs/" not in path
    }
    for folder in filter(None, {git.git_folder(path) for path in gone}):
        if folder not in packs:
            tops.add(f"{folder}/objects")
        packed = packed_refs(store.absolute(folder))
        tops.update(
            path
            for path, before in gone.items()
            if path.startswith((f"{folder}/refs/heads/", f"{folder}/refs/tags/"))
            and isinstance(before, File)
            and paths.to_bytes(path[len(folder) + 1 :]) not in packed
        )
    return {path for path in gone if paths.is_within(path, tops) and not path.endswith(".lock")}
