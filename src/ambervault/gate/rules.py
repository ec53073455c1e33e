"""What the gate reads in the record: what is refused, and what is archived already."""

import os
from contextlib import suppress

from ambervault.capture.stamps import unit_stamp
from ambervault.core import paths, policy
from ambervault.core.leases import Holder
from ambervault.core.states import File, Unknown
from ambervault.store.index import Index
from ambervault.store.layout import Layout
from ambervault.store.ledger import now
from ambervault.store.objects import Objects
from ambervault.store.spool import Refusal


class Rules:
    """It reads the index without the lock, which SQLite allows while others write."""

    def __init__(self, layout: Layout, session: str) -> None:
        self._layout = layout
        self._objects = Objects(layout)
        self._session = session
        self._index = Index(layout.index)
        self._load()

    def _load(self) -> None:
        index = self._index
        self._version = index.version()
        index.reload()
        session = index.history.session(self._session)
        self.limits = session.limits
        self.is_frozen = session.state == "frozen"
        self._holder = Holder(session.owner, session=session.id)
        self._leases = index.leases.open()
        self._policy = index.position.policy
        self._denies = policy.denies_paths(self._policy)
        self._skipped = {
            path: state.reason
            for path in index.tree.landmarks("unknown")
            if isinstance(state := index.tree.state(path), Unknown)
        }

    def refresh(self) -> None:
        if self._index.version() != self._version:
            self._load()

    def reconnect(self) -> None:
        """Call this while someone holds the lock, so that a rebuilt index is whole."""
        if not self._index.is_current():
            self._index.close()
            self._index = Index(self._layout.index)
            self._load()

    def close(self) -> None:
        self._index.close()

    def refusal(self, path: str) -> Refusal | None:
        if (lease := self._leases.get(path)) and lease.excludes(self._holder, now()):
            return Refusal(path, "lease", f"it is {lease}")
        if self._denies and (verdict := policy.judge_write(self._policy, path)).effect == "deny":
            return Refusal(path, verdict.rule, verdict.reason)
        return None

    def rebuildable_above(self, path: str) -> str | None:
        """Return the rebuildable folder that a path lies in, if it lies in one."""
        if self._skipped:
            for folder in paths.ancestors(path):
                if self._skipped.get(folder) == "rebuildable":
                    return folder
        top, name, _ = f"/{path}".partition("/node_modules/")
        folder = (top + name)[1:-1]
        # A folder that has been captured stays so, whatever its name.
        return folder if name and self._index.tree.entry(folder) is None else None

    def is_given_up(self, path: str) -> bool:
        return self._skipped.get(path) == "churning"

    def was_sighted(self, path: str) -> bool:
        return self._index.sightings.entry(path) is not None

    def is_recorded(self, path: str) -> bool:
        return self._index.tree.entry(path) is not None or self.was_sighted(path)

    def archived(self, path: str, absolute: bytes, status: os.stat_result) -> File | None:
        """Return a file's state, if the vault has it."""
        stamp = unit_stamp(absolute, status)
        for source in (self._index.tree, self._index.sightings):
            state, known = source.entry(path) or (None, ())
            if known == stamp and isinstance(state, File):
                with suppress(FileNotFoundError):
                    if os.stat(self._objects.path(state.sha256)).st_size == state.size:
                        return state
        return None
