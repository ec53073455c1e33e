"""Finding the workspace that a folder belongs to."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from ambervault.core import paths
from ambervault.core.errors import AmberError, RefusedError
from ambervault.core.events import Binding
from ambervault.store import identity
from ambervault.store.keeper import Keeper
from ambervault.store.layout import Layout
from ambervault.store.ledger import now
from ambervault.store.registry import Registry
from ambervault.system import files
from ambervault.workspace.settings import Settings


class Location(NamedTuple):
    root: bytes
    workspace: str | None
    """None if the folder is not under record yet."""
    predecessor: str | None = None
    """A workspace whose folder was at this path before the present one."""


class NotRecordedError(AmberError):
    def __init__(self, location: Location) -> None:
        self.root = os.fsdecode(location.root)
        self.predecessor = location.predecessor
        super().__init__(
            "not_recorded",
            f"Nothing has been recorded in {self.root}.",
            ADOPT_HINT if location.predecessor else "Start with `amber run -- COMMAND`.",
        )


ADOPT_HINT = "An earlier folder at this path has a history. `amber adopt` carries it over."


def locate(start: bytes, settings: Settings, *, create: bool) -> Location:
    """Take the nearest folder under record, else the git top level, else `start` itself."""
    with Registry.open(settings.tiers) as registry:
        found = _nearest_recorded(registry, start, settings)
        if found is None and registry.discover():
            found = _nearest_recorded(registry, start, settings)
        if found:
            return found
        root = new_root(start, settings)
        predecessor = next(iter(registry.last_at(root)), None)
        workspace = registry.create(require_folder(root)) if create else None
        return Location(root, workspace, predecessor)


def _upwards(folder: bytes) -> Iterator[bytes]:
    while folder != b"/":
        yield folder
        folder = os.path.dirname(folder)


def _nearest_recorded(registry: Registry, start: bytes, settings: Settings) -> Location | None:
    for folder in _upwards(start):
        found = identity.identify(folder)
        if found and (workspace := registry.owner_of(found)):
            return Location(folder, workspace)
        for workspace in registry.last_at(folder)[:1]:
            if found is None or _claims(Layout(settings.tiers, workspace), found):
                if found:
                    registry.bind(workspace, found, now())
                return Location(folder, workspace)
    return None


def _claims(layout: Layout, folder: Binding) -> bool:
    """Ask a workspace itself about a new folder at its path. The registry may be behind."""
    if files.lstat(layout.ledger) is None:
        return False
    with closing(Keeper(layout)) as keeper, keeper.lock() as store:
        return not store.damage and (
            identity.is_busy(store) or store.binding.is_same_folder(folder)
        )


def new_root(start: bytes, settings: Settings) -> bytes:
    """Choose the folder to record, and refuse one that should not be."""
    root = next((folder for folder in _upwards(start) if _is_repository(folder)), start)
    if (
        root == settings.user_home
    ):  # a repository of dotfiles does not make all below it one project
        root = start
    if root == b"/" or (settings.user_home and _contains(root, settings.user_home)):
        raise RefusedError(
            "too_wide",
            f"{os.fsdecode(root)} is too much to record.",
            "Change to a project's folder, or name it with -C.",
        )
    for tier in settings.tiers:
        if _contains(root, tier) or _contains(tier, root):
            raise RefusedError(
                "vault_in_workspace",
                f"{os.fsdecode(root)} and Ambervault's own {os.fsdecode(tier)} overlap.",
                "Set AMBER_HOME and AMBER_VAULT to folders outside the workspace.",
            )
    return root


def _is_repository(folder: bytes) -> bool:
    """An empty `.git` is none. Sandboxes make those as mount points, even in /tmp."""
    return any(files.read_small(folder + name, 1) for name in (b"/.git/HEAD", b"/.git"))


def _contains(outer: bytes, inner: bytes) -> bool:
    return (inner + b"/").startswith(outer + b"/")


def require_folder(root: bytes) -> Binding:
    binding = identity.identify(root)
    if binding is None:
        raise AmberError("no_folder", f"{os.fsdecode(root)} is not a folder.", "Check the path.")
    return binding


def find_predecessor(start: bytes, settings: Settings, workspace: str | None) -> Location:
    """Return the folder to adopt into, and the workspace that it is to continue."""
    here = locate(start, settings, create=False)
    with Registry.open(settings.tiers) as registry:
        registry.discover()
        earlier = [other for other in registry.last_at(here.root) if other != here.workspace]
        chosen = workspace or next(iter(earlier), None)
        binding = registry.binding_of(chosen) if chosen and chosen.isalnum() else None
    if binding is None:
        raise AmberError(
            "nothing_to_adopt",
            f"There is no workspace {workspace}."
            if workspace
            else f"No earlier folder was recorded at {os.fsdecode(here.root)}.",
            "Give the id of a workspace: its folder's name under the vault's `workspaces`.",
        )
    original = identity.identify(paths.to_bytes(binding.path))
    if original and original.is_same_folder(binding) and paths.to_bytes(binding.path) != here.root:
        raise RefusedError(
            "folder_exists",
            f"Workspace {chosen} still has its folder, {binding.path}.",
            "A copy starts a history of its own.",
        )
    return Location(here.root, chosen)
