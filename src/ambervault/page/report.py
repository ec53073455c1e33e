"""The page as a whole. It has no script, and loads nothing."""

from collections.abc import Iterator, Sequence
from importlib import resources
from itertools import islice

from ambervault import IntegrityError, RecoveryReport, Report, Workspace, words
from ambervault.page.files import Files, more, row_tables, when
from ambervault.page.markup import Content, Markup, table, tag

_ROWS = 2_000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def render(workspace: Workspace, session: str = "last") -> tuple[str, bool]:
    """Return the page, and whether the record verifies."""
    report = workspace.audit.report(session)
    info = report.session
    recovery = workspace.approver().report(info.id) if report.has_recovery else None
    inspection = workspace.inspect(info.id)
    rows = list(islice(workspace.row_diff(info.id), _ROWS + 1))
    conflicts = list(_open_conflicts(report, recovery))
    violations = [
        (
            when(v.at),
            "stopped" if v.stopped else tag("span.bad", "went through"),
            v.subject,
            f"{v.reason} ({v.rule})",
        )
        for v in report.violations
    ]
    verification, verifies = _verification(workspace, info.id)
    body = (
        tag("h1", f"Incident report: {info.title}"),
        tag("p.soft", f"Session {info.id}, by {info.owner}, in {workspace.root}. {info.intent}"),
        _verdict(report, recovery, len(conflicts), verifies),
        verification,
        _section("Open conflicts", ("What", "Where", "Why"), conflicts),
        _section("Violations", ("UTC", "Outcome", "Subject", "Rule"), violations),
        _section(
            "Gaps in the record", ("UTC", "Reason"), [(when(g.at), g.reason) for g in report.gaps]
        ),
        _section("Timeline", ("UTC", "Who", "What"), _timeline(workspace, report, recovery)),
        (tag("h2", "Rows"), row_tables(rows[:_ROWS])) if rows else "",
        tag("p.soft", "`amber diff` lists the other rows.") if rows[_ROWS:] else "",
        tag("h2", "Files"),
        Files(workspace, inspection) if inspection.paths else tag("p.soft", "None."),
    )
    style = resources.files(__package__).joinpath("style.css").read_text()
    head = (
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        Markup(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        tag("title", f"Incident report: {info.title}"),
        tag("style", Markup(style)),
    )
    return "<!doctype html>\n" + tag(
        "html", tag("head", head), tag("body", body), lang="en"
    ) + "\n", verifies


def _section(title: str, headings: Sequence[str], rows: Sequence[Sequence[Content]]) -> Markup:
    body = table(headings, rows[:_ROWS]) if rows else tag("p.soft", "None.")
    rest = more(len(rows) - _ROWS, "entry line", "amber audit")
    return tag("section", tag("h2", title), body, rest, id=title.split()[0].lower())


def _banner(name: str, tone: str, title: str, detail: str) -> Markup:
    return tag(f"p.banner.{tone}", tag("strong", title), detail, id=name)


def _verdict(
    report: Report, recovery: RecoveryReport | None, conflicts: int, verifies: bool
) -> Markup:
    """Green takes proof: every path undone, and nothing open, unknown or lost."""
    total = len(report.files)
    undone = sum(file.undone == "yes" and file.captured for file in report.files)
    repaired = (
        sum(part.repaired for part in recovery.receipts if part.kind != "files") if recovery else 0
    )
    detail = f"{undone:,} of {words.plural(total, 'path')} taken back"
    detail += f", {words.plural(repaired, 'other repair')} made" * bool(repaired)
    if not (conflicts or repaired or any(file.undone != "no" for file in report.files)):
        changed = f"{words.plural(total, 'path')} changed, and no undo of them stands."
        return _banner("verdict", "", "Not undone", changed)
    is_sound = verifies and not (
        report.gaps or any(step.outcome == "running" for step in report.commands)
    )
    if (
        undone == total
        and not conflicts
        and is_sound
        and (not recovery or recovery.status != "partial")
    ):
        return _banner("verdict", "good", "Recovery complete", f"{detail}.")
    gaps = " The record has gaps or damage, or a step still runs." * (not is_sound)
    return _banner(
        "verdict", "warn", "Partial recovery", f"{detail}. Still open: {conflicts:,}.{gaps}"
    )


def _verification(workspace: Workspace, session: str) -> tuple[Markup, bool]:
    try:
        found = workspace.verify(session)
    except IntegrityError as error:
        return _banner("verification", "bad", "The record does not verify", error.message), False
    counts = f"{words.plural(found.events, 'event')} and {words.plural(found.objects, 'object')}"
    return _banner(
        "verification", "soft", f"The record is {found.verdict}", f"{counts}. Head {found.head}."
    ), True


def _open_conflicts(report: Report, recovery: RecoveryReport | None) -> Iterator[Sequence[Content]]:
    by_row = {conflict.target for conflict in recovery.conflicts} if recovery else set()
    results = [result for result in report.left if result.path not in by_row]
    if recovery:
        for row in recovery.conflicts:
            yield (
                tag("span.badge.bad", "conflict"),
                f"{row.target} {row.table} {row.key}",
                row.reason,
            )
        for part in recovery.unknown:
            yield tag("span.badge.warn", "unknown"), part.target, part.detail or "its worker died"
        yield from (
            (tag("span.badge.warn", "pending"), name, "not yet repaired")
            for name in recovery.pending
            if name != "."
        )
        beyond = [*recovery.irreversible, *recovery.out_of_reach]
        named = {result.path for result in beyond} | set(recovery.pending)
        results = [result for result in results if result.path not in named] + beyond
    for result in results:
        yield tag("span.badge.bad", result.result), tag("code", result.path), result.reason


def _timeline(
    workspace: Workspace, report: Report, recovery: RecoveryReport | None
) -> list[Sequence[Content]]:
    moments: list[tuple[str, str, Content]] = []
    for step in report.commands:
        outcome = step.outcome if step.exit_status is None else f"exit {step.exit_status}"
        detail = tag("span.soft", f" {words.plural(step.changes, 'change')}, {outcome}")
        moments.append(
            (
                step.started_at,
                "agent",
                (f"Step {step.step}: ", tag("code", words.shorten(step.label, 300)), detail),
            )
        )
    for item in workspace.audit.summaries(report.session.id):
        if item.type == "turn" or item.event in ("session_state_changed", "patch_approved"):
            moments.append((item.at, "person", words.shorten(item.summary, 500)))
        elif item.type == "recovery":
            moments.append(
                (item.at, "agent" if item.event == "effect_recorded" else "recovery", item.summary)
            )
    for at, paths in report.others.items():
        moments.append(
            (at, "person", f"Changed outside any step: {words.shorten(', '.join(paths[:20]), 300)}")
        )
    for undo in report.undos:
        what = f"{undo.kind.capitalize()} by {undo.owner}: {words.plural(undo.changes, 'path')}"
        moments.append((undo.started_at, "recovery", what))
    moments.sort(key=lambda moment: moment[0])
    return [(when(at), tag(f"span.badge.{who}", who), what) for at, who, what in moments]
