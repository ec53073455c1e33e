"""The workspace as the undo planner sees it."""

import os
from collections.abc import Collection, Iterable
from stat import S_ISDIR, S_ISREG

from ambervault.capture.stamps import state_of
from ambervault.core import paths
from ambervault.core.states import ABSENT, INSIDE_UNKNOWN, State, Unknown
from ambervault.govern.live import look
from ambervault.store.objects import Batch
from ambervault.store.store import Store
from ambervault.system import files
from ambervault.system.handles import Handles


class Present:
    """The last-seen tree, and a look at the paths in `beyond` and the folders above them."""

    def __init__(self, store: Store, beyond: Collection[str]) -> None:
        self._store = store
        self._seen: dict[str, State] = {}
        above = {folder for path in beyond for folder in paths.ancestors(path)} - {paths.TOP}
        batch = Batch(store.objects, len(beyond))
        with Handles(store.root) as handles:
            for path in sorted({*beyond, *above}):
                try:
                    if path in beyond:
                        self._seen[path] = look(store, handles, path, batch, ABSENT).state
                    elif isinstance(store.tree.state(path), Unknown):
                        self._seen[path] = _folder(handles, path)
                except PermissionError:
                    self._seen[path] = Unknown("unreadable")
        store.publish(batch)

    def is_beyond(self, path: str) -> bool:
        return path in self._seen

    def state(self, path: str) -> State:
        return self._seen[path] if path in self._seen else self._store.tree.state(path)

    def children(self, folder: str) -> Iterable[str]:
        if folder not in self._seen:
            return self._store.tree.children(folder)
        names = os.listdir(self._store.absolute(folder))
        return [paths.join(folder, paths.spell(name)) for name in names]

    def is_linked(self, path: str) -> bool:
        known = path in self._seen or self._store.tree.entry(path)
        status = files.lstat(self._store.absolute(path)) if known else None
        return status is not None and S_ISREG(status.st_mode) and status.st_nlink > 1

    def last_folder_mode(self, path: str) -> int:
        return self._store.history.last_folder_mode(path)


def _folder(handles: Handles, path: str) -> State:
    """Nothing is read: only whether a folder is there matters."""
    found = handles.find(path)
    if found is None:
        return ABSENT
    return state_of(b"", found[1]) if S_ISDIR(found[1].st_mode) else INSIDE_UNKNOWN
