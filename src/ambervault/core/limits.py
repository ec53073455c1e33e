"""The bounds on what is captured. docs/recording.md explains each."""

from typing import Annotated

from msgspec import Meta

from ambervault.core.states import Record

MIB = 1 << 20
MAX_DEPTH = 200
MAX_TEXT_BYTES = 64 * MIB
"""Larger files are diffed and merged as binary."""

_Amount = Annotated[int, Meta(ge=0)]


class Limits(Record, frozen=True, kw_only=True, omit_defaults=False):
    file_bytes: _Amount = 256 * MIB
    ignored_folder_bytes: _Amount = 512 * MIB
    ignored_folder_files: _Amount = 50_000
    git_bytes: _Amount = 1024 * MIB
    churn_bytes: _Amount = 64 * MIB
    free_bytes: _Amount = 256 * MIB
