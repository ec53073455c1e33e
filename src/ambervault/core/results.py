"""What became of each path in a plan."""

from typing import Literal

from ambervault.core.states import Record

Result = Literal["restored", "merged", "removed", "conflict", "skipped", "unrecoverable"]
Status = Literal["complete", "partial", "nothing"]

RACED = "it changed just before the write"


class PathResult(Record, frozen=True, omit_defaults=False):
    path: str
    result: Result
    reason: str = ""

    @property
    def done(self) -> bool:
        return self.result in ("restored", "merged", "removed")
