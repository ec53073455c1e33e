"""Telling what git brought from another commit from what was done on top of it.

Whatever cannot be shown to be git's, for want of a reflog or of git itself, stays the step's own.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from stat import S_ISLNK, S_ISREG
from typing import NamedTuple

from msgspec.structs import replace

from ambervault.capture.heads import git
from ambervault.core import paths
from ambervault.core.changes import Change
from ambervault.core.git import Head
from ambervault.core.limits import MAX_TEXT_BYTES
from ambervault.core.states import ABSENT, Absent, Directory, File, State, Symlink, with_executable
from ambervault.core.unified import blob_id
from ambervault.store.objects import Batch
from ambervault.store.store import Store

_CARRYING = (b"checkout:", b"pull", b"merge ", b"rebase", b"commit (merge):")
_LFS = b"version https://git-lfs.github.com/spec/v1\n"


class _Blob(NamedTuple):
    mode: int
    id: str


_NO_BLOB = _Blob(0, "")


def split_checkouts(
    store: Store, repository: str, before: Head, after: Head, changes: Sequence[Change]
) -> tuple[list[Change], list[Change]]:
    """Return the changes that git made to clean files, and the rest, which follow them."""
    folder = store.absolute(repository)
    carried: dict[str, tuple[_Blob, _Blob]] = {}
    for old, new in _carrying_moves(folder, before, after):
        for name, first, last in _tree_changes(folder, old, new):
            path = paths.join(repository, name)
            carried[path] = (carried[path][0] if path in carried else first, last)
    batch = Batch(store.objects, 1)
    by_git, rest = [], []
    for change in changes:
        first, last = carried.get(change.path, (_NO_BLOB, _NO_BLOB))
        if first == last or not _is(store, change.before, first):
            rest.append(change)
        elif _is(store, change.after, last):
            by_git.append(replace(change, kind="checkout"))
        elif middle := _checked_out(store, folder, change, last, batch):
            by_git.append(replace(change, after=middle, kind="checkout"))
            rest.append(replace(change, before=middle))
        else:
            rest.append(change)
    store.publish(batch)
    folders = {folder for change in by_git for folder in paths.ancestors(change.path)}
    own = []
    for change in rest:
        if change.path in folders and {type(change.before), type(change.after)} == {
            Directory,
            Absent,
        }:
            by_git.append(replace(change, kind="checkout"))
        else:
            own.append(change)
    return by_git, own


def _carrying_moves(folder: bytes, before: Head, after: Head) -> Iterator[tuple[str, str]]:
    """Yield the stretches of the reflog in which git rewrote files to match another commit."""
    count = after.reflog - before.reflog
    if count <= 0 or before.commit is None:
        return
    log = git(
        folder, "log", "-g", f"-{count}", "--no-show-signature", "--format=%H %gs", "HEAD", "--"
    )
    entries = [line.partition(b" ") for line in reversed((log or b"").splitlines())]
    commits = [before.commit, *(commit.decode() for commit, _, _ in entries)]
    moves = zip(pairwise(commits), (message for _, _, message in entries), strict=True)
    for carrying, run in groupby(moves, lambda move: move[1].startswith(_CARRYING)):
        stretch = [pair for pair, _ in run]
        if carrying and stretch[0][0] != stretch[-1][1]:
            yield stretch[0][0], stretch[-1][1]


def _tree_changes(folder: bytes, old: str, new: str) -> Iterator[tuple[str, _Blob, _Blob]]:
    fields = (git(folder, "diff-tree", "-r", "-z", "--no-renames", old, new) or b"").split(b"\0")
    for summary, name in zip(fields[::2], fields[1::2], strict=False):
        old_mode, new_mode, old_id, new_id, _ = summary[1:].decode().split()
        yield paths.spell(name), _Blob(int(old_mode, 8), old_id), _Blob(int(new_mode, 8), new_id)


def _is(store: Store, state: State, blob: _Blob) -> bool:
    """Say whether a state is what checking out the blob gives."""
    if not blob.mode:
        return isinstance(state, Absent | Directory)
    algorithm = "sha1" if len(blob.id) == 40 else "sha256"
    if isinstance(state, Symlink):
        return S_ISLNK(blob.mode) and blob_id(paths.to_bytes(state.target), algorithm) == blob.id
    if not isinstance(state, File) or not S_ISREG(blob.mode):
        return False
    pointer = _LFS + b"oid sha256:%s\nsize %d\n" % (state.sha256.encode(), state.size)
    if blob_id(pointer, algorithm) == blob.id:
        return True
    if state.size > MAX_TEXT_BYTES:
        return False
    content = store.objects.read(state.sha256)
    return any(
        blob_id(form, algorithm) == blob.id for form in {content, content.replace(b"\r\n", b"\n")}
    )


def _checked_out(
    store: Store, folder: bytes, change: Change, blob: _Blob, batch: Batch
) -> State | None:
    """Rebuild the state that git left at a path, before the step changed it further."""
    if not blob.mode:
        return ABSENT
    content = git(folder, "cat-file", "blob", blob.id) if S_ISREG(blob.mode) else None
    if content is None or content.startswith(_LFS):
        return None
    like = next((state for state in (change.before, change.after) if isinstance(state, File)), None)
    if like and like.size <= MAX_TEXT_BYTES and b"\r" not in content and b"\0" not in content:
        model = store.objects.read(like.sha256)
        if 0 < model.count(b"\r\n") == model.count(b"\n"):  # git converts line ends here
            content = content.replace(b"\n", b"\r\n")
    file = File(batch.add_bytes(content), len(content), like.mode if like else 0o644)
    return with_executable(file, bool(blob.mode & 0o100))
