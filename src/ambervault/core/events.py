"""The events of the ledger. docs/format.md is their reference."""

from typing import Literal

from ambervault.core.changes import Attribution, Change, StepId
from ambervault.core.event import Event
from ambervault.core.git import Head
from ambervault.core.leases import CaptureKind, ContentCheck
from ambervault.core.limits import Limits
from ambervault.core.policy import Effect, Policy, Violation
from ambervault.core.protection import SCAN_ONLY, Protection
from ambervault.core.recovery_events import RecoveryEvent
from ambervault.core.results import PathResult
from ambervault.core.states import Record, State, Stored

FORMAT_VERSION = 1

SessionKind = Literal["agent", "undo", "redo"]
Outcome = Literal["finished", "failed", "unreported", "lost"]
SessionState = Literal["open", "frozen", "ended"]
Action = Literal[
    "run", "propose", "apply", "rollback", "undo", "redo", "checkout", "write", "restore", "rescue"
]


class Binding(Record, frozen=True):
    """Ties a workspace to one folder."""

    path: str
    filesystem: int
    inode: int
    birth: int
    """Nanoseconds since the epoch, or 0 where the file system keeps no birth time."""

    def is_same_folder(self, other: "Binding") -> bool:
        if (self.inode, self.birth) != (other.inode, other.birth):
            return False
        # Some file systems change their id at each mount, so it is asked only of a move.
        return self.path == other.path or (self.birth != 0 and self.filesystem == other.filesystem)


class Sealed(Record, frozen=True):
    """Names the damaged ledger that a new one follows. It has no digest if it was missing."""

    sha256: str | None
    damage: str


class ToolUse(Record, frozen=True, omit_defaults=False):
    """An agent's tool call. `declared` has the only paths that it writes, if those are known."""

    name: str
    declared: tuple[str, ...] | None


class Write(Record, frozen=True, gc=False):
    """One entry of a transaction's intent."""

    path: str
    expected: State
    new: State
    temp: str | None = None
    """Holds the new file before the write, and the displaced one after it."""


class WorkspaceCreated(Event, frozen=True, kw_only=True, tag="workspace_created"):
    format: int
    workspace: str
    binding: Binding
    sealed: Sealed | None = None


class WorkspaceBound(Event, frozen=True, kw_only=True, tag="workspace_bound"):
    binding: Binding
    reason: Literal["moved", "replaced", "adopted"]


class SessionStarted(Event, frozen=True, kw_only=True, tag="session_started"):
    kind: SessionKind
    name: str | None
    owner: str
    intent: str | Stored
    limits: Limits
    target: str | None = None
    """For an undo or a redo: the session that it takes back."""


class SessionStateChanged(Event, frozen=True, kw_only=True, tag="session_state_changed"):
    state: SessionState
    by: str


class PolicyChanged(Event, frozen=True, kw_only=True, tag="policy_changed"):
    policy: Policy
    by: str


class PolicyDecided(Event, frozen=True, kw_only=True, tag="policy_decided"):
    decision: str
    action: Action
    subject: str
    effect: Effect
    rule: str
    reason: str
    policy: int
    """The `seq` of the policy in force, or 0 for the default."""
    approved_by: str | None


class PolicyViolated(Event, frozen=True, kw_only=True, tag="policy_violated"):
    steps: tuple[StepId, ...]
    violations: list[Violation] | Stored


class PatchProposed(Event, frozen=True, kw_only=True, tag="patch_proposed"):
    patch: str
    decision: str
    effect: Effect
    intent: str | Stored
    changes: list[Change] | Stored


class PatchApproved(Event, frozen=True, kw_only=True, tag="patch_approved"):
    patch: str
    by: str


class PatchChecked(Event, frozen=True, kw_only=True, tag="patch_checked"):
    patch: str
    exit_status: int | None
    output: Stored | None


class TurnStarted(Event, frozen=True, kw_only=True, tag="turn_started"):
    turn: int
    prompt: str | Stored


class StepStarted(Event, frozen=True, kw_only=True, tag="step_started"):
    step: int
    label: str | Stored
    decision: str
    branch: str | None
    head: str | None
    patch: str | None = None
    """The patch that this step checks."""
    tool: ToolUse | None = None
    protection: Protection = SCAN_ONLY


class StepFinished(Event, frozen=True, kw_only=True, tag="step_finished"):
    step: int
    outcome: Outcome
    exit_status: int | None = None
    interactive: bool = False


class BaselineCaptured(Event, frozen=True, kw_only=True, tag="baseline_captured"):
    """The first sight of the tree. Every later baseline is a delta: ungated changes."""

    changes: list[Change] | Stored


class ChangesRecorded(Event, frozen=True, kw_only=True, tag="changes_recorded"):
    attribution: Attribution
    steps: tuple[StepId, ...]
    decisions: tuple[str, ...]
    changes: list[Change] | Stored


class NoticesTaken(Event, frozen=True, kw_only=True, tag="notices_taken"):
    """Names the gates' segments that the events before it came from, so that none counts twice."""

    segments: tuple[str, ...]


class HeadMoved(Event, frozen=True, kw_only=True, tag="head_moved"):
    repository: str
    head: Head | None


class TransactionPrepared(Event, frozen=True, kw_only=True, tag="transaction_prepared"):
    step: int
    label: str | Stored
    decision: str
    digest: str
    writes: list[Write] | Stored
    patch: str | None = None
    check: str | None = None
    """The command that must pass, or the patch is rolled back."""


class TransactionCommitted(Event, frozen=True, kw_only=True, tag="transaction_committed"):
    step: int
    decision: str
    patch: str | None
    changes: list[Change] | Stored


class TransactionAborted(Event, frozen=True, kw_only=True, tag="transaction_aborted"):
    step: int
    reason: Literal["conflict", "error", "interrupted"]
    conflicts: list[PathResult] | Stored
    found: list[Change] | Stored
    """Whatever else lay at the temporary paths. It was archived before it was unlinked."""


class UndoIncomplete(Event, frozen=True, kw_only=True, tag="undo_incomplete"):
    target: str
    left: list[PathResult] | Stored


class RequestRefused(Event, frozen=True, kw_only=True, tag="request_refused"):
    request: str
    patch: str | None = None
    code: str
    message: str


class GapRecorded(Event, frozen=True, kw_only=True, tag="gap_recorded"):
    reason: Literal["owner_lost", "torn_write", "ledger_sealed"]
    evidence: Stored | None = None


class ObjectRepaired(Event, frozen=True, kw_only=True, tag="object_repaired"):
    sha256: str


class ContentRemoved(Event, frozen=True, kw_only=True, tag="content_removed"):
    """The tombstones of some objects. It is written before they are unlinked."""

    reason: Literal["pruned", "purged", "not_mirrored"]
    objects: list[str] | Stored
    by: str


class MirrorSet(Event, frozen=True, kw_only=True, tag="mirror_set"):
    url: str | None
    secrets: bool
    lock_days: int
    by: str


class AmberArchived(Event, frozen=True, kw_only=True, tag="amber_archived"):
    kind: CaptureKind
    scope: str
    abs: str
    owner: str
    intent: str
    sha256: str | None
    """None if no file was there, or none that could be captured."""
    bytes: int
    deduped: bool


class VaultCheckoutSaved(Event, frozen=True, kw_only=True, tag="vault_checkout_saved"):
    """Binds a Primary version to its source."""

    scope: str
    owner: str
    intent: str
    dest: str
    bytes: int
    content_sha256: str
    mode: int
    kind: CaptureKind


class VaultCopyServed(Event, frozen=True, kw_only=True, tag="vault_copy_served"):
    """One tier's copy of a version was bad, so `tier` served it."""

    scope: str
    dest: str
    sha256: str
    tier: Literal["primary", "amber"]
    fault: str


class LeaseGranted(Event, frozen=True, kw_only=True, tag="lease_granted"):
    lease: str
    scope: str
    owner: str
    intent: str
    expires_at: str
    version: str
    state: State


class LeaseReleased(Event, frozen=True, kw_only=True, tag="lease_released"):
    lease: str
    scope: str
    owner: str
    was_held: bool
    content_check: ContentCheck


class ReleasedWithUngatedContent(
    Event, frozen=True, kw_only=True, tag="released_with_ungated_content"
):
    lease: str
    scope: str
    owner: str
    content_check: ContentCheck


class BypassDetected(Event, frozen=True, kw_only=True, tag="bypass_detected"):
    lease: str
    path: str
    resolved_path: str
    owner: str
    lock_started_at: str
    mtime_approx_ms: int | None
    ctime_ns: int
    last_gated_write_ms: int | None
    ts: str
    content_changed: bool
    expected_sha256: str | None
    actual_sha256: str | None


class RescuePrepared(Event, frozen=True, kw_only=True, tag="rescue_prepared"):
    scope: str
    by: str
    to: str
    expect: str | None


class RescueOutcome(Event, frozen=True, kw_only=True, tag="rescue_outcome"):
    scope: str
    outcome: Literal["restored", "rolled_back"]
    readback_sha256: str | None


AnyEvent = (
    WorkspaceCreated
    | WorkspaceBound
    | SessionStarted
    | SessionStateChanged
    | PolicyChanged
    | PolicyDecided
    | PolicyViolated
    | PatchProposed
    | PatchApproved
    | PatchChecked
    | TurnStarted
    | StepStarted
    | StepFinished
    | BaselineCaptured
    | ChangesRecorded
    | NoticesTaken
    | HeadMoved
    | TransactionPrepared
    | TransactionCommitted
    | TransactionAborted
    | UndoIncomplete
    | RequestRefused
    | GapRecorded
    | ObjectRepaired
    | ContentRemoved
    | MirrorSet
    | AmberArchived
    | VaultCheckoutSaved
    | VaultCopyServed
    | LeaseGranted
    | LeaseReleased
    | ReleasedWithUngatedContent
    | BypassDetected
    | RescuePrepared
    | RescueOutcome
    | RecoveryEvent
)
