"""Asking the record questions."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ambervault.core.events import AnyEvent, RequestRefused
from ambervault.store.objects import Objects
from ambervault.system import files
from ambervault.workspace.locked import Lock

if TYPE_CHECKING:
    from ambervault.evidence.items import Item
    from ambervault.evidence.report import Report, Review

_PAGE = 1000
_POLL_SECONDS = 0.05


class Audit:
    """`workspace.audit`. For the streams, a session of None stands for the whole workspace."""

    def __init__(self, lock: Lock, objects: Objects) -> None:
        self._lock = lock
        self._objects = objects

    def events(self, session: str | None = "last", *, after: int = 0) -> Iterator[AnyEvent]:
        """Yield events as the ledger has them. The lock is free while the caller works."""
        only = self._resolve(session)
        while True:
            with self._lock() as locked:
                page = locked.store.events(only, after, _PAGE)
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1].seq

    def items(self, session: str | None = "last", *, cursor: str | None = None) -> Iterator[Item]:
        """Yield the items after `cursor`, or all."""
        from ambervault.evidence.items import items_of, parse_cursor

        start = parse_cursor(cursor) if cursor is not None else (0, 0)
        for event in self.events(session, after=max(start[0] - 1, 0)):
            for item in items_of(self._objects, event):
                if event.seq > start[0] or parse_cursor(item.cursor) > start:
                    yield item

    def summaries(self, session: str | None = "last") -> Iterator[Item]:
        """Yield one item for each event."""
        from ambervault.evidence.items import item_of

        return (item_of(self._objects, event) for event in self.events(session))

    def cursor(self) -> str:
        """Return the cursor that lies after all that has been recorded."""
        with self._lock() as locked:
            return f"{locked.store.end.seq}.{10**15 - 1}"

    def watch(
        self, session: str | None = None, *, cursor: str | None = None, timeout: float | None = None
    ) -> Iterator[Item]:
        """Yield items as they come, from this call or `cursor` on, for `timeout` seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        return self._follow(self._resolve(session), cursor or self.cursor(), deadline)

    def _follow(self, session: str | None, cursor: str, deadline: float | None) -> Iterator[Item]:
        seen: object = ()
        while True:
            status = files.lstat(self._objects.layout.ledger)
            if (stamp := status and (status.st_size, status.st_ctime_ns)) != seen:
                seen = stamp
                for item in self.items(session, cursor=cursor):
                    cursor = item.cursor
                    yield item
            if deadline is not None and time.monotonic() >= deadline:
                return
            time.sleep(_POLL_SECONDS)

    def refusals(self, session: str = "last") -> list[RequestRefused]:
        with self._lock() as locked:
            places = locked.store.index.journal.filed(locked.session(session).id, "refusal")
            return [e for e in locked.store.events_at(places) if isinstance(e, RequestRefused)]

    def report(self, session: str = "last") -> Report:
        from ambervault.evidence.report import build_report

        with self._lock() as locked:
            locked.catch_up_with_open_steps()
            info = locked.session(session)
            return build_report(locked.store, info, has_recovery=locked.has_rows_or_effects(info))

    def waiting_plans(self, session: str = "last") -> dict[str, str]:
        """Return the reason for each recovery plan that has had no grant, by its id."""
        from ambervault.evidence.report import waiting_plans

        with self._lock() as locked:
            return waiting_plans(locked.store, locked.session(session).id)

    def catch_up(self) -> str:
        """Record what running steps have done so far, and return the cursor after that."""
        with self._lock() as locked:
            locked.catch_up_with_open_steps()
        return self.cursor()

    def review(self, session: str = "last") -> Review:
        from ambervault.evidence.report import review

        return review(self.report(session))

    def _resolve(self, session: str | None) -> str | None:
        if session is None:
            return None
        with self._lock() as locked:
            return locked.session(session).id
