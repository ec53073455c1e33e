"""Keeping a workspace tied to its folder through moves and replacements."""

import os
from stat import S_ISDIR

from ambervault.core import paths
from ambervault.core.errors import RefusedError
from ambervault.core.events import Binding, WorkspaceBound
from ambervault.store.store import Store
from ambervault.system import files, libc


def identify(folder: bytes) -> Binding | None:
    """Return what tells a folder from any other, or None if no folder is there."""
    status = files.lstat(folder)
    if status is None or not S_ISDIR(status.st_mode):
        return None
    filesystem = os.statvfs(folder).f_fsid
    return Binding(paths.spell(folder), filesystem, status.st_ino, libc.birth_time(folder))


def is_busy(store: Store) -> bool:
    """Say whether a step is open. A folder that is replaced meanwhile is the same workspace."""
    return bool(store.history.running())


def follow_move(store: Store, folder: bytes) -> None:
    """Record that the workspace's folder is now at `folder`, if it is."""
    found = identify(folder)
    if found and found.path != store.binding.path and found.is_same_folder(store.binding):
        store.append(WorkspaceBound(binding=found, reason="moved"))


def confirm_folder(store: Store) -> None:
    """Make sure that whatever is at the workspace's path is the workspace."""
    found = identify(store.root)
    if found is None or found.is_same_folder(store.binding):
        return
    if not is_busy(store):
        raise RefusedError(
            "folder_replaced",
            f"{found.path} is not the folder that was recorded there.",
            "Run `amber adopt` in it to carry the history over.",
        )
    store.append(WorkspaceBound(binding=found, reason="replaced"))
