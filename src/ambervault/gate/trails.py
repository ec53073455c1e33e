"""Telling a session's writes from anyone else's. The gate never sees a call's result.

Each call that goes ahead claims the inotify events that it will cause. A claim lapses when its
thread has moved on. An event that no claim explains is someone else's, and ends the trail: cleanly
if the file had been read by then, and otherwise as mixed.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from stat import S_IMODE, S_ISREG

from ambervault.capture import native
from ambervault.capture.content import SQLITE_MAGIC
from ambervault.capture.stamps import state_of
from ambervault.core.spans import STILL_OPEN
from ambervault.core.states import ABSENT
from ambervault.gate.folders import LOST, Folders
from ambervault.gate.images import Images, is_database
from ambervault.gate.trail import Content, Trail
from ambervault.store.spool import Notice, Shot
from ambervault.system import files, inotify, locks
from ambervault.system.inotify import CLOSE_WRITE, CREATE, DELETE, MODIFY, MOVED_FROM, MOVED_TO
from ambervault.system.seccomp import HeldCall, is_under_way

_QUICK = 0.01
"""An event that follows its call within this many seconds is taken for that call's."""
_PATIENCE = 1.0
_LARGEST = 16 << 20
_MEMORY = 128 << 20
_AT_ONCE = 32
_BURST = 256


class Trails:
    def __init__(self, images: Images) -> None:
        self.folders = Folders()
        self.current: dict[bytes, Trail] = {}
        self._images = images
        self._ended: list[Notice] = []
        self._in_call: dict[int, tuple[HeldCall, list[Trail]]] = {}
        self._urgent: dict[Trail, None] = {}
        self._new: dict[Trail, None] = {}
        """Files that the session made. In a burst they wait: to mistake one costs no merge."""
        self._burst = self._memory = 0
        self.disturbed: set[str] = set()
        self._is_paused = False
        self._held: list[Trail] = []

    @property
    def is_empty(self) -> bool:
        return not (self.current or self._ended)

    @property
    def has_work(self) -> bool:
        return bool(self._urgent or self._new)

    def claim(self, trail: Trail, call: HeldCall | None, event: int) -> None:
        """Expect an event of a call that is about to go ahead, or none if it is 0."""
        self.current[trail.absolute] = trail
        self._forget_look(trail)
        if event == CLOSE_WRITE:
            trail.opens += 1
        elif event:
            trail.awaited.append(event)
        trail.answered = time.monotonic()
        if call:
            trail.callers.add(call.thread)
            self._in_call.setdefault(call.thread, (call, []))[1].append(trail)
        self._queue(trail)

    def add(self, notice: Notice) -> None:
        self._ended.append(notice)

    def _queue(self, trail: Trail) -> None:
        (self._new if trail.before is ABSENT else self._urgent)[trail] = None

    def _forget_look(self, trail: Trail) -> None:
        if isinstance(trail.after, Content):
            self._memory -= len(trail.after.data)
        trail.after = trail.mode = trail.stamp = None

    def moved_on(self, thread: int) -> None:
        """A thread is past its last call. Drain first."""
        for trail in self._in_call.pop(thread)[1] if thread in self._in_call else ():
            trail.callers.discard(thread)
            if not trail.callers:
                trail.awaited.clear()
                if trail.opens:  # it failed, or the file is being written: only a look tells
                    self._urgent[trail] = None

    # Events

    def drain(self) -> None:
        now = time.monotonic()
        for path, mask in self.folders.events():
            trail, event = self.current.get(path), mask & inotify.WRITES
            explained = trail is not None and self._explains(trail, event, now)
            if trail and not explained:
                self._disturb(trail)
            if path == LOST:
                self._lose_events()
            elif mask == MOVED_FROM | inotify.IS_FOLDER and not (
                explained or self._is_moving(path)
            ):
                self.folders.move(path, None)
                for below in [t for p, t in self.current.items() if p.startswith(path + b"/")]:
                    self._disturb(below)

    def _is_moving(self, folder: bytes) -> bool:
        """A rename's source has no trail of its own if it is exempt."""
        renames = (trail.rename for _, own in self._in_call.values() for trail in own)
        return any(rename and rename.source == folder for rename in renames)

    def _explains(self, trail: Trail, event: int, now: float) -> bool:
        trail.events += 1
        if event in trail.awaited:
            trail.awaited.remove(event)
            if event == MOVED_TO:
                self._follow(trail)
            elif event == DELETE:
                trail.opens = 0
        elif event == CLOSE_WRITE and trail.opens:
            trail.opens -= 1
        elif event == inotify.ATTRIB:  # times, links and attributes are no part of a state
            status = None if trail.mode is None else files.lstat(trail.absolute)
            return status is None or status.st_mode == trail.mode
        elif trail.opens and event in (MODIFY, CREATE):
            return True
        else:  # a pipe's traffic and a folder's time are reported as writes
            status = files.lstat(trail.absolute) if event in (MODIFY, CLOSE_WRITE) else None
            return status is not None and not S_ISREG(status.st_mode)
        trail.ended = time.time_ns()
        if now - trail.answered > _QUICK:
            trail.is_slow = True
        elif not (trail.opens or trail.awaited):
            trail.callers.clear()
        self._queue(trail)
        return True

    def _follow(self, trail: Trail) -> None:
        """An open file's close will be reported under its new name."""
        rename, trail.rename = trail.rename, None
        if rename is None:
            return
        self.folders.move(rename.source, trail.absolute, swap=rename.is_exchange)
        handles = [source.opens for source, _ in rename.pairs]
        for source, _ in rename.pairs:
            source.opens = 0
        for (source, target), opens in zip(rename.pairs, handles, strict=True):
            target.opens = opens
            target.is_slow |= source.is_slow
            if source.certainty != "sure":
                target.certainty = source.certainty

    def _disturb(self, trail: Trail) -> None:
        self.disturbed.add(trail.path)
        if trail.after is None:
            self._doubt(trail)
        if not (trail.opens or trail.awaited or trail.callers or self._is_paused):
            self.end(trail)

    def check_other_names(self, trail: Trail) -> None:
        if trail.stamp and trail.is_at_rest and trail.stamp != _stamp(files.lstat(trail.absolute)):
            self._disturb(trail)

    def _doubt(self, trail: Trail) -> None:
        if trail.is_database or is_database(trail.absolute, files.lstat(trail.absolute)):
            trail.certainty = "shared"
        else:
            trail.certainty = "mixed"

    def _lose_events(self) -> None:
        for trail in list(self.current.values()):
            self.disturbed.add(trail.path)
            if trail.after is None:
                trail.certainty, trail.is_slow = "mixed", True
                self._queue(trail)
            elif not self._is_paused:
                self.end(trail)

    def end(self, trail: Trail) -> None:
        """Close a trail, since the next write to its path is not part of it."""
        after = trail.after
        try:
            shot = self._images.segment.add_image(*after) if isinstance(after, Content) else after
        except OSError:  # the disk is full
            shot, trail.certainty = None, "mixed"
        if not (trail.before is ABSENT and shot is ABSENT):
            self._ended.append(notice_of(trail, shot, trail.ended if shot else time.time_ns()))
        self._forget_look(trail)
        del self.current[trail.absolute]

    # Looking at what a call has left

    def look(self, *, idle: bool) -> None:
        """Read the files whose writes have ended, in case someone else writes to them next."""
        trails = list(self._urgent)
        if idle or self._burst < _BURST:
            new = list(islice(self._new, _AT_ONCE))
            self._burst = 0 if idle else self._burst + len(new)
            trails += new
        self._look_at(trails, read=True)

    def _look_at(self, trails: Iterable[Trail], *, read: bool) -> None:
        for thread in [thread for thread, own in self._in_call.items() if _is_past(*own)]:
            self.drain()
            self.moved_on(thread)
        self.drain()
        looks = []
        for trail in trails:
            self._urgent.pop(trail, None)
            self._new.pop(trail, None)
            if trail.callers:
                self._urgent[trail] = None
            elif self.current.get(trail.absolute) is trail:
                looks.append((trail, trail.events, *self._see(trail, read)))
        self.drain()
        for trail, events, has_writer, mode, after in looks:
            if trail.events != events:
                self._queue(trail)
            elif self.current.get(trail.absolute) is trail:
                self._settle(trail, has_writer, mode, after)

    def _see(self, trail: Trail, read: bool) -> tuple[bool, int | None, Shot | Content | None]:
        """Return whether a path has a writer, its mode, and its state if that is easily had."""
        try:
            status = files.lstat(trail.absolute)
            if status is None or not S_ISREG(status.st_mode):
                after = state_of(trail.absolute, status) if status else ABSENT
                return False, status and status.st_mode, after
            trail.stamp = _stamp(status) if status.st_nlink > 1 else None
            with files.opened(trail.absolute, files.READ) as fd:
                has_writer = locks.is_open_elsewhere(fd, for_writing=True)
                if has_writer or (has_writer is None and trail.opens):
                    return True, None, None
                if not read or status.st_size > min(_LARGEST, _MEMORY - self._memory):
                    return False, status.st_mode, None
                data = os.pread(fd, status.st_size, 0)
        except OSError:  # it is unreadable, or is changing
            return bool(trail.opens), None, None
        if data.startswith(SQLITE_MAGIC):
            trail.is_database = True
            return False, status.st_mode, None
        return False, status.st_mode, Content(S_IMODE(status.st_mode), data)

    def _settle(
        self, trail: Trail, has_writer: bool, mode: int | None, after: Shot | Content | None
    ) -> None:
        if not has_writer:
            trail.opens, trail.is_slow, trail.mode = 0, False, mode
            if trail.certainty == "sure":
                trail.after = after
                self._memory += len(after.data) if isinstance(after, Content) else 0
            if trail.before is ABSENT and after is ABSENT:
                trail.after = ABSENT
                self.end(trail)
        elif trail.opens:
            self.folders.separate_closes(trail.absolute)
        elif trail.is_database or time.time_ns() - trail.ended > _PATIENCE * 1e9:
            self._doubt(trail)
            trail.opens = 0 if trail.is_database else 1  # the writer may yet be the session's
        else:  # a close is reported just before its file is let go
            self._urgent[trail] = None

    # Handing over

    def pause(self, has_processes: bool, waiting: Callable[[], Iterable[int]]) -> list[Notice]:
        """Wait for the calls that are under way. Return all notices since the last pause.

        `waiting` gives the threads that have come with their next call.
        """
        self.drain()
        for trail in [trail for trail in self.current.values() if trail.stamp]:
            self.check_other_names(trail)
        self._urgent.update((t, None) for t in self._new if not t.is_at_rest)
        self._new.clear()
        while self._urgent:
            for thread in waiting():
                self.drain()
                self.moved_on(thread)
            self._look_at(list(self._urgent), read=False)
            self._urgent.update(self._new)
            self._new.clear()
            if self._urgent:
                time.sleep(0.001)
        self._is_paused = True
        self._held = [trail for trail in self.current.values() if trail.opens and has_processes]
        self.disturbed.clear()
        notices, self._ended = self._ended, []
        return notices + list(self._open_notices())

    def _open_notices(self) -> Iterator[Notice]:
        for trail in self.current.values():
            # A database with sidecars has a user, who can commit without touching its file.
            if trail.is_database and not trail.opens and native.sidecars_of(trail.absolute):
                trail.certainty = "shared"
            yield notice_of(trail, None, STILL_OPEN if trail.opens else trail.ended)

    def resume(self) -> None:
        """Start afresh, with only the files that the session holds open."""
        self.drain()
        held, self._held = self._held, []
        self.current = {trail.absolute: trail for trail in held}
        for trail in held:
            trail.before, trail.began, trail.is_resumed = None, time.time_ns(), True
        self._urgent, self._new = dict.fromkeys(held), {}
        self._memory, self._is_paused = 0, False
        if not held:
            self.folders.trim()


def notice_of(trail: Trail, after: Shot | None, ended: int) -> Notice:
    return Notice(
        trail.path,
        trail.began,
        ended,
        trail.before,
        after,
        trail.certainty,
        trail.origin,
        trail.is_resumed,
    )


def _stamp(status: os.stat_result | None) -> tuple[int, int] | None:
    return (status.st_size, status.st_mtime_ns) if status else None


def _is_past(call: HeldCall, trails: list[Trail]) -> bool:
    """Say whether a thread is out of its call. One that does not tell is given some time."""
    if not any(call.thread in trail.callers for trail in trails):
        return True
    under_way = is_under_way(call)
    return (
        time.monotonic() - trails[-1].answered > _PATIENCE if under_way is None else not under_way
    )
