"""Undo planning: a pure function of the history and the present state."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Protocol

from ambervault.core import git, paths
from ambervault.core.changes import Change, net_changes
from ambervault.core.errors import IntegrityError
from ambervault.core.renames import LostFiles, Rename
from ambervault.core.results import PathResult, Result, Status
from ambervault.core.reversal import ConflictError, Contents, reverse
from ambervault.core.selection import Selection
from ambervault.core.states import Absent, Directory, File, Record, State, Unknown, same


class Present(Protocol):
    """The workspace as it is now."""

    def state(self, path: str) -> State: ...

    def children(self, folder: str) -> Iterable[str]: ...

    def is_linked(self, path: str) -> bool: ...
    def is_beyond(self, path: str) -> bool: ...

    def last_folder_mode(self, path: str) -> int: ...


class Draft(Record, frozen=True):
    changes: list[Change]
    results: list[PathResult]
    status: Status


def plan_undo(
    selection: Selection, present: Present, contents: Contents, blocked: Mapping[str, PathResult]
) -> Draft:
    """Plan the undo of a selection. `blocked` holds paths that are known not to be writable."""
    planner = _Planner(selection, present, contents)
    for path in sorted(selection.paths & selection.changes.keys()):
        planner.aim(path)
    planner.carry_edits_across_renames()
    for result in blocked.values():
        planner.leave(result.path, result.result, result.reason)
    planner.settle()
    return planner.draft()


def _is_made_again(runs: list[Change], now: State) -> bool:
    return bool(runs) and isinstance(runs[-1].after, Absent) and not isinstance(now, Absent)


class _Planner:
    """Each selected path ends with a target, or is left with a reason."""

    def __init__(self, selection: Selection, present: Present, contents: Contents) -> None:
        self._selection = selection
        self._present = present
        self._contents = contents
        self._overwrite = set(selection.request.overwrite)
        self._targets: dict[str, State] = {}
        self._left: dict[str, PathResult] = {}
        self._merged: set[str] = set()
        self._notes: defaultdict[str, list[str]] = defaultdict(list)

    def leave(self, path: str, result: Result, reason: str) -> None:
        self._targets.pop(path, None)
        self._left.setdefault(path, PathResult(path, result, reason))

    def aim(self, path: str) -> None:
        runs = net_changes(self._selection.changes[path])
        now = self._present.state(path)
        lost = next((run.before for run in runs if isinstance(run.before, Unknown)), None)
        if lost is not None:
            self.leave(path, "unrecoverable", f"it was not captured: {lost.explanation}")
        elif runs and isinstance(now, Unknown):
            self.leave(path, "skipped", f"it stays, as it is not captured: {now.explanation}")
        elif (
            path in self._selection.repositories
            and _is_made_again(runs, now)
            and not self._is_overwritten(path)
        ):
            self.leave(path, "conflict", "another repository has been made there since")
        else:
            self._reverse(path, runs, now)

    def _reverse(self, path: str, runs: list[Change], now: State) -> None:
        try:
            self._targets[path] = target = reverse(runs, now, self._contents)
        except IntegrityError as error:
            self.leave(path, "unrecoverable", error.message)
        except ConflictError as conflict:
            if self._is_overwritten(path) or self._is_refreshed_index(path, runs[-1].after, now):
                self._targets[path] = runs[0].before
                self._notes[path].append("later changes are overwritten, and archived")
            else:
                self.leave(path, "conflict", str(conflict))
        else:
            if runs and not same(target, runs[0].before):
                self._merged.add(path)

    def _is_refreshed_index(self, path: str, after: State, now: State) -> bool:
        """`git status` rewrites the index, which must not make a repository look used."""
        repository = self._selection.repository_of(path)
        if path != f"{repository}/index" or not (isinstance(after, File) and isinstance(now, File)):
            return False
        with suppress(IntegrityError):
            staged = git.staged_entries(self._contents.read(after))
            return staged is not None and staged == git.staged_entries(self._contents.read(now))
        return False

    def _is_overwritten(self, path: str) -> bool:
        return bool(self._overwrite) and paths.is_within(path, self._overwrite)

    def carry_edits_across_renames(self) -> None:
        """Where a renamed file was edited since, take the edit back to the old name."""
        edited = [path for path, left in self._left.items() if left.result == "conflict"]
        for path in sorted([*edited, *self._merged]):
            rename = self._selection.renames.of(path)
            if rename and rename.destination == path and rename.source in self._targets:
                self._carry(rename)

    def _carry(self, rename: Rename) -> None:
        source, destination = rename
        leaving, arriving = self._selection.changes[source], self._selection.changes[destination]
        now = self._present.state(destination)
        if not isinstance(now, File) or not isinstance(self._present.state(source), Absent):
            return
        move = Change(source, leaving[-1].before, arriving[0].after)
        runs = net_changes([*leaving[:-1], move, *arriving[1:]])
        try:
            self._targets[source] = reverse(runs, now, self._contents)
        except (ConflictError, IntegrityError):
            self.leave(destination, "conflict", f"renamed from {source}, and edited since")
            return
        self._left.pop(destination, None)
        self._merged.discard(destination)
        self._targets[destination] = arriving[0].before
        self._merged.add(source)
        self._notes[source].append(f"with the later edits to {destination}")

    def settle(self) -> None:
        """Leave whatever depends on a path that is left, until nothing more follows."""
        count = -1
        while count != len(self._left):
            count = len(self._left)
            self._keep_last_copies()
            self._keep_occupied_folders()
            self._require_parents()
            self._keep_units_whole()
        self._add_missing_parents()

    def _final(self, path: str) -> State:
        return self._targets[path] if path in self._targets else self._present.state(path)

    def _arrivals(self) -> list[str]:
        return [
            path
            for path, target in self._targets.items()
            if not isinstance(target, Absent) and isinstance(self._present.state(path), Absent)
        ]

    def _keep_last_copies(self) -> None:
        """Remove no file that may be all that is left of something that does not come back."""
        changes = self._selection.changes
        lost = LostFiles(changes[path] for path in self._left if path in changes)
        for path, target in list(self._targets.items()):
            if isinstance(target, Absent) and not self._is_overwritten(path):
                now = self._present.state(path)
                if not isinstance(now, File) or self._selection.repository_of(path):
                    continue
                arrived = any(change.arrived for change in changes[path])
                source = lost.source_of(path, now)
                if (arrived or source) and not self._selection.renames.of(path):
                    moved = "it was moved in from a place that is not captured"
                    self.leave(
                        path,
                        "skipped",
                        moved if arrived else f"it may be the last copy of {source}",
                    )

    def _keep_occupied_folders(self) -> None:
        needed = {folder for path in self._arrivals() for folder in paths.ancestors(path)}
        going = [
            path
            for path, target in self._targets.items()
            if isinstance(self._present.state(path), Directory)
            and not isinstance(target, Directory)
        ]
        for folder in sorted(going, key=paths.depth, reverse=True):
            children = self._present.children(folder)
            if folder in needed or any(not isinstance(self._final(c), Absent) for c in children):
                result: Result = (
                    "skipped" if isinstance(self._targets[folder], Absent) else "conflict"
                )
                self.leave(folder, result, "the folder is not empty")

    def _require_parents(self) -> None:
        for path in self._arrivals():
            for folder in paths.ancestors(path):
                state = self._final(folder)
                if isinstance(state, Directory):
                    break
                if not isinstance(state, Absent) or folder in self._left:
                    self.leave(path, "conflict", f"{folder} is not a folder")
                    break

    def _keep_units_whole(self) -> None:
        stuck: dict[str, PathResult] = {}
        for path, left in list(self._left.items()):
            if repository := self._selection.repository_of(path):
                if left.result != "skipped" or not self._is_overwritten(path):
                    stuck.setdefault(repository, left)
            elif rename := self._selection.renames.of(path):
                other = rename.source if path == rename.destination else rename.destination
                if other in self._targets and not self._is_overwritten(other):
                    self.leave(other, "conflict", f"one rename with {path}, which stays")
        for path in list(self._targets) if stuck else ():
            if cause := stuck.get(self._selection.repository_of(path) or ""):
                result: Result = "unrecoverable" if cause.result == "unrecoverable" else "conflict"
                self.leave(path, result, f"{cause.path}: {cause.reason}")

    def _add_missing_parents(self) -> None:
        for path in self._arrivals():
            for folder in paths.ancestors(path):
                if isinstance(self._final(folder), Directory):
                    break
                self._targets[folder] = Directory(self._present.last_folder_mode(folder))

    def draft(self) -> Draft:
        changes = [self._change(path) for path in sorted(self._targets)]
        results = {
            path: PathResult(path, "skipped", reason)
            for path, reason in self._selection.passed.items()
            if path in self._selection.paths
        }
        partial = bool(results or self._left)
        repositories: dict[str, PathResult] = {}
        written = (self._result(change) for change in changes if not change.is_noop)
        for result in (*written, *self._left.values()):
            if repository := self._selection.repository_of(result.path):
                repositories[repository] = self._repository_result(repository, result)
            else:
                results[result.path] = result
        listed = [result for _, result in sorted((results | repositories).items())]
        return Draft(changes, listed, "partial" if partial else "complete" if listed else "nothing")

    def _change(self, path: str) -> Change:
        return Change(
            path,
            self._present.state(path),
            self._targets[path],
            "repository"
            if self._selection.repository_of(path)
            else "git_loss"
            if git.is_internal(path)
            else "work",
            beyond=self._present.is_beyond(path),
            reverses=tuple(recorded.seq for recorded in self._selection.taken.get(path, ())),
        )

    def _result(self, change: Change) -> PathResult:
        path = change.path
        if isinstance(change.after, Absent):
            return PathResult(path, "removed")
        notes = self._notes[path]
        if isinstance(change.after, File) and (
            self._present.is_linked(path) or any(c.linked for c in self._selection.changes[path])
        ):
            notes.append("its hard link is split: it comes back as a file of its own")
        if path in self._selection.passed:
            notes.append(f"another change stays: {self._selection.passed[path]}")
        return PathResult(path, "merged" if path in self._merged else "restored", "; ".join(notes))

    def _repository_result(self, repository: str, member: PathResult) -> PathResult:
        if not member.done:
            return PathResult(repository, member.result, member.reason)
        gone = isinstance(self._final(repository), Absent)
        return PathResult(repository, "removed" if gone else "restored", "the whole repository")
