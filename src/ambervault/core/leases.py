"""Leases: who may write a file, until when, and what it is expected to hold."""

from typing import Literal, NamedTuple

from ambervault.core.changes import Change
from ambervault.core.errors import RefusedError
from ambervault.core.states import File, Record, State, same

CaptureKind = Literal[
    "checkout", "edit_snapshot", "post_edit", "quarantine_ungated", "native_snapshot"
]


class ContentCheck(Record, frozen=True, omit_defaults=False):
    """A digest is None where the path held no file."""

    status: Literal["match", "mismatch"]
    baseline_source: Literal["checkout_sha256", "gated_write_post_sha256"]
    expected_sha256: str | None
    actual_sha256: str | None


class Lease(Record, frozen=True, kw_only=True, omit_defaults=False):
    lease: str
    fence: int
    """The `seq` of its grant. A later lease on the same scope always has a higher one."""
    session: str
    scope: str
    owner: str
    intent: str
    started_at: str
    expires_at: str
    version: str
    """Its certified baseline in the Primary vault."""
    expected: State
    """The last state that was authorised: the baseline, or the last gated write's result."""
    written_at: str | None = None
    flagged: tuple[str | None, int] | None = None
    """The digest and ctime of the last bypass that was signalled."""
    quarantined: tuple[str | None, ...] = ()
    """The ungated contents that gated writes have displaced."""
    closed: ContentCheck | None = None

    def is_live(self, now: str) -> bool:
        return self.closed is None and now < self.expires_at

    def excludes(self, holder: "Holder", now: str) -> bool:
        return self.is_live(now) and holder.owner != self.owner and holder.session != self.session

    def authorises(self, change: Change) -> bool:
        """Say whether a gated change is the owner's. Taking one back may return ungated bytes."""
        if not change.reverses:
            return True
        return (
            same(change.before, self.expected) and digest_of(change.after) not in self.quarantined
        )

    def check(self, state: State) -> ContentCheck:
        return ContentCheck(
            "match" if same(state, self.expected) else "mismatch",
            "gated_write_post_sha256" if self.written_at else "checkout_sha256",
            digest_of(self.expected),
            digest_of(state),
        )

    def __str__(self) -> str:
        return f"checked out by {self.owner} until {self.expires_at[:19]}Z"


class Holder(NamedTuple):
    """On whose behalf a transaction writes. With a fence, it writes only under that very lease."""

    owner: str
    fence: int | None = None
    session: str | None = None


def digest_of(state: State) -> str | None:
    return state.sha256 if isinstance(state, File) else None


def check_fence(fence: int, current: Lease | None, now: str) -> None:
    """Refuse a write unless `fence` is that of the scope's open lease, which has not expired."""
    again = "Check the file out again, and look at it before you write."
    if current is None:
        raise RefusedError("lease_released", "The lease has been released.", again)
    if current.fence != fence:
        message = f"Fence {fence} is stale: under fence {current.fence} the file is {current}."
        raise RefusedError("stale_fence", message, again)
    if not current.is_live(now):
        raise RefusedError("lease_expired", f"The lease expired at {current.expires_at}.", again)
