"""Record all that an agent changes, take back exactly that, and erase nothing.

Start with `open_workspace`. docs/python.md is the guide.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ambervault.core import words as words
    from ambervault.core.changes import Change as Change
    from ambervault.core.changes import RecordedChange as RecordedChange
    from ambervault.core.errors import AmberError as AmberError
    from ambervault.core.errors import CheckFailedError as CheckFailedError
    from ambervault.core.errors import ContentMismatchError as ContentMismatchError
    from ambervault.core.errors import IntegrityError as IntegrityError
    from ambervault.core.errors import RefusedError as RefusedError
    from ambervault.core.errors import RemovedError as RemovedError
    from ambervault.core.errors import UsageError as UsageError
    from ambervault.core.leases import Lease as Lease
    from ambervault.core.limits import Limits as Limits
    from ambervault.core.policy import Policy as Policy
    from ambervault.core.recovery import RowConflict as RowConflict
    from ambervault.core.recovery_events import Compensation as Compensation
    from ambervault.core.results import PathResult as PathResult
    from ambervault.core.states import Absent as Absent
    from ambervault.core.states import Database as Database
    from ambervault.core.states import Directory as Directory
    from ambervault.core.states import File as File
    from ambervault.core.states import Symlink as Symlink
    from ambervault.core.states import Unknown as Unknown
    from ambervault.custody.retention import Removal as Removal
    from ambervault.custody.retention import Usage as Usage
    from ambervault.environment import default_settings as default_settings
    from ambervault.environment import open_workspace as open_workspace
    from ambervault.evidence.diffs import FileDiff as FileDiff
    from ambervault.evidence.inspection import Edit as Edit
    from ambervault.evidence.inspection import Inspection as Inspection
    from ambervault.evidence.inspection import PathSummary as PathSummary
    from ambervault.evidence.inspection import ThreeWay as ThreeWay
    from ambervault.evidence.items import Item as Item
    from ambervault.evidence.provenance import Revision as Revision
    from ambervault.evidence.report import Report as Report
    from ambervault.evidence.report import Review as Review
    from ambervault.govern.checkout import Release as Release
    from ambervault.govern.rollback import RollbackPlan as RollbackPlan
    from ambervault.govern.undo import UndoPlan as UndoPlan
    from ambervault.govern.undo import UndoResult as UndoResult
    from ambervault.govern.writes import Written as Written
    from ambervault.recorder.client import RecorderClient as RecorderClient
    from ambervault.recovery.budgets import CyclesBudget as CyclesBudget
    from ambervault.recovery.recording import RowOperation as RowOperation
    from ambervault.recovery.report import Grant as Grant
    from ambervault.recovery.report import Receipt as Receipt
    from ambervault.recovery.report import RecoveryPlan as RecoveryPlan
    from ambervault.recovery.report import RecoveryReport as RecoveryReport
    from ambervault.recovery.showing import RowDiff as RowDiff
    from ambervault.store.history import SessionInfo as SessionInfo
    from ambervault.store.history import StepInfo as StepInfo
    from ambervault.store.patches import Patch as Patch
    from ambervault.workspace.calls import Call as Call
    from ambervault.workspace.checkout import Checkout as Checkout
    from ambervault.workspace.elsewhere import Bundle as Bundle
    from ambervault.workspace.elsewhere import fetch as fetch
    from ambervault.workspace.recovery import Approver as Approver
    from ambervault.workspace.recovery import Executor as Executor
    from ambervault.workspace.session import Session as Session
    from ambervault.workspace.settings import Settings as Settings
    from ambervault.workspace.step import Step as Step
    from ambervault.workspace.workspace import Workspace as Workspace

__version__ = "0.1.0"

# Names are imported on first use, so that each command loads only what it runs.
_PUBLIC = {
    "core.changes": ("Change", "RecordedChange"),
    "core.errors": (
        "AmberError",
        "CheckFailedError",
        "ContentMismatchError",
        "IntegrityError",
        "RefusedError",
        "RemovedError",
        "UsageError",
    ),
    "core.leases": ("Lease",),
    "core.limits": ("Limits",),
    "core.policy": ("Policy",),
    "core.results": ("PathResult",),
    "core.states": ("Absent", "Database", "Directory", "File", "Symlink", "Unknown"),
    "environment": ("default_settings", "open_workspace"),
    "evidence.diffs": ("FileDiff",),
    "evidence.items": ("Item",),
    "evidence.provenance": ("Revision",),
    "evidence.report": ("Report", "Review"),
    "govern.checkout": ("Release",),
    "govern.rollback": ("RollbackPlan",),
    "govern.undo": ("UndoPlan", "UndoResult"),
    "govern.writes": ("Written",),
    "recorder.client": ("RecorderClient",),
    "core.recovery_events": ("Compensation",),
    "recovery.budgets": ("CyclesBudget",),
    "recovery.recording": ("RowOperation",),
    "recovery.report": ("Grant", "Receipt", "RecoveryPlan", "RecoveryReport"),
    "recovery.showing": ("RowDiff",),
    "workspace.recovery": ("Approver", "Executor"),
    "evidence.inspection": ("Edit", "Inspection", "PathSummary", "ThreeWay"),
    "core.recovery": ("RowConflict",),
    "core": ("words",),
    "workspace.elsewhere": ("Bundle", "fetch"),
    "custody.retention": ("Removal", "Usage"),
    "store.history": ("SessionInfo", "StepInfo"),
    "store.patches": ("Patch",),
    "workspace.calls": ("Call",),
    "workspace.checkout": ("Checkout",),
    "workspace.session": ("Session",),
    "workspace.step": ("Step",),
    "workspace.settings": ("Settings",),
    "workspace.workspace": ("Workspace",),
}

if not TYPE_CHECKING:
    __all__ = [name for names in _PUBLIC.values() for name in names]

    def __getattr__(name: str) -> object:
        for module, names in _PUBLIC.items():
            if name in names:
                return getattr(__import__(f"{__name__}.{module}", fromlist=[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
