"""The ledger's events for databases, effects and recovery."""

from ambervault.core.event import Event
from ambervault.core.recovery import Conflict, Part, RepairOutcome
from ambervault.core.results import PathResult
from ambervault.core.states import Record, Stored

WORKSPACE = "workspace"
"""The topic of the events that belong to no incident."""


class Compensation(Record, frozen=True, omit_defaults=False):
    """The HTTP request that makes up for an effect. `if_match` is the ETag that the effect left."""

    method: str
    url: str
    if_match: str
    content_type: str = "application/json"


class DatabaseTracked(Event, frozen=True, kw_only=True, tag="database_tracked"):
    database: str
    connection: str | None
    """Without any password. None if the database is no longer tracked."""
    tables: list[str] | Stored
    by: str


class RowsRecorded(Event, frozen=True, kw_only=True, tag="rows_recorded"):
    step: int
    database: str
    rows: Stored | None
    roles: tuple[str, ...] = ()
    watermark: str | None = None
    """The snapshot of PostgreSQL's journal that was read."""
    lost: tuple[str, ...] = ()
    """Tables whose changes were journalled under a schema that has changed since."""


class EffectRecorded(Event, frozen=True, kw_only=True, tag="effect_recorded"):
    step: int
    description: str | Stored
    compensation: Compensation | None
    body: Stored | None


class RecoveryProposed(Event, frozen=True, kw_only=True, tag="recovery_proposed"):
    by: str
    reason: str | Stored
    digest: str
    parts: list[Part] | Stored
    paths: list[PathResult] | Stored
    untracked: list[PathResult] | Stored


class GrantIssued(Event, frozen=True, kw_only=True, tag="grant_issued"):
    grant: str
    plan: str
    digest: str
    principal: str
    operation: str
    expires_at: str
    scope: str
    ceiling: int
    """The incident's risk points that the approver has accepted."""
    by: str


class GrantRevoked(Event, frozen=True, kw_only=True, tag="grant_revoked"):
    grant: str
    by: str


class ScopeChanged(Event, frozen=True, kw_only=True, tag="scope_changed"):
    scope: str
    frozen: bool
    by: str


class RepairStarted(Event, frozen=True, kw_only=True, tag="repair_started"):
    incident: str
    grant: str | None
    operation: str
    part: Part
    reservation: str | None


class RepairFinished(Event, frozen=True, kw_only=True, tag="repair_finished"):
    incident: str
    attempt: int
    """The `seq` of its start. An unknown outcome is followed by the one that is found later."""
    target: str
    step: int
    outcome: RepairOutcome
    repaired: int
    points: int
    conflicts: list[Conflict] | Stored
    mark: int
    detail: str


class ConflictsAccepted(Event, frozen=True, kw_only=True, tag="conflicts_accepted"):
    by: str


RecoveryEvent = (
    DatabaseTracked
    | RowsRecorded
    | EffectRecorded
    | RecoveryProposed
    | GrantIssued
    | GrantRevoked
    | ScopeChanged
    | RepairStarted
    | RepairFinished
    | ConflictsAccepted
)
