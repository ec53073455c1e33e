"""Who is asking, and whether they may."""

import zlib
from functools import cached_property

from ambervault.core.errors import RefusedError
from ambervault.store.history import History, SessionInfo
from ambervault.store.layout import Tiers
from ambervault.system import marks

_SESSION_BITS = 40


def mark_of(tiers: Tiers, session: str) -> int:
    """Return the mark of a session's processes. It names the vault, to bind no other."""
    return _vault_part(tiers) << _SESSION_BITS | int(session, 16)


def _vault_part(tiers: Tiers) -> int:
    return zlib.crc32(tiers.vault) % (1 << marks.BITS - _SESSION_BITS)


class Caller:
    """This process. `claimed` is the session that its environment names, for where marks fail."""

    def __init__(self, tiers: Tiers, name: str, claimed: str | None) -> None:
        self.name = name
        self._tiers = tiers
        self._claimed = claimed

    @cached_property
    def sessions(self) -> list[str]:
        """The sessions, of any workspace in the vault, in whose process trees it runs."""
        found = [
            f"{mark % 2**_SESSION_BITS:010x}"
            for mark in marks.inherited()
            if mark >> _SESSION_BITS == _vault_part(self._tiers)
        ]
        return found or ([self._claimed] if self._claimed and not marks.are_available() else [])

    def require_person(self, act: str) -> None:
        if self.sessions:
            raise RefusedError(
                "not_authorized",
                f"This process runs under session {self.sessions[0]}, and an agent cannot {act}.",
                "Ask the person to do it, from a terminal of their own.",
            )

    def require_unfrozen(self, history: History, session: SessionInfo | None) -> None:
        """Refuse work for a closed session, and for a frozen one's processes under any name."""
        if session and session.state == "ended":
            raise RefusedError(
                "session_ended", f"Session {session.title} has ended.", "Start a new session."
            )
        own = (found for name in self.sessions for found in history.starting_with(name))
        for candidate in (*filter(None, [session]), *own):
            if candidate.state == "frozen":
                raise RefusedError(
                    "session_frozen",
                    f"Session {candidate.title} is frozen.",
                    f"A person can lift that with `amber session unfreeze {candidate.id}`.",
                )
