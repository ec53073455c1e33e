"""Reading where a repository stands from its files, so that recording needs no git."""

import os
import re
from stat import S_ISDIR

from ambervault.core import paths
from ambervault.core.git import Head
from ambervault.system import files, libc

_OPERATIONS = {
    b"rebase-merge": "rebase",
    b"rebase-apply": "rebase",
    b"MERGE_HEAD": "merge",
    b"CHERRY_PICK_HEAD": "cherry-pick",
    b"REVERT_HEAD": "revert",
}
_BRANCHES = b"refs/heads/"
_MAX_BYTES = 256 << 20
_GIT_SECONDS = 60


def git(repository: bytes, *arguments: str) -> bytes | None:
    """Ask git a question, or return None if it is not installed or cannot answer."""
    import subprocess

    # The repository's config is the agent's to write: nothing in it may run code or fetch.
    safe = ("-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "--no-optional-locks")
    try:
        return subprocess.run(
            ["git", *safe, b"--git-dir=%s/.git" % repository, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
            check=True,
        ).stdout
    except (FileNotFoundError, PermissionError, subprocess.SubprocessError):
        return None


def read_head(repository: bytes) -> Head | None:
    """Return None unless the folder holds a repository that can be read."""
    try:
        return _read_head(repository)
    except OSError as error:
        if error.errno in files.GONE | files.DENIED:
            return None
        raise


def _read_head(repository: bytes) -> Head | None:
    folder = repository + b"/.git"
    status = files.lstat(folder)
    if status is None:
        return None
    identity = ""
    if S_ISDIR(status.st_mode):
        identity = f"{status.st_ino:x}-{libc.birth_time(folder):x}"
    elif (pointer := _line(folder)).startswith(b"gitdir: "):  # a worktree or a submodule
        folder = os.path.join(repository, pointer.removeprefix(b"gitdir: "))
    head = _line(folder + b"/HEAD")
    if not head:
        return None
    common = os.path.join(folder, _line(folder + b"/commondir"))
    if files.lstat(os.path.join(common, b"reftable")):
        ref = (git(repository, "symbolic-ref", "-q", "HEAD") or b"").strip()
        commit = (git(repository, "rev-parse", "-q", "--verify", "HEAD") or b"").strip()
        moves = int(git(repository, "rev-list", "-g", "--count", "HEAD", "--") or 0)
    else:
        ref = head.removeprefix(b"ref: ") if head.startswith(b"ref: ") else b""
        commit = _resolve(common, ref) if ref else head
        moves = files.read_small(folder + b"/logs/HEAD", _MAX_BYTES).count(b"\n")
    names = os.listdir(folder)
    return Head(
        identity,
        paths.spell(ref.removeprefix(_BRANCHES)) or None,
        commit.decode() if re.fullmatch(rb"[0-9a-f]{40,64}", commit) else None,
        moves,
        next((operation for name, operation in _OPERATIONS.items() if name in names), None),
    )


def _line(path: bytes) -> bytes:
    return files.read_small(path, 4096).partition(b"\0")[0].partition(b"\n")[0].strip()


def _resolve(common: bytes, ref: bytes) -> bytes:
    return _line(os.path.join(common, ref)) or packed_refs(common).get(ref, b"")


def packed_refs(folder: bytes) -> dict[bytes, bytes]:
    """Return the commit of each ref that a `.git` folder has packed."""
    lines = files.read_small(os.path.join(folder, b"packed-refs"), _MAX_BYTES).split(b"\n")
    return {name: commit for commit, _, name in (line.partition(b" ") for line in lines)}
