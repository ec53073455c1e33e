"""Deciding one held write: refuse it, or save what it displaces and lay claim to its events."""

import errno
import os
import time
from collections.abc import Callable, Iterable
from stat import S_ISDIR, S_ISREG, S_ISSOCK

from ambervault.capture import native
from ambervault.capture.stamps import state_of
from ambervault.core import git, paths
from ambervault.core.spans import STILL_OPEN
from ambervault.core.states import ABSENT, File, Unknown
from ambervault.gate.images import Images, is_database
from ambervault.gate.origins import Origins
from ambervault.gate.rules import Rules
from ambervault.gate.touches import Touch, Touches
from ambervault.gate.trail import Rename, Trail
from ambervault.gate.trails import Trails, notice_of
from ambervault.gate.zones import Zones
from ambervault.store.objects import NoRoomError
from ambervault.store.spool import Handover, Image, Notice, Refusal, Shot
from ambervault.system import files, locks, requests
from ambervault.system.inotify import (
    CLOSE_WRITE,
    MODIFY,
)
from ambervault.system.requests import Request
from ambervault.system.seccomp import HeldCall

_SIDECARS = tuple(suffix.encode() for suffix in native.SIDECARS)
_MAX_REFUSALS = 1000
_OWN_WRITE_NS = 10**9


class RefusedWriteError(Exception):
    def __init__(self, refusal: Refusal, number: int = errno.EACCES) -> None:
        self.refusal = refusal
        self.number = number


class Writes:
    def __init__(self, session: str, zones: Zones, rules: Rules, images: Images) -> None:
        self.trails = Trails(images)
        self.origins = Origins()
        self.is_blind = False
        self._session = session
        self._zones = zones
        self._touches = Touches(zones)
        self._root = os.open(zones.root, files.FOLDER)
        self._rules = rules
        self._images = images
        self._refusals: dict[Refusal, None] = {}
        self._noted: set[tuple[str, int | None]] = set()
        self._databases: set[bytes] = set()
        self._made: dict[str, int] = {}
        """The session's own files in rebuildable folders, and when it last wrote each."""
        self._litter: dict[str, str] = {}

    @property
    def is_empty(self) -> bool:
        nothing = self.trails.is_empty and not (self._refusals or self._litter or self.is_blind)
        return nothing and not self._images.is_open

    def admit(self, request: Request, call: HeldCall) -> int:
        """Return 0 if the call may go ahead, or the error that it is to fail with."""
        try:
            self._admit(request, call)
        except RefusedWriteError as refused:
            if refused.refusal not in self._refusals and len(self._refusals) < _MAX_REFUSALS:
                self._refusals[refused.refusal] = None
                try:
                    self._images.segment.add(Handover(self._session, [], (refused.refusal,)))
                except OSError:  # the disk is full: it goes with the next handover
                    return refused.number
            return refused.number
        return 0

    def inherit(self, absolute: bytes) -> None:
        trail = self.trails.current.get(absolute) or Trail(
            self._spell(absolute), absolute, None, None
        )
        self.trails.folders.watch(absolute.rpartition(b"/")[0])
        self.trails.claim(trail, None, 0 if trail.opens else CLOSE_WRITE)

    def _admit(self, request: Request, call: HeldCall) -> None:
        if request.act == "stamp":
            if trail := self.trails.current.get(request.target.path):
                self.trails.claim(trail, call, MODIFY)
            return
        if request.source:
            self._check(request.source.path, moves=True)
        self._check(request.target.path, moves=request.act in ("rename", "chmod"))
        origin = self.origins.of(call.thread)
        claims: dict[bytes, tuple[Trail, Touch]] = {}
        touches = list(self._touches.of(request))
        for touch in touches if len(touches) > 1 else ():
            self._check(touch.absolute)
        for touch in touches:
            if touch.absolute in claims:  # an exchange
                claims[touch.absolute + b"\0"] = claims[touch.absolute][0], touch
            elif trail := self._trail(touch, request, origin):
                claims[touch.absolute] = trail, touch
        self._secure([trail for trail, _ in claims.values()])
        for trail, touch in claims.values():
            self.trails.claim(trail, call, touch.event if trail.absolute == touch.absolute else 0)
        if request.act == "rename":
            self._expect_move(request, claims)

    def _expect_move(self, request: Request, claims: dict[bytes, tuple[Trail, Touch]]) -> None:
        """Watches and open handles will follow the files to their new paths."""
        pairs, folders = [], self.trails.folders
        for trail, touch in claims.values():
            if touch.source:
                folder = touch.source.rpartition(b"/")[0]
                if not (touch.event or folders.is_watched(folder) or folders.watch(folder)):
                    trail.certainty = "shared"
                source = claims[touch.source][0] if touch.source in claims else None
                if source is None:  # it comes from where nothing is traced
                    source = Trail("", touch.source, None, None)
                    source.opens = int(_has_writer(touch.source))
                pairs.append((source, trail))
        if request.source and (target := claims.get(request.target.path)):
            target[0].rename = Rename(
                request.source.path, bool(request.flags & requests.EXCHANGE), pairs
            )

    def _spell(self, absolute: bytes) -> str:
        root = self._zones.root
        if absolute.startswith(root) and absolute[len(root) : len(root) + 1] in (b"/", b""):
            return paths.spell(absolute[len(root) + 1 :]) or paths.ROOT
        return paths.spell(absolute)

    def _check(self, absolute: bytes, *, moves: bool = False) -> None:
        zone, refusal = self._zones.of(absolute), None
        if self._rules.is_frozen and zone != "device":
            refusal = Refusal(self._spell(absolute), "authority", "the session is frozen")
        elif zone == "tier" or (moves and self._zones.holds_tier(absolute)):
            refusal = Refusal(self._spell(absolute), "built-in", "it is Ambervault's own")
        elif zone in ("workspace", "outside"):
            refusal = self._rules.refusal(self._spell(absolute))
        if refusal:
            raise RefusedWriteError(refusal)

    def _trail(self, touch: Touch, request: Request, origin: int | None) -> Trail | None:
        """Return the trail that a call adds to, or None if it needs none."""
        absolute, status = touch.absolute, touch.status
        zone = self._zones.of(absolute)
        if zone != "workspace" and (
            zone != "outside"
            or _is_forbidden(absolute, status, request)
            or self._has_moved(absolute)
        ):
            return None
        if request.act == "create" and self._zones.leads_to_exempt(absolute):
            return None
        if absolute.endswith(_SIDECARS) and absolute not in self.trails.current:
            main = absolute.rpartition(b"-")[0]
            if self._is_database(main):
                absolute, status = main, files.lstat(main)
        path, trails = self._spell(absolute), self.trails
        if trail := trails.current.get(absolute):
            trails.check_other_names(trail)
            trail = trails.current.get(absolute)
        if trail is None and self._is_not_kept(path, touch, request, origin):
            return None
        if trail and not _is_spent(trail, request, origin):
            return trail
        fresh = self._begin(path, absolute, status, origin, touch)
        if trail:
            fresh.opens = trail.opens
            fresh.certainty = trail.certainty if trail.opens else fresh.certainty
            trails.end(trail)
        elif (twin := trails.current.get(touch.twin or b"")) and twin.certainty == "sure":
            fresh.before = twin.before if isinstance(twin.before, File | Image) else fresh.before
        return fresh

    def _has_moved(self, absolute: bytes) -> bool:
        """Say whether a path is in the workspace's own folder, which is now somewhere else."""
        return (absolute + b"/").startswith(os.readlink(b"/proc/self/fd/%d" % self._root) + b"/")

    def _is_database(self, absolute: bytes) -> bool:
        if absolute not in self._databases and is_database(absolute, files.lstat(absolute)):
            self._databases.add(absolute)
        return absolute in self._databases

    def _is_not_kept(self, path: str, touch: Touch, request: Request, origin: int | None) -> bool:
        """Deal with a write whose earlier bytes nobody needs. Say whether this is one."""
        status, rules = touch.status, self._rules
        if touch.removes and status and S_ISSOCK(status.st_mode) and not rules.is_recorded(path):
            return True  # it holds nothing, and no call told of its making
        if (top := rules.rebuildable_above(path)) and self._is_own(path, status):
            if touch.removes:
                self._made.pop(path, None)
                self._litter.pop(path, None)
            else:
                self._made[path], self._litter[path] = time.time_ns(), top
            return True
        if git.is_internal(path):  # git loses history only by deleting it
            only_noted = not paths.is_outside(path) and (
                not touch.removes or path.endswith(".lock")
            )
        else:
            appends = (
                request.act == "open" and request.flags & os.O_APPEND and not _destroys(request)
            )
            is_large = status is not None and status.st_size > rules.limits.file_bytes
            only_noted = bool(appends and (is_large or rules.is_given_up(path)))
        if only_noted and (path, origin) not in self._noted:
            self._noted.add((path, origin))
            now = time.time_ns()
            self.trails.add(Notice(path, now, now, None, None, "sure", origin))
        return only_noted

    def _is_own(self, path: str, status: os.stat_result | None) -> bool:
        if status is None:
            return not self._rules.was_sighted(path)
        written = self._made.get(path)
        return written is not None and (
            S_ISDIR(status.st_mode) or status.st_mtime_ns < written + _OWN_WRITE_NS
        )

    def _begin(
        self,
        path: str,
        absolute: bytes,
        status: os.stat_result | None,
        origin: int | None,
        touch: Touch,
    ) -> Trail:
        folders, folder, is_watched = self.trails.folders, absolute.rpartition(b"/")[0], True
        if (
            touch.event or (status and not touch.removes and not touch.source)
        ) and not folders.is_watched(folder):
            is_watched = folders.watch(folder)
            status = files.lstat(absolute)  # as it is now that no write can go unseen
        trail = Trail(path, absolute, self._before(path, absolute, status), origin)
        trail.is_database = status is not None and self._is_database(absolute)
        if not is_watched:
            trail.certainty = "shared"
        elif touch.event == CLOSE_WRITE and status and _has_writer(absolute):
            trail.certainty = "shared" if trail.is_database else "mixed"
        return trail

    def _before(self, path: str, absolute: bytes, status: os.stat_result | None) -> Shot:
        if status is None:
            return ABSENT
        if not S_ISREG(status.st_mode):
            try:
                return state_of(absolute, status)
            except OSError:
                return Unknown("changing")
        try:
            archived = self._rules.archived(path, absolute, status)
            return archived or self._images.take(absolute, self._rules.limits.free_bytes)
        except (NoRoomError, OSError) as error:
            raise _unsaved(path, error) from None

    def _secure(self, trails: list[Trail]) -> None:
        """No call goes ahead before the only other copy of what it displaces is durable."""
        current = self.trails.current
        if new := [
            t for t in trails if type(t.before) is Image and current.get(t.absolute) is not t
        ]:
            notices = [notice_of(trail, None, STILL_OPEN) for trail in new]
            try:
                self._images.secure(Handover(self._session, notices))
            except OSError as error:
                raise _unsaved(new[0].path, error) from None

    def hand_over(self, has_processes: bool, waiting: Callable[[], Iterable[int]]) -> bytes:
        """Pause. Return the name of the segment with all that has been seen, if there is any."""
        notices, littered = (
            self.trails.pause(has_processes, waiting),
            tuple(set(self._litter.values())),
        )
        handover = Handover(self._session, notices, tuple(self._refusals), littered, self.is_blind)
        if handover == Handover(self._session, []) and not self._images.is_open:
            return b""
        self._refusals, self._noted, self._litter, self.is_blind = {}, set(), {}, False
        return self._images.finish(handover)


def _is_forbidden(path: bytes, status: os.stat_result | None, request: Request) -> bool:
    """Say whether a call must fail. The caller may have more rights only over what is ours."""
    if status is None or request.act in ("remove", "rename"):
        path = os.path.dirname(path)
        status = files.lstat(path)
    return status is not None and status.st_uid != os.geteuid() and not os.access(path, os.W_OK)


def _is_spent(trail: Trail, request: Request, origin: int | None) -> bool:
    """Say whether a call needs a trail of its own, from the file as it is now."""
    if trail.is_at_rest:
        return trail.origin != origin or trail.certainty == "mixed"
    return trail.before is None and not trail.is_database and _destroys(request)


def _destroys(request: Request) -> bool:
    return request.act != "open" or bool(request.flags & os.O_TRUNC)


def _unsaved(path: str, error: Exception) -> RefusedWriteError:
    why = getattr(error, "strerror", None) or "the vault's disk would go below the free-space floor"
    refusal = Refusal(path, "built-in", f"it cannot be saved first: {why}")
    return RefusedWriteError(refusal, getattr(error, "errno", None) or errno.ENOSPC)


def _has_writer(path: bytes) -> bool:
    try:
        with files.opened(path, files.READ) as fd:
            return bool(locks.is_open_elsewhere(fd, for_writing=True))
    except OSError:
        return False
