"""Carrying out a transaction's writes. Nothing else touches the workspace."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from stat import S_IMODE

from ambervault.capture import native
from ambervault.core import paths
from ambervault.core.errors import IntegrityError
from ambervault.core.events import Write
from ambervault.core.results import RACED, PathResult
from ambervault.core.reversal import ConflictError
from ambervault.core.states import Absent, Database, Directory, File, Symlink, same
from ambervault.govern import databases
from ambervault.govern.live import look, look_at
from ambervault.store.objects import Batch, damaged
from ambervault.store.store import Store
from ambervault.system import durable, files, handles, workers
from ambervault.system.handles import Handles, Place

CHANGED_AFTER = "it changed just after the write"
OPEN_FOR_WRITING = "it is open for writing"

_OWNER = 0o700
_RACES = files.GONE | {errno.EEXIST, errno.ENOTEMPTY, errno.EISDIR}


class Writer:
    """Stages every file, then swaps each into place and looks at what came out.

    `on_conflict` is told of each write that cannot be made. It may raise to stop the rest.
    """

    def __init__(
        self, store: Store, writes: Sequence[Write], on_conflict: Callable[[PathResult], None]
    ) -> None:
        self._store = store
        self._writes = sorted(writes, key=lambda write: paths.depth(write.path))
        self._on_conflict = on_conflict
        self._failed: set[str] = set()
        self._targets = Handles(store.root)
        self._temps = Handles(store.root)
        self._flusher = durable.Flusher(len(writes))
        self._displaced: dict[str, tuple[int, int]] = {}

    def run(self) -> None:
        root = [write for write in self._writes if write.path == paths.ROOT]
        below = self._writes[len(root) :]
        with self._targets, self._temps:
            # The root holds the temporary files, so it comes first and goes last.
            self._each(root, self._make_root)
            self._each(self._writes, self._open_up)
            self._each(below, self._stage)
            self._flusher.flush(self._open_folders({_folder_of(w.temp) for w in below if w.temp}))
            self._each(below[::-1], self._remove)
            self._each(below, self._put)
            self._targets.forget()
            self._each(below, self._read_back)
            self._each(below, self._sweep)
            self._each(self._writes[::-1], self._set_folder_mode)
            self._each(root, self._remove)
            self._sync_folders(bool(root))

    def _each(self, writes: Sequence[Write], action: Callable[[Write], None]) -> None:
        for write in writes:
            if write.path not in self._failed and (failure := _attempt(action, write)):
                self._failed.add(write.path)
                self._on_conflict(failure)

    def _temp(self, write: Write) -> Place:
        assert write.temp is not None
        return self._temps.place(write.temp)

    def _make_root(self, write: Write) -> None:
        if isinstance(write.expected, Absent):
            durable.make_folder(os.path.dirname(self._store.root))
            self._make_folder(write.path)

    def _make_folder(self, path: str) -> None:
        folder, name = self._targets.place(path)
        os.mkdir(name, _OWNER, dir_fd=folder)
        if os.geteuid() == 0:
            with files.opened(name, files.FOLDER, at=folder) as fd:
                handles.take_owner(fd, os.fstat(folder))

    def _open_up(self, write: Write) -> None:
        """Check a folder, and make it writable until its new mode is set."""
        if isinstance(write.expected, Directory):
            folder, name = self._targets.place(write.path)
            with files.opened(name, files.FOLDER, at=folder) as fd:
                mode = S_IMODE(os.fstat(fd).st_mode)
                if mode != write.expected.mode:
                    raise ConflictError(RACED)
                if mode & _OWNER != _OWNER:
                    os.fchmod(fd, mode | _OWNER)

    def _stage(self, write: Write) -> None:
        new = write.new
        if write.temp is None or not isinstance(new, File | Symlink):
            return
        temp = self._temp(write)
        held = look_at(temp, None).state
        if same(held, new):
            return  # a rollback finds the displaced file still here, and needs no space
        if not isinstance(held, Absent):
            os.unlink(temp.name, dir_fd=temp.folder)  # the rollback has archived it
        if isinstance(new, Symlink):
            os.symlink(paths.to_bytes(new.target), temp.name, dir_fd=temp.folder)
            return
        with files.opened(temp.name, files.CREATE, at=temp.folder) as fd:
            try:
                self._fill(fd, write, new, temp)
            except BaseException:
                os.unlink(temp.name, dir_fd=temp.folder)
                raise

    def _fill(self, fd: int, write: Write, new: File, temp: Place) -> None:
        with self._store.objects.open(new.sha256) as source:
            files.copy(source, fd)
        if files.digest(fd) != new.sha256:
            raise damaged(new.sha256)
        if isinstance(write.expected, File):
            handles.inherit(fd, self._targets.place(write.path))
        elif os.geteuid() == 0:
            handles.take_owner(fd, os.fstat(temp.folder))
        os.fchmod(fd, new.mode)
        self._flusher.add(fd)

    def _remove(self, write: Write) -> None:
        """Clear a path that is to be absent, or is to turn into a folder or out of one."""
        expected, new = write.expected, write.new
        if isinstance(expected, Directory):
            if not isinstance(new, Directory):
                folder, name = self._targets.place(write.path)
                os.rmdir(name, dir_fd=folder)
        elif not isinstance(expected, Absent) and isinstance(new, Absent | Directory):
            self._displace(
                write, lambda temp, target: handles.move_aside(target, temp), handles.move
            )

    def _put(self, write: Write) -> None:
        expected, new = write.expected, write.new
        if isinstance(new, Directory):
            if not isinstance(expected, Directory):
                self._make_folder(write.path)
        elif isinstance(new, Absent):
            return
        elif isinstance(expected, Absent | Directory):
            handles.move(self._temp(write), self._targets.place(write.path))
        elif write.temp is None and isinstance(expected, Database) and isinstance(new, Database):
            path = self._store.absolute(write.path)
            workers.run(partial(databases.restore, self._store.objects, path, expected, new))
        else:
            self._displace(write, handles.exchange, handles.exchange)

    def _displace(
        self,
        write: Write,
        swap: Callable[[Place, Place], None],
        swap_back: Callable[[Place, Place], None],
    ) -> None:
        """Take the target out to the temporary path, and put it back unless it is as expected."""
        path = self._store.absolute(write.path)
        is_database = isinstance(write.expected, Database)
        if is_database and native.sidecars_of(path):
            workers.run(partial(databases.drop_sidecars, path))
        temp, target = self._temp(write), self._targets.place(write.path)
        swap(temp, target)
        state, in_use = look_at(temp, None)
        in_use = in_use or (is_database and bool(native.sidecars_of(path)))
        if state != write.expected:
            batch = Batch(self._store.objects, 1)
            state = look_at(temp, batch).state
            self._store.publish(batch)
        if in_use or not same(state, write.expected):
            swap_back(temp, target)
            raise ConflictError(OPEN_FOR_WRITING if in_use else RACED)
        self._displaced[write.path] = _size_and_time(temp)

    def _read_back(self, write: Write) -> None:
        if isinstance(write.new, Directory) or write.temp is None:
            return  # a folder is checked as its mode is set, and SQLite has committed a database
        if not same(look(self._store, self._targets, write.path, None, write.new).state, write.new):
            raise ConflictError(CHANGED_AFTER)

    def _sweep(self, write: Write) -> None:
        if write.path in self._displaced:
            temp = self._temp(write)
            if _size_and_time(temp) != self._displaced[write.path]:
                raise ConflictError(OPEN_FOR_WRITING)
            os.unlink(temp.name, dir_fd=temp.folder)

    def _set_folder_mode(self, write: Write) -> None:
        if isinstance(write.new, Directory):
            folder, name = self._targets.place(write.path)
            with files.opened(name, files.FOLDER, at=folder) as fd:
                os.fchmod(fd, write.new.mode)
                if S_IMODE(os.fstat(fd).st_mode) != write.new.mode:
                    raise ConflictError("its mode cannot be set")
                if not write.new.mode & 0o400:  # it cannot be opened again
                    durable.sync(fd)

    def _open_folders(self, folders: set[str]) -> Iterator[int]:
        for path in sorted(folders):
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                yield self._temps.place(paths.join(path, "any")).folder

    def _sync_folders(self, with_root: bool) -> None:
        touched = {write.path for write in self._writes if isinstance(write.new, Directory)}
        touched.update(_folder_of(path) for w in self._writes for path in (w.path, w.temp) if path)
        self._temps.forget()
        if not self._flusher.bulk:
            for fd in self._open_folders(touched):
                self._flusher.add(fd)
        self._flusher.flush(self._open_folders(touched))
        if with_root:
            durable.sync_folder(os.path.dirname(self._store.root))


def _attempt(action: Callable[[Write], None], write: Write) -> PathResult | None:
    try:
        action(write)
    except ConflictError as conflict:
        return PathResult(write.path, "conflict", str(conflict))
    except IntegrityError as error:
        return PathResult(write.path, "unrecoverable", error.message)
    except PermissionError:
        return PathResult(write.path, "conflict", "permission to change it is denied")
    except OSError as error:
        if error.errno not in _RACES:
            raise
        return PathResult(write.path, "conflict", RACED)
    return None


def _folder_of(path: str) -> str:
    return paths.split(path)[0]


def _size_and_time(place: Place) -> tuple[int, int]:
    status = os.lstat(place.name, dir_fd=place.folder)
    return status.st_size, status.st_mtime_ns
