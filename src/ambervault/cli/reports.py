"""Reports, reviews and items in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ambervault.cli.output import Cell, Output, Style
from ambervault.core import paths
from ambervault.core.words import local_time, plural, shorten

if TYPE_CHECKING:
    from ambervault.core.events import RequestRefused
    from ambervault.evidence.items import Item
    from ambervault.evidence.report import Breach, Report, Review
    from ambervault.store.history import SessionInfo, StepInfo
    from ambervault.store.patches import Patch

_ITEM_STYLES: dict[str, Style] = {
    "violation": "red",
    "refusal": "yellow",
    "gap": "red",
    "signal": "red",
}


def print_item(output: Output, item: Item) -> None:
    where = [item.session, f"step {item.step}" if item.step else None, item.patch, item.decision]
    output.line(
        (f"{item.cursor:<7} {local_time(item.at)}  ", "dim"),
        (f"{item.event:<21} ", _ITEM_STYLES.get(item.type, "cyan")),
        shorten(item.summary, 200),
        (f"  [{', '.join(filter(None, where))}]" if any(where) else "", "dim"),
    )


def print_session(output: Output, session: SessionInfo) -> None:
    name = f" ({session.name})" if session.name else ""
    output.line(
        (f"Session {session.id}{name}", "bold"),
        f", by {session.owner}, since {local_time(session.started_at)}",
        ("" if session.state == "open" else f", {session.state}", "yellow"),
    )
    if session.intent:
        output.line(session.intent)


def step_row(step: StepInfo) -> list[Cell]:
    outcome = step.outcome if step.exit_status is None else f"exit {step.exit_status}"
    well = step.outcome in ("finished", "committed")
    return [
        (str(step.step), "cyan"),
        local_time(step.started_at),
        plural(step.changes, "change"),
        (outcome + (", interactive" if step.interactive else ""), None if well else "yellow"),
        (step.decision, "dim"),
        step.label,
    ]


def refusal_row(refusal: RequestRefused) -> list[Cell]:
    return [local_time(refusal.at), (f"{refusal.request} refused", "yellow"), refusal.message]


def patch_status(patch: Patch) -> Cell:
    if patch.status == "pending":
        return "waiting for approval", "yellow"
    text = patch.status.replace("_", " ")
    return (f"{text}, check failed", "red") if patch.check and not patch.check.passed else text


def patch_row(patch: Patch) -> list[Cell]:
    what = shorten(patch.intent or ", ".join(patch.paths[:9]))
    return [(patch.patch, "cyan"), local_time(patch.proposed_at), patch_status(patch), what]


def _breach_row(breach: Breach) -> list[Cell]:
    return [
        local_time(breach.at),
        (f"stopped, {breach.decision}", "yellow") if breach.stopped else ("changed", "red"),
        shorten(breach.subject),
        (f"{breach.reason} ({breach.rule})", "dim"),
    ]


def section(output: Output, title: str, rows: Sequence[Sequence[Cell]]) -> None:
    output.line()
    output.line((title, "bold"), "" if rows else ": none")
    output.table(rows, "  ")


def print_report(output: Output, report: Report) -> None:
    print_session(output, report.session)
    undone = {"no": "", "partly": "partly undone", "yes": "undone"}
    files: list[list[Cell]] = [
        [
            file.status[0].upper(),
            file.path,
            (file.attribution, "yellow" if file.attribution == "ambiguous" else "dim"),
            (undone[file.undone] if file.captured else "not captured", "yellow"),
        ]
        for file in report.files
    ]
    section(output, "Violations", [_breach_row(breach) for breach in report.violations])
    section(output, "Gaps", [[local_time(gap.at), (gap.reason, "red")] for gap in report.gaps])
    section(output, "Refusals", [refusal_row(refusal) for refusal in report.refusals])
    section(output, "Commands", [step_row(step) for step in report.commands])
    section(output, "Patches", [patch_row(patch) for patch in report.patches])
    inside = sum(not paths.is_outside(file.path) for file in report.files)
    section(output, "Files", files[:inside])
    if files[inside:]:
        section(output, "Outside the workspace", files[inside:])


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{n:,} {what.replace('_', ' ')}" for what, n in counts.items()) or "none"


def print_summary(output: Output, review: Review) -> None:
    print_session(output, review.session)
    rows: list[list[Cell]] = [
        ["Steps", str(review.steps)],
        ["Files", _counts(review.files)],
        ["Patches", _counts(review.patches)],
        ["Decisions", _counts(review.decisions)],
    ]
    rows += (["Attention", (concern, "yellow")] for concern in review.attention)
    output.table(rows, "  ")


def print_review(output: Output, review: Review) -> None:
    print_summary(output, review)
    approvals: list[list[Cell]] = [
        [local_time(d.at), d.decision, f"by {d.approved_by}", f"{d.action} {shorten(d.subject)}"]
        for d in review.approvals
    ]
    section(output, "Approvals", approvals)
    section(output, "Violations", [_breach_row(breach) for breach in review.violations])
