"""What a person asks to have undone."""

from typing import Literal

from ambervault.core.states import Record

StepNumber = int | Literal["last"]


class UndoRequest(Record, frozen=True, kw_only=True):
    """What to undo. Paths are workspace-relative, and a folder stands for all below it."""

    session: str = "last"
    step: StepNumber | None = None
    from_step: StepNumber | None = None
    turn: StepNumber | None = None
    paths: tuple[str, ...] = ()
    overwrite: tuple[str, ...] = ()
    atomic: bool = False
    include_ambiguous: bool = False
    include_ungated: bool = False
    any_branch: bool = False
