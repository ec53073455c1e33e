"""Looking at a path as it is this instant, and archiving whatever is found."""

from collections.abc import Collection
from functools import partial
from itertools import islice
from stat import S_ISREG
from typing import NamedTuple

from ambervault.capture import native
from ambervault.capture.content import SQLITE_MAGIC, archive
from ambervault.capture.reader import read_path
from ambervault.capture.stamps import state_of
from ambervault.core.states import ABSENT, Database, File, State, Unknown
from ambervault.store.objects import Batch, Objects, SourceChangedError
from ambervault.store.store import Store
from ambervault.system import files, workers
from ambervault.system.handles import Handles, Place
from ambervault.system.locks import is_open_elsewhere

_FEW = 4


class Sight(NamedTuple):
    state: State
    in_use: bool | None = False
    """A file is open for writing, or a database is open at all. None if there is no telling."""


def look(store: Store, handles: Handles, path: str, batch: Batch | None, likely: State) -> Sight:
    """Look at a path in the workspace. A database is seen as one unit with its sidecars."""
    found = handles.find(path)
    if found is None:
        return Sight(ABSENT)
    place, status = found
    if not S_ISREG(status.st_mode) or not native.may_be_database(status.st_size):
        return look_at(place, batch)
    look_at_unit = partial(_look_at_unit, store.objects, store.absolute(path), status.st_size)
    if native.needs_worker(status.st_size, status.st_ino, likely):
        sight, added, repaired = workers.run(look_at_unit)
    elif files.read_small(place.name, len(SQLITE_MAGIC), at=place.folder) == SQLITE_MAGIC:
        sight, added, repaired = look_at_unit()
    else:
        return look_at(place, batch)
    if batch:
        batch.added |= added
        batch.repaired += repaired
    return sight


def is_as_last_seen(store: Store, touched: Collection[str]) -> bool:
    """Say whether a few small files hold what the tree says. This is quicker than a scan."""
    states = [(path, store.tree.state(path)) for path in islice(touched, _FEW + 1)]
    if len(states) > _FEW or not all(type(s) is File and s.size <= files.CHUNK for _, s in states):
        return False
    with Handles(store.root) as handles:
        return all(look(store, handles, path, None, state).state == state for path, state in states)


def look_at(place: Place, batch: Batch | None) -> Sight:
    """Look at one entry's own bytes. It must not be a database that is in use."""
    status = files.lstat(place.name, at=place.folder)
    if status is None:
        return Sight(ABSENT)
    if not S_ISREG(status.st_mode):
        return Sight(state_of(place.name, status, place.folder))
    try:
        with files.opened(place.name, files.READ, at=place.folder) as fd:
            # Asked first, so that a writer who closes in between has been read in full.
            written = is_open_elsewhere(fd, for_writing=True)
            state = archive(fd, batch)
            if isinstance(state, Database) and not written:
                return Sight(state, is_open_elsewhere(fd, for_writing=False))
            return Sight(state, written)
    except (SourceChangedError, FileNotFoundError, BlockingIOError):
        return Sight(Unknown("changing"))
    except PermissionError:
        return Sight(Unknown("unreadable"))


def _look_at_unit(objects: Objects, path: bytes, size: int) -> tuple[Sight, set[str], list[str]]:
    batch = Batch(objects, 1)
    state = read_path(path, size, batch, None)
    batch.publish()
    try:
        with files.opened(path, files.READ) as fd:
            in_use = is_open_elsewhere(fd, for_writing=not isinstance(state, Database))
    except (FileNotFoundError, PermissionError, BlockingIOError):
        in_use = None
    return Sight(state, in_use), batch.added, batch.repaired
