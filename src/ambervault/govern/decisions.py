"""Recording policy decisions, and acting on them."""

from typing import NamedTuple

from ambervault.core.errors import RefusedError
from ambervault.core.events import Action, PolicyDecided
from ambervault.core.policy import Verdict
from ambervault.store.store import Store

BY_AUTHORITY = Verdict("allow", "authority", "a person asked for it, and policy binds only agents")

_MAX_SUBJECT = 1000


class Mandate(NamedTuple):
    """Why something may be done: the verdict on it, and the approval if that was to ask."""

    action: Action
    verdict: Verdict
    approved_by: str | None = None
    how_to_approve: str = ""


def decide(
    store: Store, session: str | None, mandate: Mandate, *, behind: int = 0
) -> PolicyDecided:
    """Return the event for a mandate. Its id is its place: in the next append, `behind` others."""
    verdict = mandate.verdict
    return PolicyDecided(
        session=session,
        decision=f"d{store.end.seq + behind + 1}",
        action=mandate.action,
        subject=verdict.subject[:_MAX_SUBJECT],
        effect=verdict.effect,
        rule=verdict.rule,
        reason=verdict.reason,
        policy=store.index.position.policy_seq,
        approved_by=mandate.approved_by if verdict.effect == "ask" else None,
    )


class PolicyError(RefusedError):
    """Policy denies something, or wants an approval that it lacks. The decision is on record."""

    def __init__(self, decision: PolicyDecided, how_to_approve: str = "") -> None:
        what = decision.subject[:200]
        why = f"{decision.reason.rstrip('.')} ({decision.rule})"
        explain = f"See `amber policy explain {decision.decision}`."
        if decision.effect == "deny":
            super().__init__("policy_denied", f"Policy denies {what or 'this'}: {why}.", explain)
        else:
            message = f"{what or 'This'} needs a person's approval: {why}."
            super().__init__("approval_required", message, f"{how_to_approve} {explain}".strip())
        self.decision = decision.decision


def enforce(store: Store, session: str | None, mandate: Mandate) -> None:
    """Record and raise the decision, unless it is to go ahead."""
    effect = mandate.verdict.effect
    if effect == "deny" or (effect == "ask" and not mandate.approved_by):
        decision = decide(store, session, mandate)
        store.append(decision)
        raise PolicyError(decision, mandate.how_to_approve)
