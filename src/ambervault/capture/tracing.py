"""Joining the gates' notices to a scan's changes, and reading what lies beyond the scan."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from stat import S_ISREG

from msgspec.structs import replace

from ambervault.capture import native
from ambervault.capture.gates import Delivery, Gates
from ambervault.capture.reader import read_findings, read_path
from ambervault.capture.scan import Finding, Scan
from ambervault.capture.stamps import INODE, SIZE, mark_of, state_of, unit_stamp
from ambervault.core import paths
from ambervault.core.changes import Change
from ambervault.core.limits import Limits
from ambervault.core.spans import Span, Trace, links
from ambervault.core.states import ABSENT, INSIDE_UNKNOWN, Absent, File, State, Unknown
from ambervault.store.objects import Batch
from ambervault.store.spool import Image, Shot
from ambervault.store.store import Store
from ambervault.system import files

Traced = tuple[Change, tuple[Trace, ...]]


class Tracing:
    """Make one after the scan's findings have been read, while the gates are still paused."""

    def __init__(
        self, store: Store, gates: Gates, changes: Sequence[Change], limits: Limits
    ) -> None:
        self._store = store
        self._scanned = {change.path: change for change in changes}
        self._newly_skipped = {
            change.path: change.after
            for change in changes
            if isinstance(change.after, Unknown) and not isinstance(change.before, Unknown)
        }
        self._spans: defaultdict[str, list[Span]] = defaultdict(list)
        self._littered: dict[str, Trace] = {}
        for delivery in gates.deliveries:
            self._take_in(delivery)
        self._beyond = self._read_beyond(limits)
        for path in gates.disturbed() & self._spans.keys():
            self._spans[path] = [_doubted(span) for span in self._spans[path]]

    def _take_in(self, delivery: Delivery) -> None:
        handover, states = delivery.handover, _archived(self._store, delivery)
        running = [s for s in self._store.history.running() if s.protection.gate == delivery.gate]
        traces: dict[object, Trace] = {}
        for notice in handover.notices:
            key = notice.origin, notice.certainty
            if key not in traces:
                own = (s.id for s in running if s.start_seq <= (notice.origin or s.start_seq))
                traces[key] = Trace(handover.session, tuple(own), notice.certainty)
            before, after = notice.before, notice.after
            if notice.is_resumed and isinstance(self._store.tree.state(notice.path), Unknown):
                before = (self._store.index.sightings.entry(notice.path) or (INSIDE_UNKNOWN,))[0]
            span = Span(
                notice.began,
                notice.ended,
                states[before] if isinstance(before, Image) else before,
                states[after] if isinstance(after, Image) else after,
                traces[key],
            )
            self._spans[notice.path].append(span if delivery.is_current else _doubted(span))
        trace = Trace(handover.session, tuple(step.id for step in running), "sure")
        self._littered |= dict.fromkeys(handover.littered, trace)

    def _read_beyond(self, limits: Limits) -> dict[str, Finding]:
        """Look at each path whose earlier state only a gate knows."""
        found, room = {}, limits.ignored_folder_bytes
        for path, spans in self._spans.items():
            first = _first_seen(spans)
            if first is None and paths.is_outside(path):  # it is large, and was only appended to
                found[path] = Finding(path, INSIDE_UNKNOWN, Unknown("too_large", "appended"))
            if not self._is_beyond(path, first):
                continue
            known, stamp = self._store.index.sightings.entry(path) or (INSIDE_UNKNOWN, ())
            finding = found[path] = Finding(path, known, ABSENT)
            if status := _reach(self._store.absolute(path)):
                finding.stamp = unit_stamp(self._store.absolute(path), status)
                if not S_ISREG(status.st_mode):
                    finding.after = state_of(self._store.absolute(path), status)
                elif finding.stamp == stamp:
                    finding.after = known
                elif isinstance(first, Absent) and status.st_size > min(limits.file_bytes, room):
                    finding.after = Unknown("too_large", mark_of(finding.stamp))
                else:
                    finding.after = None
                    room -= finding.stamp[SIZE] if isinstance(first, Absent) else 0
        unread = [finding for finding in found.values() if finding.after is None]
        read_findings(self._store, unread, limits.free_bytes, None)
        return found

    def _is_beyond(self, path: str, first: State | None) -> bool:
        """What a session makes in a folder that is skipped from its birth is that folder's."""
        if first is None:
            return False
        if scanned := self._scanned.get(path):
            return isinstance(scanned.before, Unknown)
        if isinstance(self._store.tree.state(path), Unknown):
            return True
        if not self._newly_skipped:
            return False
        return not isinstance(first, Absent) and paths.is_within(path, self._newly_skipped)

    def sightings(self, scan: Scan) -> Iterator[tuple[str, tuple[State, tuple[int, ...]]]]:
        for path, found in self._beyond.items():
            if isinstance(found.after, File):
                yield path, (found.after, scan.trusted(found.stamp))

    def rounds(self, findings: Sequence[Finding]) -> list[list[Traced]]:
        """Return every path's first change, then the second of those that have two, and so on."""
        chains = {path: list(self._chain(path)) for path in self._spans}
        inside: defaultdict[str, dict[Trace, None]] = defaultdict(dict)
        for path in self._beyond:
            for folder in paths.ancestors(path) if chains[path] else ():
                inside[folder].update(dict.fromkeys(chains[path][-1][1]))
        twins = self._by_inode(findings, chains)
        for path, change in self._scanned.items():
            own = chains.setdefault(path, [])
            if path in self._littered and not (own and isinstance(change.after, Absent)):
                own.append((change, (self._littered[path],)))
            elif path in self._beyond or (path in inside and isinstance(change.before, Unknown)):
                own.append((replace(change, kind="superseded"), ()))
            elif path not in self._spans:
                own.append((change, twins.get(path) or _as_sidecar(path, chains)))
        rounds: list[list[Traced]] = [[] for _ in range(max(map(len, chains.values()), default=0))]
        for path in sorted(chains):
            for number, traced in enumerate(chains[path]):
                rounds[number].append(traced)
        return rounds

    def _chain(self, path: str) -> Iterator[Traced]:
        spans, scanned = self._spans[path], self._scanned.get(path)
        if found := self._beyond.get(path):
            first = _first_seen(spans) or Unknown("too_large")
            for before, after, traces in links(first, spans, found.after or INSIDE_UNKNOWN):
                yield Change(path, before, after, beyond=True), traces
        elif scanned and len(spans) == 1 and spans[0][2:4] == (scanned.before, None):
            yield scanned, (spans[0].trace,)  # by far the most common
        elif scanned or not (self._newly_skipped and paths.is_within(path, self._newly_skipped)):
            state = self._store.tree.state(path)
            whole = scanned or Change(path, state, state)
            if isinstance(state, Unknown) and not scanned:
                return
            for before, after, traces in links(whole.before, spans, whole.after):
                yield replace(whole, before=before, after=after), traces

    def _by_inode(
        self, findings: Sequence[Finding], chains: dict[str, list[Traced]]
    ) -> dict[str, tuple[Trace, ...]]:
        """A write through one hard link is a write to the others."""
        inodes = {
            found.path: found.stamp[INODE] for found in findings if found.linked and found.stamp
        }
        traced = {inode: chains[path][-1][1] for path, inode in inodes.items() if chains.get(path)}
        return {path: traced[inode] for path, inode in inodes.items() if inode in traced}


def _first_seen(spans: Sequence[Span]) -> State | None:
    return next((span.before for span in sorted(spans, key=itemgetter(0)) if span.before), None)


def _as_sidecar(path: str, chains: dict[str, list[Traced]]) -> tuple[Trace, ...]:
    """A sidecar becomes a file of its own when its database goes."""
    main = chains.get(path.rpartition("-")[0]) if path.endswith(native.SIDECARS) else None
    return main[-1][1] if main else ()


def _doubted(span: Span) -> Span:
    if span.after is not None or span.trace.certainty != "sure":
        return span
    return span._replace(trace=span.trace._replace(certainty="mixed"))


def _reach(path: bytes) -> os.stat_result | None:
    """A path that now leads through a link is not the one that was noticed."""
    try:
        status = files.lstat(path)
    except PermissionError:
        return None
    folder = os.path.dirname(path)
    return status if status and os.path.realpath(folder) == folder else None


def _archived(store: Store, delivery: Delivery) -> dict[Shot, State]:
    """Move a segment's images into the vault. They are the only copies, so no floor applies."""
    shots = (shot for notice in delivery.handover.notices for shot in (notice.before, notice.after))
    images = {shot for shot in shots if isinstance(shot, Image)}
    states: dict[Shot, State] = {}
    batch = Batch(store.objects, len(images), linking=True)
    with files.opened(delivery.segment, files.READ) as fd:
        for image in images:
            if image.suffix:
                state = read_path(delivery.segment + image.suffix, image.size, batch, None)
            else:
                content = os.pread(fd, image.size, image.offset)
                state = File(batch.add_bytes(content), image.size, image.mode)
            states[image] = replace(state, mode=image.mode) if isinstance(state, File) else state
    store.publish(batch)
    return states
