"""Each path's net change over some steps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from ambervault.core import paths
from ambervault.core.changes import Attribution, Change, ChangeStatus, RecordedChange, net_changes
from ambervault.core.states import Record, Unknown


class FileReport(Record, frozen=True, omit_defaults=False):
    path: str
    status: ChangeStatus
    attribution: Attribution
    undone: Literal["no", "partly", "yes"]
    captured: bool


def summarise_files(history: Iterable[RecordedChange]) -> Iterator[FileReport]:
    by_path: defaultdict[str, list[RecordedChange]] = defaultdict(list)
    for recorded in history:
        if recorded.change.is_shown:
            by_path[recorded.change.path].append(recorded)
    for path, own in sorted(by_path.items(), key=lambda item: paths.listing_order(item[0])):
        if runs := net_changes(recorded.change for recorded in own):
            net = Change(path, runs[0].before, runs[-1].after)
            undone = sum(recorded.reversed for recorded in own)
            doubtful = any(recorded.attribution == "ambiguous" for recorded in own)
            yield FileReport(
                path,
                net.status,
                "ambiguous" if doubtful else own[-1].attribution,
                "yes" if undone == len(own) else "partly" if undone else "no",
                not isinstance(net.before, Unknown) and not isinstance(net.after, Unknown),
            )
