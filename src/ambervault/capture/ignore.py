"""Git's ignore rules. They never exclude a path; they only put it under a budget."""

import os
from typing import TYPE_CHECKING

from ambervault.core import paths
from ambervault.system import files

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class IgnoreRules:
    """Loads rules only when asked, which a scan does for large or busy paths alone."""

    def __init__(self, root: bytes) -> None:
        self._root = root
        self._specs: dict[str, GitIgnoreSpec] = {}

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        above = list(paths.ancestors(path))
        return self._matches(path, is_folder) or any(self._matches(f, True) for f in above[:-1])

    def _matches(self, path: str, is_folder: bool) -> bool:
        for folder in paths.ancestors(path):
            relative = path if folder == paths.ROOT else path[len(folder) + 1 :]
            name = os.fsdecode(paths.to_bytes(relative)) + ("/" if is_folder else "")
            verdict = self._spec(folder).check_file(name).include
            if verdict is not None:
                return verdict
            if files.lstat(self._absolute(folder, ".git")):
                break  # an outer repository's rules do not reach into a nested one
        return False

    def _absolute(self, folder: str, name: str) -> bytes:
        return b"%s/%s" % (self._root, paths.to_bytes(paths.join(folder, name)))

    def _spec(self, folder: str) -> "GitIgnoreSpec":
        from pathspec import GitIgnoreSpec

        if folder not in self._specs:
            lines = [
                line
                for name in (".git/info/exclude", ".gitignore")
                for line in files.read_small(self._absolute(folder, name))
                .decode("utf-8-sig", "surrogateescape")
                .splitlines()
                if _is_valid(line)
            ]
            self._specs[folder] = GitIgnoreSpec.from_lines(lines, backend="simple")
        return self._specs[folder]


def _is_valid(line: str) -> bool:
    """Git passes over a malformed pattern, where pathspec raises."""
    import re

    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([line], backend="simple")
    except (ValueError, re.error):
        return False
    return True
