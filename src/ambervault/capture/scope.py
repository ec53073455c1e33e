"""What is captured and what is skipped. Whatever is skipped is unknown, never absent."""

from collections.abc import Collection

from ambervault.capture.ignore import IgnoreRules
from ambervault.core import git
from ambervault.core.limits import Limits
from ambervault.core.states import Database, File, State, Unknown, UnknownReason
from ambervault.store.store import Store
from ambervault.system import files

_CACHE_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
_ENVIRONMENT_PARTS = frozenset(
    {"pyvenv.cfg", ".gitignore", ".lock", "CACHEDIR.TAG"}
    | {"bin", "etc", "include", "lib", "lib64", "man", "share", "Include", "Lib", "Scripts"}
)
_GROWTH = 4
"""A file that was captured may grow to this many times the size limit within a session."""
_CHURN_VERSIONS = 3


class Scope:
    """The rules for one scan.

    Only a `fresh` scope, at the start of a session, reconsiders a path that has been seen before.
    """

    def __init__(
        self, store: Store, limits: Limits, *, fresh: bool = False, since: int | None = None
    ) -> None:
        self.limits = limits
        self.fresh = fresh
        self._least_budget = min(limits.ignored_folder_bytes, limits.git_bytes)
        self._store = store
        self._since = since
        self._ignore = IgnoreRules(store.root)

    def skips_file(self, path: str, size: int, before: State) -> UnknownReason | None:
        limit = self.size_limit(path)
        if size > (limit * _GROWTH if isinstance(before, File) and not self.fresh else limit):
            return "too_large"
        if self.fresh:
            return None
        if isinstance(before, Unknown) and before.reason == "churning":
            return "churning"
        return "churning" if self._is_churning(path, size, before) else None

    def size_limit(self, path: str) -> int:
        return self.limits.git_bytes if git.is_internal(path) else self.limits.file_bytes

    def _is_churning(self, path: str, size: int, before: State) -> bool:
        # A database is exempt: it is ignored and busy by nature, and it is what people miss most.
        if self._since is None or not isinstance(before, File) or isinstance(before, Database):
            return False
        sizes = self._store.history.sizes_since(path, self._since)
        return (
            len(sizes) >= _CHURN_VERSIONS
            and sum(sizes) + size > self.limits.churn_bytes
            and not git.is_internal(path)
            and self._ignore.ignores(path, is_folder=False)
        )

    def is_over_budget(self, folder: str, count: int, size: int) -> bool:
        if size <= self._least_budget and count <= self.limits.ignored_folder_files:
            return False
        if git.git_folder(folder):
            return git.is_internal(folder) and size > self.limits.git_bytes
        return (
            count > self.limits.ignored_folder_files or size > self.limits.ignored_folder_bytes
        ) and self._ignore.ignores(folder, is_folder=True)


def is_rebuildable_by_name(path: str) -> bool:
    """Only one name is proof that a tool made a folder. `build` is not."""
    return path.rpartition("/")[2] == "node_modules" and git.git_folder(path) is None


def is_rebuildable(names: Collection[str], fd: int) -> bool:
    """Look for a tool's mark among the entries of the open folder `fd`."""
    if "pyvenv.cfg" in names:
        # `python -m venv .` puts an environment among someone's own files.
        return _ENVIRONMENT_PARTS.issuperset(names)
    if "CACHEDIR.TAG" in names:
        return files.read_small(b"CACHEDIR.TAG", at=fd).startswith(_CACHE_SIGNATURE)
    return False
