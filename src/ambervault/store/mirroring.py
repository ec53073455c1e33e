"""How far a workspace's mirror has come. It is derived: without it, the mirror is asked."""

from contextlib import suppress

import msgspec

from ambervault.core import chain
from ambervault.core.states import Record
from ambervault.store.layout import Layout
from ambervault.system import durable, files


class MirrorProgress(Record, frozen=True):
    url: str = ""
    first: str = ""
    """The hash of the ledger's first line."""
    link: chain.Link = chain.START
    """The last line that has been sent, with all its objects."""
    witnessed: int = 0
    """The size of the last checkpoint that was sent."""
    secrets: bool = False
    error: str | None = None


def read_progress(layout: Layout, url: str) -> MirrorProgress:
    with suppress(msgspec.DecodeError):
        found = msgspec.json.decode(
            files.read_small(layout.mirror + b"/progress"), type=MirrorProgress
        )
        if found.url == url:
            return found
    return MirrorProgress(url)


def write_progress(layout: Layout, progress: MirrorProgress) -> None:
    durable.replace_file(layout.mirror + b"/progress", msgspec.json.encode(progress))
