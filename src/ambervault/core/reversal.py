"""Taking changes back out of one path's present state."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ambervault.core.changes import Change
from ambervault.core.diff import is_binary
from ambervault.core.limits import MAX_TEXT_BYTES
from ambervault.core.merge import merge
from ambervault.core.states import (
    Absent,
    Database,
    Directory,
    File,
    State,
    Unknown,
    file_of,
    same,
    same_content,
)


class ConflictError(Exception):
    """A change cannot be taken back without harm to someone else's. The message says why."""


class Contents:
    """Reads archived files, and holds the results of merges until they are archived too."""

    def __init__(self, read_object: Callable[[str], bytes]) -> None:
        self._read_object = read_object
        self.merged: dict[str, bytes] = {}

    def read(self, file: File) -> bytes:
        if file.sha256 in self.merged:
            return self.merged[file.sha256]
        return self._read_object(file.sha256)

    def text(self, file: File) -> bytes | None:
        """Return the content if it can be handled by line."""
        if file.size > MAX_TEXT_BYTES or isinstance(file, Database):
            return None
        content = self.read(file)
        return None if is_binary(content) else content

    def add(self, content: bytes, mode: int) -> File:
        file = file_of(content, mode)
        self.merged[file.sha256] = content
        return file


def reverse(changes: Sequence[Change], state: State, contents: Contents) -> State:
    """Return `state` without `changes`, which are one path's, oldest first."""
    for change in reversed(changes):
        if same(state, change.after):
            state = change.before
        elif not same(state, change.before):
            state = _merge_states(change.after, state, change.before, contents)
    return state


def _merge_states(after: State, present: State, before: State, contents: Contents) -> State:
    match after, present, before:
        case File(), File(), File():
            mode = _merge_modes(after.mode, present.mode, before.mode)
            return replace(_merge_contents(after, present, before, contents), mode=mode)
        case Directory(), Directory(), Directory():
            return Directory(_merge_modes(after.mode, present.mode, before.mode))
        case _, Directory(), Directory():
            return present  # someone has made the folder again
        case Unknown(), _, _:
            raise ConflictError("what the step left was not captured, so later edits may be lost")
        case _, Absent(), _:
            raise ConflictError("deleted since")
        case Absent(), _, _:
            raise ConflictError("something else has been put there since it was deleted")
        case _, _, Absent():
            raise ConflictError("changed since it was created")
        case _:
            raise ConflictError("replaced since")


def _merge_modes(after: int, present: int, before: int) -> int:
    if present == after:
        return before
    if before in (after, present):
        return present
    raise ConflictError("its mode has been changed again since")


def _merge_contents(after: File, present: File, before: File, contents: Contents) -> File:
    if same_content(present, after):
        return before
    if same_content(before, after) or same_content(before, present):
        return present
    base, ours, theirs = contents.text(after), contents.text(present), contents.text(before)
    if base is None or ours is None or theirs is None:
        raise ConflictError("changed since, and it cannot be merged by line")
    merged = merge(base, ours, theirs)
    if merged is None:
        raise ConflictError("a later edit overlaps the same lines")
    return contents.add(merged, present.mode)
