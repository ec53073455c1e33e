"""How we know who made a change."""

from collections.abc import Sequence

from ambervault.core.changes import Attribution, StepId


def attribute(open_steps: Sequence[StepId], *, in_doubt: bool) -> Attribution:
    """Attribute what a scan found, given the steps that were open since the last one.

    `in_doubt` says that one of them was interactive or lost its owner, so that a person may
    well have been working too.
    """
    if not open_steps:
        return "ungated"
    if in_doubt or len({step.session for step in open_steps}) > 1:
        return "ambiguous"
    return "inferred"
