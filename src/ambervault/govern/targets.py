"""Where a path that an agent names really leads."""

import os
from contextlib import suppress
from typing import NamedTuple

from ambervault.core import paths, policy
from ambervault.core.errors import RefusedError, UsageError
from ambervault.core.limits import MAX_DEPTH
from ambervault.core.policy import Policy, Verdict

_MAX_NAME_BYTES = 255
_MAX_PATH_BYTES = 4000


class Target(NamedTuple):
    """All spellings of a path have the same `path`, which is None if it is outside."""

    path: str | None
    written: str


def resolve(root: bytes, given: bytes, *, follow: bool = True) -> Target:
    """Resolve a path, absolute or relative to the root. `follow` includes a final link."""
    full = os.path.join(root, given)
    folder, name = os.path.split(full)
    parts = given.split(b"/")
    if (
        not name
        or b"\0" in given
        or len(full) > _MAX_PATH_BYTES
        or len(parts) > MAX_DEPTH
        or max(map(len, parts)) > _MAX_NAME_BYTES
    ):
        raise UsageError(
            "bad_path",
            f"{paths.spell(given[:200])!r} cannot be the path of a file.",
            f"A name has 1 to {_MAX_NAME_BYTES} bytes, and a path at most {_MAX_PATH_BYTES}.",
        )
    if follow or name in (b".", b".."):
        real = os.path.realpath(full)
    else:
        real = os.path.join(os.path.realpath(folder), name)
    if given.startswith(b"~/"):  # its writer means a home folder, and not a folder named `~`
        return Target(None, paths.spell(given))
    return Target(
        _within(root, _as_stored(root, real)),
        _within(root, os.path.normpath(full)) or paths.spell(given),
    )


def _within(root: bytes, path: bytes) -> str | None:
    if path == root:
        return paths.ROOT
    return paths.spell(path[len(root) + 1 :]) if path.startswith(root + b"/") else None


def judge(rules: Policy, target: Target) -> Verdict:
    """Judge where a path leads, and let a rule on the name that was given restrict it too."""
    if target.path is None:
        return policy.outside_workspace(target.written)
    verdict = policy.judge_path(rules, target.path)
    if target.written != target.path:
        by_name = policy.judge_path(rules, target.written)
        if by_name.rule.startswith("rule"):
            return policy.strictest([verdict, by_name])
    return verdict


def require_inside(root: bytes, given: bytes) -> str:
    path = resolve(root, given).path
    if path is None:
        message = f"{paths.spell(given)} leads out of the workspace."
        raise RefusedError("outside_workspace", message, "Give a path within it.")
    return path


def _as_stored(root: bytes, path: bytes) -> bytes:
    """Where the file system ignores letter case, give each name as its folder lists it."""
    if not path.startswith(root + b"/"):
        return path
    folder, name = os.path.split(path)
    folder = _as_stored(root, folder)
    with suppress(OSError):  # it is not there, or the other case is not the same file
        other = os.fsencode(os.fsdecode(name).swapcase())
        status = os.lstat(os.path.join(folder, name))
        if other != name and os.path.samestat(status, os.lstat(os.path.join(folder, other))):
            listed = {found.name: found.inode() for found in os.scandir(folder)}
            if name not in listed:
                name = next((n for n, inode in listed.items() if inode == status.st_ino), name)
    return os.path.join(folder, name)
