"""What the recorder is asked and answers, besides an agent's hooks."""

from msgspec import Struct

CALL = "call"
"""The kind of a request whose body is a `Call`. A client's name is the kind of its payloads."""


class Join(Struct, tag="join", frozen=True):
    """Introduces a client's session, before its first call."""

    client: str
    session: str
    secrets: list[bytes]
    within: str | None = None
    """The session of the `amber run` that started the client."""
    step: int | None = None
    """That run's step, whose protection the client's calls have."""
    takes_over: bool = False
    """That run's own step is to end, now that the client's calls are steps."""
    pid: int | None = None


class Stay(Struct, tag="stay", frozen=True):
    """Asks it not to leave while a process lives, since a confined hook cannot start another."""

    pid: int


class Hold(Struct, tag="hold", frozen=True):
    """Asks for the handles of closed leases to be dropped, and for this one's to be held."""

    lease: str | None = None


class Drop(Struct, tag="drop", frozen=True):
    """Asks for every handle to be dropped until the next `Hold`."""


class Inquire(Struct, tag="status", frozen=True):
    pass


class Stop(Struct, tag="stop", frozen=True):
    pass


Control = Join | Stay | Hold | Drop | Inquire | Stop


class RecorderStatus(Struct, frozen=True):
    pid: int
    watched_folders: int
    watch_problem: str | None
    overflows: int
    sessions: list[str]
    handles: dict[str, tuple[str, ...]]
    error: tuple[str, str, str] | None = None
    """The code, message and hint, if the request failed."""
