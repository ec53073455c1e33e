"""A summary of where a workspace stands."""

from ambervault.core.leases import Lease
from ambervault.core.limits import Limits
from ambervault.core.states import Record, Unknown, UnknownReason
from ambervault.store.history import SessionInfo, StepInfo
from ambervault.store.ledger import now
from ambervault.system import files
from ambervault.workspace.locked import LockedWorkspace


class Skipped(Record, frozen=True):
    path: str
    reason: UnknownReason
    explanation: str


class Status(Record, frozen=True, kw_only=True, omit_defaults=False):
    workspace: str
    root: str
    events: int
    folders: int
    last: SessionInfo | None
    running: list[StepInfo]
    leases: list[Lease]
    skipped: list[Skipped]
    free_bytes: int
    limits: Limits


def read_status(locked: LockedWorkspace) -> Status:
    store = locked.store
    states = ((path, store.tree.state(path)) for path in store.tree.landmarks("unknown"))
    return Status(
        workspace=store.layout.workspace,
        root=store.binding.path,
        events=store.end.seq,
        folders=store.tree.folder_count(),
        last=next(store.history.latest("agent"), None),
        running=store.history.running(),
        leases=[lease for lease in store.index.leases.open().values() if lease.is_live(now())],
        skipped=[
            Skipped(path, state.reason, state.explanation)
            for path, state in states
            if isinstance(state, Unknown)
        ],
        free_bytes=files.free_bytes(store.objects.folder),
        limits=locked.settings.limits,
    )
