"""What a session did, what was decided about it, and what a person should look at."""

from collections import Counter
from collections.abc import Iterator

from ambervault.core import events
from ambervault.core.events import AnyEvent, PolicyDecided, RequestRefused
from ambervault.core.policy import Violation
from ambervault.core.recovery_events import GrantIssued, RecoveryProposed
from ambervault.core.results import PathResult
from ambervault.core.states import Record
from ambervault.evidence.files import FileReport, summarise_files
from ambervault.store import listings
from ambervault.store.history import SessionInfo, StepInfo
from ambervault.store.patches import Patch
from ambervault.store.store import Store

_PAGE = 1000


class Breach(Record, frozen=True, omit_defaults=False):
    """An action that policy stopped, or a change that went round policy or a lease."""

    at: str
    subject: str
    rule: str
    reason: str
    stopped: bool
    decision: str | None


class Gap(Record, frozen=True, omit_defaults=False):
    at: str
    reason: str


class Report(Record, frozen=True, kw_only=True, omit_defaults=False):
    session: SessionInfo
    commands: list[StepInfo]
    files: list[FileReport]
    patches: list[Patch]
    decisions: list[PolicyDecided]
    violations: list[Breach]
    refusals: list[RequestRefused]
    gaps: list[Gap]
    proposed_undos: list[str]
    """The reason that was given for each recovery plan that has had no grant."""
    undos: list[SessionInfo]
    """Its undos and their redos."""
    left: list[PathResult]
    """What an undo could not take back, and no later one has."""
    others: dict[str, list[str]]
    """By time: the paths that no step changed, while it ran or afterwards among its own."""
    has_recovery: bool
    """It has rows, effects or plans, of which the recovery report says more."""


class Review(Record, frozen=True, kw_only=True, omit_defaults=False):
    """A session as governance sees it."""

    session: SessionInfo
    attention: list[str]
    """What is waiting for a person. Empty if nothing is."""
    steps: int
    decisions: dict[str, int]
    approvals: list[PolicyDecided]
    patches: dict[str, int]
    files: dict[str, int]
    violations: list[Breach]
    refusals: int
    gaps: int


def session_events(store: Store, session: str) -> Iterator[AnyEvent]:
    after = 0
    while page := store.events(session, after, _PAGE):
        yield from page
        after = page[-1].seq


def build_report(store: Store, session: SessionInfo, *, has_recovery: bool) -> Report:
    steps = store.history.steps(session.id)
    decisions: list[PolicyDecided] = []
    violations: list[Breach] = []
    refusals: list[RequestRefused] = []
    gaps: list[Gap] = []
    left: dict[str, PathResult] = {}
    for event in session_events(store, session.id):
        if isinstance(event, PolicyDecided):
            decisions.append(event)
            if event.effect == "deny":
                violations.append(
                    Breach(event.at, event.subject, event.rule, event.reason, True, event.decision)
                )
        elif isinstance(event, events.PolicyViolated):
            violations += (
                Breach(event.at, found.path, found.rule, found.reason, False, None)
                for found in listings.load_list(store.objects, event.violations, Violation)
            )
        elif isinstance(event, events.BypassDetected):
            violations.append(Breach(event.at, event.path, "lease", "bypass_detected", False, None))
        elif isinstance(event, events.ReleasedWithUngatedContent):
            reason = "released_with_ungated_content"
            violations.append(Breach(event.at, event.scope, "lease", reason, False, None))
        elif isinstance(event, events.UndoIncomplete) and event.target == session.id:
            left |= {r.path: r for r in listings.load_list(store.objects, event.left, PathResult)}
        elif isinstance(event, RequestRefused):
            refusals.append(event)
        elif isinstance(event, events.GapRecorded):
            gaps.append(Gap(event.at, event.reason))
    files = list(summarise_files(store.history.changes(steps, background=True)))
    unfinished = {file.path for file in files if file.undone != "yes" or not file.captured}
    return Report(
        session=session,
        commands=steps,
        files=files,
        patches=store.index.patches.of(session.id),
        decisions=decisions,
        violations=violations,
        refusals=refusals,
        gaps=gaps,
        proposed_undos=list(waiting_plans(store, session.id).values()),
        undos=list(store.history.family(session))[1:],
        left=[result for path, result in left.items() if path in unfinished],
        others=_others(store, steps, {file.path for file in files}),
        has_recovery=has_recovery
        or bool(store.index.journal.filed(session.id, "recovery_proposed")),
    )


def waiting_plans(store: Store, session: str) -> dict[str, str]:
    """Return the reason for each recovery plan that has had no grant, by its id."""
    granted = {grant.plan for grant in store.filed(session, GrantIssued)}
    plans = {f"r{plan.seq}": plan for plan in store.filed(session, RecoveryProposed)}
    return {
        name: listings.load_text(store.objects, plan.reason)
        for name, plan in plans.items()
        if plan.parts and name not in granted
    }


def _others(store: Store, steps: list[StepInfo], own: set[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    end = (steps[-1].end_seq or store.end.seq) if steps else 0
    during = store.history.changes(steps, ungated=True)
    for recorded in (*during, *store.history.ungated_after(end, own)):
        if recorded.attribution == "ungated" and recorded.change.is_shown:
            found.setdefault(recorded.at, []).append(recorded.change.path)
    return found


def review(report: Report) -> Review:
    live = [file for file in report.files if file.undone != "yes"]
    failed = [p for p in report.patches if p.status == "applied" and p.check and not p.check.passed]
    concerns = {
        "patches waiting for approval": sum(patch.status == "pending" for patch in report.patches),
        "patches in place after a failed check": len(failed),
        "actions that policy denied": sum(breach.stopped for breach in report.violations),
        "changes to denied or leased paths": sum(
            not breach.stopped for breach in report.violations
        ),
        "ambiguous changes": sum(file.attribution == "ambiguous" for file in live),
        "changes that were not captured": sum(not file.captured for file in live),
        "steps still running": sum(step.outcome == "running" for step in report.commands),
        "recovery plans waiting for approval": len(report.proposed_undos),
        "refused requests": len(report.refusals),
        "gaps in the record": len(report.gaps),
    }
    return Review(
        session=report.session,
        attention=[f"{what}: {count}" for what, count in concerns.items() if count],
        steps=len(report.commands),
        decisions=dict(Counter(decision.effect for decision in report.decisions)),
        approvals=[decision for decision in report.decisions if decision.approved_by],
        patches=dict(Counter(patch.status for patch in report.patches)),
        files=dict(Counter(file.attribution for file in report.files)),
        violations=report.violations,
        refusals=len(report.refusals),
        gaps=len(report.gaps),
    )
