"""The part of a tree that a scan has to look at."""

from collections.abc import Iterable

from ambervault.core import paths


class Focus:
    """Starts empty. A folder that is new to the last-seen tree is always scanned whole."""

    def __init__(self) -> None:
        self._names: dict[str, set[str] | None] = {paths.ROOT: set()}
        self._subtrees: set[str] = set()

    @classmethod
    def around(cls, wanted: Iterable[str]) -> "Focus":
        """Cover some paths, with all the entries of each folder at or above them."""
        focus = cls()
        focus._names.update((f, None) for path in wanted for f in (path, *paths.ancestors(path)))
        return focus

    def add(self, path: str) -> None:
        """Cover one entry."""
        while path != paths.ROOT:
            folder, name = paths.split(path)
            names = self._names.setdefault(folder, set())
            if names is not None:
                names.add(name)
            path = folder

    def add_subtree(self, path: str) -> None:
        self.add(path)
        self._subtrees.add(path)

    def _is_deep(self, path: str) -> bool:
        return bool(self._subtrees) and paths.is_within(path, self._subtrees)

    def enters(self, folder: str) -> bool:
        return folder in self._names or self._is_deep(folder)

    def names(self, folder: str) -> set[str] | None:
        """Return the entries of a folder that are covered, or None for all."""
        return None if self._is_deep(folder) else self._names.get(folder)
