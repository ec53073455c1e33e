"""What watches over a step, besides the scan."""

from typing import Literal

from ambervault.core.states import Record

SandboxKind = Literal["namespace", "landlock"]


class Protection(Record, frozen=True, omit_defaults=False):
    gate: str | None = None
    """The id of the gate that its processes run under."""
    sandbox: SandboxKind | None = None

    def __str__(self) -> str:
        seen = "gate" if self.gate else "scan only"
        return f"{seen}, confined by {self.sandbox}" if self.sandbox else seen


SCAN_ONLY = Protection()
