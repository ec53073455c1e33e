"""Plans, grants, receipts and the recovery report in words."""

from ambervault.cli.output import Cell, Output
from ambervault.cli.reports import section
from ambervault.cli.undoing import print_paths, print_row_conflicts
from ambervault.core.results import PathResult
from ambervault.core.words import local_time, plural
from ambervault.recovery.report import Grant, PartReceipt, Receipt, RecoveryPlan, RecoveryReport

_NOUNS = {"files": "path", "rows": "row", "effect": "request"}


def _reasons(results: list[PathResult]) -> list[list[Cell]]:
    return [[result.path, (result.reason, "yellow")] for result in results]


def print_plan(output: Output, plan: RecoveryPlan) -> None:
    risk = plural(plan.points, "risk point")
    output.line((f"Plan {plan.plan}", "bold"), f" for session {plan.session}, by {plan.by}: {risk}")
    if plan.reason:
        output.line(plan.reason)
    rows: list[list[Cell]] = [
        [("repair", "green"), part.target, plural(part.repairs, "row")]
        for part in plan.parts
        if part.kind == "rows"
    ]
    output.table(rows, "  ")
    print_paths(output, plan.paths + plan.untracked, future=True)
    print_row_conflicts(output, plan.conflicts)
    if not any(part.repairs for part in plan.parts):
        output.line("There is nothing that it can repair.")


def grant_row(grant: Grant) -> list[Cell]:
    return [
        (grant.grant, "cyan"),
        f"plan {grant.plan} to {grant.principal}, by {grant.by}",
        f"operation {grant.operation}",
        f"live until {local_time(grant.expires_at)}" if grant.state == "live" else grant.state,
    ]


def _receipt_row(part: PartReceipt) -> list[Cell]:
    done = f"{plural(part.repaired, _NOUNS[part.kind])} repaired"
    checked = "" if part.holding is None else f"{part.holding:,} still as repaired"
    return [
        part.target,
        done if part.outcome == "done" else (part.outcome.replace("_", " "), "yellow"),
        (plural(part.conflicts, "conflict") if part.conflicts else "", "red"),
        (checked, "yellow" if part.holding != part.repaired else None),
        (part.detail, "dim"),
    ]


def _verdict(output: Output, status: str, detail: str) -> None:
    if status == "partial":
        output.line(("Partial recovery", "yellow"), detail)
    elif status == "complete":
        output.line(("Recovery complete", "green"), detail)
    else:
        output.line("Nothing has been repaired", detail)


def print_receipt(output: Output, receipt: Receipt) -> None:
    output.table([_receipt_row(part) for part in receipt.parts], "  ")
    print_row_conflicts(output, receipt.conflicts)
    stored = ", from its stored receipt" if receipt.replayed else ""
    _verdict(output, receipt.status, f": operation {receipt.operation}{stored}.")


def print_report(output: Output, report: RecoveryReport) -> None:
    spent = f"{report.spent:,} of {plural(report.budget, 'risk point')} spent"
    _verdict(output, report.status, f": session {report.session}, {spent}.")
    plans: list[list[Cell]] = [
        [(plan.plan, "cyan"), local_time(plan.at), f"by {plan.by}", plan.reason]
        for plan in report.plans
    ]
    section(output, "Plans", plans)
    section(output, "Grants", [grant_row(grant) for grant in report.grants])
    receipts: list[list[Cell]] = [
        [(part.grant or "undo", "cyan"), _origins(part), *_receipt_row(part)]
        for part in report.receipts
    ]
    section(output, "Receipts", receipts)
    section(output, "Not yet repaired", [["files" if t == "." else t] for t in report.pending])
    section(output, "Unknown", [_receipt_row(part) for part in report.unknown])
    section(output, "Irreversible", _reasons(report.irreversible))
    section(output, "Out of reach", _reasons(report.out_of_reach + report.untracked))
    output.line()
    output.line(("Open conflicts", "bold"), "" if report.conflicts else ": none")
    print_row_conflicts(output, report.conflicts)


def _origins(part: PartReceipt) -> str:
    return "for event " + ", ".join(map(str, part.origins[:5])) if part.origins else ""
