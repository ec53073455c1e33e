"""One process's way into a workspace: its folder, its open index, and the taking of its lock."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ambervault.core import paths
from ambervault.core.errors import AmberError, IntegrityError, UsageError
from ambervault.core.events import Sealed, WorkspaceBound
from ambervault.govern.authority import Caller
from ambervault.store.keeper import Keeper
from ambervault.store.layout import Layout
from ambervault.store.registry import Registry
from ambervault.workspace.locate import require_folder
from ambervault.workspace.locked import LockedWorkspace
from ambervault.workspace.settings import Settings, StrPath, real_path


@contextmanager
def system_errors() -> Iterator[None]:
    """Report what the system or SQLite refused as an AmberError."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        name = getattr(error, "filename", None)
        where = f": {os.fsdecode(name)}" if isinstance(name, bytes | str) else ""
        raise AmberError(
            "io_error",
            f"{getattr(error, 'strerror', None) or error}{where}.",
            "Put that right and try again. Any unfinished write is rolled back first.",
        ) from error


class Access:
    def __init__(self, layout: Layout, root: bytes, settings: Settings, read_damaged: bool) -> None:
        self.keeper = Keeper(layout)
        self.root = root
        self.damage: IntegrityError | None = None
        self._settings = settings
        self._read_damaged = read_damaged
        self._mutex = threading.Lock()

    def close(self) -> None:
        with self._mutex:
            self.keeper.close()

    @contextmanager
    def lock(self) -> Iterator[LockedWorkspace]:
        bound: WorkspaceBound | None = None
        with self._mutex, system_errors():
            try:
                with LockedWorkspace.acquire(self.keeper, self.root, self._settings) as locked:
                    if not self._read_damaged:
                        locked.store.require_intact()
                    self.damage = locked.store.damage
                    try:
                        yield locked
                    finally:
                        bound = locked.store.rebound
                        self.root = locked.store.root
            finally:
                if bound:  # only now, since the registry's lock comes before a workspace's
                    with Registry.open(self._settings.tiers) as registry:
                        registry.bind(self.keeper.layout.workspace, bound.binding, bound.at)

    @contextmanager
    def lock_without_index(self) -> Iterator[LockedWorkspace]:
        with (
            system_errors(),
            closing(Keeper(self.keeper.layout, in_memory=True)) as keeper,
            LockedWorkspace.acquire(keeper, self.root, self._settings) as locked,
        ):
            yield locked

    def seal(self) -> Sealed:
        from ambervault.store.sealing import seal

        settings = self._settings
        caller = Caller(settings.tiers, settings.owner, settings.within_session)
        caller.require_person("seal a ledger")
        with self._mutex, system_errors():
            return seal(self.keeper, require_folder(self.root), caller.name)

    def spell(self, path: StrPath) -> str:
        """Like `relative`, but a path outside the workspace is given as an absolute one."""
        try:
            return self.relative(path)
        except UsageError:
            folder, name = os.path.split(
                os.path.normpath(os.path.join(self.root, os.fsencode(path)))
            )
            return paths.spell(os.path.join(real_path(folder), name))

    def relative(self, path: StrPath) -> str:
        given = os.path.normpath(os.path.join(self.root, os.fsencode(path)))
        folder, name = os.path.split(given)
        for candidate in (given, os.path.join(os.path.realpath(folder), name), real_path(given)):
            if (candidate + b"/").startswith(self.root + b"/"):
                return paths.spell(candidate[len(self.root) + 1 :]) or paths.ROOT
        raise UsageError(
            "outside_workspace",
            f"{os.fsdecode(given)} is outside {os.fsdecode(self.root)}.",
            "Give a path within the workspace.",
        )
