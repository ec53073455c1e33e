"""Reversing a transaction that has no outcome."""

import os
from typing import Literal

from ambervault.core.changes import Change
from ambervault.core.events import TransactionAborted, Write
from ambervault.core.results import PathResult
from ambervault.core.states import ABSENT, Absent, Directory, File, State, Symlink, same
from ambervault.govern.live import look, look_at
from ambervault.govern.writer import Writer
from ambervault.store import identity
from ambervault.store.listings import load_list
from ambervault.store.objects import Batch
from ambervault.store.store import Store
from ambervault.system import durable
from ambervault.system.handles import ASIDE, Handles


def roll_back(
    store: Store,
    reason: Literal["conflict", "error", "interrupted"],
    conflicts: tuple[PathResult, ...] = (),
) -> None:
    """Put back the old state of the open transaction, if there is one, and record its end.

    It unlinks nothing that is not archived, and leaves a path in a third state as a conflict.
    Being interrupted does no harm: it starts again from whatever it finds.
    """
    intent = store.index.position.intent
    if intent is None:
        return
    identity.confirm_folder(store)
    writes = load_list(store.objects, intent.writes, Write)
    with Handles(store.root) as handles:
        survey = _Survey(store, handles, len(writes), conflicts)
        for write in writes:
            survey.add(write)
        store.publish(survey.batch)
        _unlink(handles, survey.spent)
        Writer(store, survey.inverse, survey.conflicts.append).run()
        handles.forget()
        _unlink(handles, survey.asides)
    identity.confirm_folder(store)
    store.append(
        TransactionAborted(
            session=intent.session,
            step=intent.step,
            reason=reason,
            conflicts=survey.conflicts,
            found=survey.found,
        )
    )


class _Survey:
    """Works out, from what is on disk alone, how far each write had come."""

    def __init__(
        self, store: Store, handles: Handles, count: int, conflicts: tuple[PathResult, ...]
    ) -> None:
        self._store = store
        self._handles = handles
        self._refused = {conflict.path for conflict in conflicts}
        self.batch = Batch(store.objects, count)
        self.conflicts = list(conflicts)
        self.inverse: list[Write] = []
        self.found: list[Change] = []
        self.spent: list[str] = []
        self.asides: list[str] = []

    def add(self, write: Write) -> None:
        held: State = ABSENT
        aside: State = ABSENT
        if write.temp:
            aside_path = write.temp + ASIDE.decode()
            held, aside = self._archive(write, write.temp), self._archive(write, aside_path)
            if not all(isinstance(state, File | Symlink | Absent) for state in (held, aside)):
                self._conflict(write, f"what was displaced from it is at {write.temp}")
                return
            if not isinstance(aside, Absent):
                self.asides.append(aside_path)
        live = look(self._store, self._handles, write.path, self.batch, write.new).state
        unswapped = same(held, write.new) and self._is_apart(write)
        moved = not same(live, write.expected)
        if moved and _is_ours(write, live, unswapped, interrupted=not isinstance(aside, Absent)):
            self.inverse.append(Write(write.path, live, write.expected, write.temp))
            if isinstance(write.expected, File | Symlink):
                return  # the writer reuses the temporary file, or replaces it
        elif moved and write.path not in self._refused:
            self._conflict(write, "it was changed while the transaction was unfinished")
        if write.temp and not isinstance(held, Absent):
            self.spent.append(write.temp)

    def _is_apart(self, write: Write) -> bool:
        """Without kernel support a move is a link and an unlink, and may have stopped between."""
        found = self._handles.find(write.temp) if write.temp else None
        return found is not None and found[1].st_nlink == 1

    def _archive(self, write: Write, temp: str) -> State:
        found = self._handles.find(temp)
        state = look_at(found[0], self.batch).state if found else ABSENT
        if found and not same(state, write.expected) and not same(state, write.new):
            self.found.append(Change(write.path, ABSENT, state))
        return state

    def _conflict(self, write: Write, reason: str) -> None:
        self.conflicts.append(PathResult(write.path, "conflict", reason))


def _is_ours(write: Write, live: State, unswapped: bool, *, interrupted: bool) -> bool:
    """Say whether the transaction, or an earlier attempt to reverse it, left a path so."""
    folders = sum(isinstance(state, Directory) for state in (write.expected, write.new))
    if isinstance(live, Directory):
        return folders > 0
    if isinstance(live, Absent) and (folders == 1 or interrupted):
        return True
    return same(live, write.new) and not unswapped


def _unlink(handles: Handles, temps: list[str]) -> None:
    for temp in temps:
        if found := handles.find(temp):
            folder, name = found[0]
            os.unlink(name, dir_fd=folder)
            durable.sync(folder)
