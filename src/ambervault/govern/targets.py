"""Where a path that an agent names really leads."""

import os
from typing import NamedTuple

from ambervault.core import paths, policy
from ambervault.core.errors import UsageError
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
    return Target(_within(root, real), _within(root, os.path.normpath(full)) or paths.spell(given))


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
