"""Reading changed files into the vault, on several cores when there are many."""

import errno
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ambervault.capture import native
from ambervault.capture.content import archive
from ambervault.capture.scan import Finding
from ambervault.capture.stamps import INODE, SIZE, mark_of
from ambervault.core.events import ObjectRepaired
from ambervault.core.limits import MIB
from ambervault.core.states import ABSENT, State, Unknown
from ambervault.store.objects import Batch, NoRoomError, Objects, SourceChangedError
from ambervault.store.store import Store
from ambervault.system import durable, files, workers

Progress = Callable[[int, int], None]
"""Is given the work done and the work in all, in bytes, during a capture."""

_FILE_COST = 32 << 10
"""Opening, staging and publishing a file takes about as long as this many bytes of content."""
_SHARE = 12 * MIB
_REPORT_EVERY = 4 * MIB
_MANY = 1000
_WRITE_BACK_AT = 0.65
_RETRY_PAUSES = (0, 0.002, 0.01, 0.05, 0.1)


class _Job(NamedTuple):
    objects: Objects
    floor: int
    files: list[tuple[bytes, int, State]]


def read_path(path: bytes, size: int, batch: Batch, known: State | None) -> State:
    """Archive the regular file that was seen at a path, trying again while it changes."""
    for pause in _RETRY_PAUSES:
        if pause:
            time.sleep(pause)
        try:
            source = files.opened(path, files.READ)
        except OSError as error:
            if error.errno in files.DENIED:
                return Unknown("unreadable")
            if error.errno == errno.ENOENT:
                return ABSENT
            if error.errno in files.GONE or error.errno == errno.EWOULDBLOCK:
                continue
            raise
        try:
            with source as fd:
                if native.may_be_database(size):
                    return native.snapshot(fd, path, batch, known)
                return archive(fd, batch, known)
        except SourceChangedError:
            continue
        except NoRoomError:
            return Unknown("no_space")
    return Unknown("changing")


def _read(job: _Job, report: workers.Report) -> tuple[list[State], list[str]]:
    batch = Batch(job.objects, len(job.files), job.floor)
    states = []
    done = 0
    for path, size, known in job.files:
        states.append(read_path(path, size, batch, known))
        done += size + _FILE_COST
        if done >= _REPORT_EVERY:
            report(done)
            done = 0
    batch.publish()
    return states, batch.repaired


def read_findings(
    store: Store, findings: Sequence[Finding], floor: int, progress: Progress | None
) -> None:
    """Fill in `after` for each finding. When this returns, their objects are durable."""
    if not findings:
        return
    total = sum(finding.stamp[SIZE] for finding in findings) + len(findings) * _FILE_COST
    count = max(1, min(workers.available(), total // _SHARE, len(findings)))
    shares = [findings[index::count] for index in range(count)]
    jobs = [
        _Job(
            store.objects, floor, [(store.absolute(f.path), f.stamp[SIZE], f.before) for f in share]
        )
        for share in shares
    ]
    done = 0

    def report(amount: int) -> None:
        nonlocal done
        done += amount
        if count > 1 and len(findings) > _MANY and done - amount < total * _WRITE_BACK_AT <= done:
            durable.write_back(store.objects.folder)  # the disk works while the workers still do
        if progress:
            progress(done, total)

    if count > 1 or any(
        native.needs_worker(f.stamp[SIZE], f.stamp[INODE], f.before) for f in findings
    ):
        results = workers.run_all(_read, jobs, report)
    else:
        results = [_read(jobs[0], report)]
    for share, (states, repaired) in zip(shares, results, strict=True):
        if repaired:
            store.append(*(ObjectRepaired(sha256=sha256) for sha256 in repaired))
        for finding, state in zip(share, states, strict=True):
            if isinstance(state, Unknown):
                state = Unknown(state.reason, mark_of(finding.stamp))
            finding.after = state
