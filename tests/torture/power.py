"""A model of a disk that loses what was not synced. A kill keeps the page cache, and cannot.

After each file operation the whole scratch folder is read. What differs is one atomic step. A
file's bytes are safe once it is synced, and a step in a folder once all its folders are. At a cut,
any unsafe step may be lost, with the later ones on the same names, and unsafe bytes may be torn.
SQLite syncs out of our sight: an index goes back to any earlier state, and a user's database stays.
"""

import itertools
import os
import shutil
import stat
from typing import NamedTuple

from ambervault.system import durable, libc, workers
from tests.faults import WRITING

_INDEXES = (".sqlite", ".sqlite-wal", ".sqlite-shm")
_DATABASES = (".db", ".db-journal")


class Cut(NamedTuple):
    """A moment at which the power may go."""

    steps: list
    """Each is its changes to names, and whether it is safe."""
    safe: dict
    latest: dict
    indexes: list
    databases: dict


class Disk:
    def __init__(self, base):
        self.base = str(base)
        self.cuts = []
        self._numbers, self._ids = itertools.count(), {}
        self._steps, self._indexes, self._reading = [], [], False
        self._names, self._latest, *_ = self._read()
        self.first_names, self._safe = dict(self._names), dict(self._latest)
        self.root = self._id(os.lstat(self.base))
        self._cut()

    def _id(self, status):
        return self._ids.setdefault(status.st_ino, next(self._numbers))

    def _read(self):
        names, contents, indexes, databases, seen = {}, {}, {}, {}, set()
        for folder, folders, files in os.walk(self.base):
            here = os.lstat(folder)
            seen.add(here.st_ino)
            contents[self._id(here)] = (here.st_mode, None)
            for name in folders + files:
                status = os.lstat(path := os.path.join(folder, name))
                if name.endswith(_INDEXES + _DATABASES):
                    (indexes if name.endswith(_INDEXES) else databases)[path] = _bytes(path)
                    continue
                seen.add(status.st_ino)
                names[self._id(here), name] = self._id(status)
                is_link, is_file = stat.S_ISLNK(status.st_mode), stat.S_ISREG(status.st_mode)
                content = os.readlink(path) if is_link else _bytes(path) if is_file else None
                contents[self._id(status)] = (status.st_mode, content)
        self._ids = {inode: number for inode, number in self._ids.items() if inode in seen}
        return names, contents, indexes, databases

    def _cut(self):
        names, contents, indexes, databases = self._read()
        keys = {
            key
            for key in names.keys() | self._names.keys()
            if names.get(key) != self._names.get(key)
        }
        if keys:
            self._steps.append(
                ({key: names.get(key) for key in keys}, {folder for folder, _ in keys})
            )
        self._names, self._latest = names, self._latest | contents
        self._indexes.append(indexes)
        steps = [(changes, not unsynced) for changes, unsynced in self._steps]
        self.cuts.append(Cut(steps, dict(self._safe), self._latest, list(self._indexes), databases))

    def _synced(self, fd):
        """With no descriptor, the whole file system."""
        number = None if fd is None else self._ids.get(os.fstat(fd).st_ino, -1)
        self._safe |= {n: state for n, state in self._latest.items() if number in (None, n)}
        for _, unsynced in self._steps:
            unsynced -= {n for n in unsynced if number in (None, n)}
        self._cut()

    def attach(self, skips=lambda path: False):
        """Follow this process's operations. `skips` takes syncs out, to show that it matters."""

        def follow(real):
            def operation(*arguments, **options):
                try:
                    return real(*arguments, **options)
                finally:
                    self._cut()

            return operation

        # A child's changes are read as it ends, before an inode that it freed can be reused.
        for owner, name in (*WRITING, (os, "waitpid")):
            setattr(owner, name, follow(getattr(owner, name)))
        durable.sync = lambda fd: (
            self._cut(),
            skips(os.readlink(f"/proc/self/fd/{fd}")) or self._synced(fd),
        )
        libc.syncfs = lambda fd: (self._cut(), skips("") or self._synced(None))
        workers.run_all = lambda work, jobs, report=None: [
            work(job, lambda _: None) for job in jobs
        ]

    def finish(self):
        self._cut()


def _bytes(path):
    with open(path, "rb") as file:
        return file.read()


def _surviving_names(disk, cut, chance, keep):
    kept, needed = [], set()
    for changes, is_safe in reversed(cut.steps):  # a step needs the earlier ones on its names
        if is_safe or not needed.isdisjoint(changes) or chance.random() < keep:
            kept.append(changes)
            needed.update(changes)
    names, children = dict(disk.first_names), {}
    for changes in reversed(kept):
        names |= changes
    for (folder, name), number in names.items():
        if number is not None:
            children.setdefault(folder, {})[name] = number
    return children


def restore(disk, cut, chance, keep):
    """Leave the scratch folder as a cut might. `keep` is the odds that an unsafe step survives."""
    children, made = _surviving_names(disk, cut, chance, keep), {}

    def content_of(number):
        (_, latest), (_, safe) = cut.latest[number], cut.safe.get(number, (0, b""))
        torn = latest[: chance.randint(len(safe), len(latest))] if latest.startswith(safe) else safe
        return chance.choice([safe, torn, latest] if keep else [safe])

    def build(path, number):
        for name in os.listdir(path):  # folders stay where they can, as a workspace's identity
            old, new = os.path.join(path, name), children.get(number, {}).get(name)
            if os.path.islink(old) or not os.path.isdir(old):
                os.unlink(old)
            elif new is None or not stat.S_ISDIR(cut.latest[new][0]):
                shutil.rmtree(old)
        for name, child in children.get(number, {}).items():
            (mode, content), target = cut.latest[child], os.path.join(path, name)
            if stat.S_ISDIR(mode):
                os.makedirs(target, exist_ok=True)
                build(target, child)
            elif stat.S_ISLNK(mode):
                os.symlink(content, target)
                continue
            elif child in made:
                os.link(made[child], target)
            else:
                _write(made.setdefault(child, target), content_of(child))
            os.chmod(target, stat.S_IMODE(mode))

    build(disk.base, disk.root)
    for path, content in (chance.choice(cut.indexes) | cut.databases).items():
        if os.path.isdir(os.path.dirname(path)) and not path.endswith("-shm"):
            _write(path, content)


def _write(path, content):
    with open(path, "wb") as file:
        file.write(content)
