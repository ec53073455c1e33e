"""Turning whole contents or a diff into the changes that a patch would make."""

from collections.abc import Callable, Sequence
from itertools import groupby
from stat import S_ISLNK, S_ISREG
from typing import NamedTuple, Protocol

from ambervault.core import paths
from ambervault.core.changes import Change
from ambervault.core.diff_reader import FilePatch, ReadHunk, bad_diff
from ambervault.core.errors import RefusedError, not_captured, stale
from ambervault.core.hunks import apply_hunks
from ambervault.core.reversal import Contents
from ambervault.core.states import (
    ABSENT,
    Absent,
    Directory,
    File,
    State,
    Symlink,
    Unknown,
    with_executable,
)

_BACKUPS = (b".orig", b".old", b".bak", b"~")


class Base(Protocol):
    """The tree that a patch is made against."""

    def state(self, path: str) -> State: ...

    def children(self, folder: str) -> Sequence[str]: ...


class Names(NamedTuple):
    """The paths that one file's section reads and writes, without their prefixes."""

    source: bytes | None
    target: bytes | None


class Section(NamedTuple):
    """One file's part of a diff, with its names resolved to paths in the workspace."""

    file: FilePatch
    source: str | None
    target: str | None


def names_of(file: FilePatch, exists: Callable[[bytes], bool]) -> Names:
    old, new = file.old, file.new
    if file.bare:
        if not old or not new:
            raise bad_diff(file.line, f"starts a {file.action} that lacks one of its names")
        return Names(old, new)
    prefixed = old and new and file.action == "modify" and old[:2] + new[:2] == b"a/b/"
    if old and new and prefixed and old[2:] != new[2:]:
        file.action = "rename"  # as models write one
        return Names(old[2:], new[2:])
    name = _one_name(file, exists)
    return Names(
        None if file.action == "create" else name, None if file.action == "delete" else name
    )


def _one_name(file: FilePatch, exists: Callable[[bytes], bool]) -> bytes:
    old, new = file.old, file.new
    if not old or not new or old == new:
        name = new or old or b""
        prefixed = name[:2] in (b"a/", b"b/") and (old != new or not exists(name[:1]))
        return name[2:] if prefixed else name
    tail = new.partition(b"/")[2]
    if tail and tail == old.partition(b"/")[2]:
        is_gits = len(old) == len(new) == len(tail) + 2
        if is_gits or exists(tail) or not (exists(old) or exists(new)):
            return tail
    if old.endswith(_BACKUPS) or exists(old) != exists(new):
        return new if old.endswith(_BACKUPS) or exists(new) else old
    if new.endswith(b".new"):
        return old
    raise bad_diff(file.line, "gives two names, and it is not clear which file is meant")


class Proposal:
    """Collects a patch's edits over a base. New bytes are held in `contents`."""

    def __init__(self, base: Base, contents: Contents, umask: int) -> None:
        self._base = base
        self._contents = contents
        self._umask = umask
        self._after: dict[str, State] = {}

    def changes(self) -> list[Change]:
        changes = (
            Change(path, self._before(path), new) for path, new in sorted(self._after.items())
        )
        return [change for change in changes if not change.is_noop]

    def _before(self, path: str) -> State:
        state = self._base.state(path)
        if isinstance(state, Unknown):
            raise not_captured(path, state.explanation)
        return state

    def _now(self, path: str) -> State:
        return self._after[path] if path in self._after else self._before(path)

    def put(self, path: str, content: bytes | None) -> None:
        """Give a file its whole content, or delete it."""
        now = self._now(path)
        if isinstance(now, Directory):
            raise RefusedError("is_a_folder", f"{path} is a folder.", "Name a file.")
        mode = now.mode if isinstance(now, File) else 0o666 & ~self._umask
        self._after[path] = ABSENT if content is None else self._contents.add(content, mode)

    def add_diff(self, sections: Sequence[Section]) -> None:
        for _, commit in groupby(sections, lambda section: section.file.commit):
            self._add_commit(list(commit))

    def _add_commit(self, sections: Sequence[Section]) -> None:
        """As in git, a rename or copy starts from the commit's parent, so two files can swap."""
        parent = {s.source: self._now(s.source) for s in sections if s.source}
        moves = [section for section in sections if section.file.action == "rename"]
        self._after.update((section.source, ABSENT) for section in moves if section.source)
        for file, source, target in sections:
            old: State = ABSENT
            if source:
                old = self._now(source) if file.action in ("modify", "delete") else parent[source]
                creates = file.action == "modify" and _only_adds(file.hunks)  # as `diff -N` has it
                if not isinstance(old, File | Symlink) and not (
                    creates and isinstance(old, Absent)
                ):
                    raise stale(f"The diff changes {source}, but there is no such file.")
            if target and target != source and isinstance(self._now(target), File | Symlink):
                raise stale(f"The diff creates {target}, but it is there already.")
            path = target or source or ""
            self._after[path] = self._result(file, path, old)

    def _result(self, file: FilePatch, path: str, old: State) -> State:
        if any(m and not S_ISREG(m) and not S_ISLNK(m) for m in (file.old_mode, file.new_mode)):
            raise bad_diff(file.line, "starts a change to a submodule or a special file")
        new = old
        is_link = S_ISLNK(file.new_mode) if file.new_mode else isinstance(old, Symlink)
        if file.hunks or isinstance(old, Absent) or is_link != isinstance(old, Symlink):
            content = apply_hunks(path, self._content(old), file.hunks)
            if file.action == "delete" and content:
                raise stale(f"The diff deletes {path}, but the file has lines that the diff lacks.")
            if is_link and file.action != "delete" and (not content or b"\0" in content):
                raise bad_diff(file.line, "starts a link with no valid target")
            mode = old.mode if isinstance(old, File) else 0o666 & ~self._umask
            new = Symlink(paths.spell(content)) if is_link else self._contents.add(content, mode)
        if isinstance(new, File) and file.new_mode:
            new = with_executable(new, bool(file.new_mode & 0o100))
        return ABSENT if file.action == "delete" else new

    def _content(self, state: State) -> bytes:
        if isinstance(state, Symlink):
            return paths.to_bytes(state.target)
        return self._contents.read(state) if isinstance(state, File) else b""


def _only_adds(hunks: Sequence[ReadHunk]) -> bool:
    return (
        len(hunks) == 1 and hunks[0].start == 0 and all(line[:1] == b"+" for line in hunks[0].lines)
    )


def with_folders(changes: Sequence[Change], base: Base, umask: int) -> list[Change]:
    """Add the folders that new files need, and take away those that deletions empty."""
    after = {change.path: change.after for change in changes}
    needed = {
        folder: change.path
        for change in changes
        if not isinstance(change.after, Absent)
        for folder in paths.ancestors(change.path)
    }
    for folder, path in needed.items():
        state = after.get(folder) or base.state(folder)
        if isinstance(state, Absent):
            after[folder] = Directory(0o777 & ~umask)
        elif not isinstance(state, Directory):
            raise stale(f"{path} cannot be written, since {folder} is not a folder.")
    thinned = {f for c in changes if isinstance(c.after, Absent) for f in paths.ancestors(c.path)}
    folders = thinned.union(c.path for c in changes if isinstance(c.before, Directory))
    for folder in sorted(folders - needed.keys() - {paths.ROOT}, key=paths.depth, reverse=True):
        if all(isinstance(after.get(child), Absent) for child in base.children(folder)):
            after.setdefault(folder, ABSENT)
        elif folder in after:
            raise stale(f"{folder} cannot be written, since it is a folder that is not empty.")
    before = {change.path: change.before for change in changes}
    return [
        Change(path, before.get(path) or base.state(path), new)
        for path, new in sorted(after.items())
    ]
