"""A summary of where a workspace stands."""

from ambervault.core.leases import Lease
from ambervault.core.limits import Limits
from ambervault.core.states import Record, Unknown, UnknownReason
from ambervault.store.history import SessionInfo, StepInfo
from ambervault.store.ledger import now
from ambervault.store.mirroring import read_progress
from ambervault.store.store import Store
from ambervault.system import files
from ambervault.workspace.locked import LockedWorkspace


class Skipped(Record, frozen=True):
    path: str
    reason: UnknownReason
    explanation: str


class MirrorStatus(Record, frozen=True, omit_defaults=False):
    url: str
    lag: int
    """How many events it lacks."""
    error: str | None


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
    mirror: MirrorStatus | None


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
        mirror=_mirror(store),
    )


def _mirror(store: Store) -> MirrorStatus | None:
    if (settings := store.index.position.mirror) is None:
        return None
    progress = read_progress(store.layout, settings.url or "")
    return MirrorStatus(progress.url, store.end.seq - progress.witnessed, progress.error)
