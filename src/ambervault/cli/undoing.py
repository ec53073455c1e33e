"""What `undo` and `redo` share: the preview, the question, and the result."""

from argparse import ArgumentParser, Namespace
from collections import Counter

from ambervault.cli.arguments import add_confirmation, add_paths
from ambervault.cli.context import PARTIAL, REFUSED, Context
from ambervault.cli.output import OUTSIDE, Cell, Output, Style
from ambervault.core import paths
from ambervault.core.recovery import RowConflict
from ambervault.core.results import PathResult, Result
from ambervault.core.words import plural, shorten
from ambervault.govern.undo import UndoPlan, UndoReport, UndoResult
from ambervault.store.history import SessionInfo
from ambervault.workspace.workspace import UndoOptions

_SHOWN = 40
_FUTURE: dict[Result, str] = {
    "restored": "restore",
    "merged": "merge",
    "removed": "remove",
    "skipped": "skip",
}
_STYLES: dict[Result, Style] = {"conflict": "red", "unrecoverable": "red", "skipped": "yellow"}


def add_options(parser: ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "--overwrite",
        action="append",
        default=[],
        metavar="P",
        help="settle conflicts here by archiving the later edits",
    )
    parser.add_argument("--atomic", action="store_true", help="do all of it or nothing")
    parser.add_argument(
        "--any-branch", action="store_true", help="on another branch, or mid-rebase"
    )
    add_confirmation(parser)


def common_options(context: Context, arguments: Namespace) -> UndoOptions:
    return UndoOptions(
        paths=context.paths(arguments.path),
        overwrite=context.paths(arguments.overwrite),
        atomic=arguments.atomic,
        any_branch=arguments.any_branch,
    )


def take_back(
    context: Context, arguments: Namespace, session: SessionInfo, options: UndoOptions
) -> int:
    workspace, output = context.workspace(), context.output
    verb = "redo" if session.kind == "undo" else "undo"
    if arguments.yes and not arguments.dry_run:
        return _finish(context, workspace.undo(session.id, **options), verb, listed=False)
    plan = workspace.plan_undo(session.id, **options)
    status = PARTIAL if plan.status == "partial" else 0
    if output.as_json:
        fields = {name: getattr(plan, name) for name in UndoReport.__struct_fields__}
        context.json(**fields, digest=plan.digest, applied=False)
    else:
        _preview(output, plan, session, verb)
    if arguments.dry_run or plan.status == "nothing":
        return status
    if (plan.changes or plan.repairs or not context.can_ask) and not context.go_ahead(
        f"{verb.capitalize()} this?"
    ):
        return REFUSED
    result = workspace.apply(plan)
    return _finish(context, result, verb, listed=result.paths == plan.paths)


def _preview(output: Output, plan: UndoPlan, session: SessionInfo, verb: str) -> None:
    what = f"{session.title} ({shorten(session.label)})"
    if plan.status == "nothing":
        output.line(f"Nothing to {verb} in {what}.")
    else:
        output.line((f"To {verb} {what}:", "bold"))
    _list(output, plan, future=True)
    if plan.inferred:
        output.line((_inferred(plan.inferred), "dim"))


def _inferred(count: int) -> str:
    return (
        f"Inferred: {plural(count, 'path')} changed while the command ran, and count as its work."
    )


def _finish(context: Context, result: UndoResult, verb: str, *, listed: bool) -> int:
    output = context.output
    if output.as_json:
        context.json(result, applied=True)
    else:
        if not listed:
            _list(output, result, future=False)
        counts = Counter(entry.result for entry in result.paths)
        summary = ", ".join(
            plural(n, kind) if kind == "conflict" else f"{n:,} {kind}" for kind, n in counts.items()
        )
        back = "redo" if verb == "undo" else "undo"
        again = f" `amber {back} {result.undo}` takes this back." if result.undo else ""
        if result.status == "nothing":
            output.line(f"Nothing to {verb}.")
        elif result.status == "partial":
            output.line((f"Partial {verb}", "yellow"), f": {summary}.{again}")
        else:
            output.line((f"{verb.capitalize()} complete", "green"), f": {summary}.{again}")
    return PARTIAL if result.status == "partial" else 0


def _folded(entries: list[PathResult]) -> list[PathResult]:
    """Let a folder that comes or goes stand for all that comes or goes with it."""
    results = {entry.path: entry.result for entry in entries if entry.path != paths.ROOT}
    tops: Counter[str] = Counter()
    for path, result in results.items():
        above = [folder for folder in paths.ancestors(path) if results.get(folder) == result]
        tops[above[-1] if above else path] += bool(above)
    return [
        PathResult(path, results[path], f"with {plural(count, 'path')} in it" if count else "")
        for path, count in tops.items()
    ]


def _table(output: Output, entries: list[PathResult], future: bool) -> None:
    """What went plainly is cut short; whatever needs a look never is."""
    plain = [entry for entry in entries if entry.done and not entry.reason]
    if len(plain) > _SHOWN:
        plain = _folded(plain)
    special = [entry for entry in entries if not entry.done or entry.reason]
    rows: list[list[Cell]] = [
        [
            (
                _FUTURE.get(e.result, e.result) if future else e.result,
                _STYLES.get(e.result, "green"),
            ),
            e.path,
            (e.reason, "dim"),
        ]
        for e in plain[:_SHOWN] + sorted(special, key=lambda entry: not entry.done)
    ]
    if len(plain) > _SHOWN:
        rows.insert(
            _SHOWN, ["", (f"and {len(plain) - _SHOWN:,} more (--json lists all)", "dim"), ""]
        )
    output.table(rows, "  ")


def print_paths(output: Output, entries: list[PathResult], *, future: bool) -> None:
    _table(output, [entry for entry in entries if not paths.is_outside(entry.path)], future)
    if outside := [entry for entry in entries if paths.is_outside(entry.path)]:
        output.line((OUTSIDE, "yellow"))
        _table(output, outside, future)


def print_row_conflicts(output: Output, conflicts: list[RowConflict]) -> None:
    rows: list[list[Cell]] = [
        [("conflict", "red"), f"{c.target} {c.table}", c.key, (c.reason, "dim")]
        for c in conflicts[:_SHOWN]
    ]
    output.table(rows, "  ")
    if len(conflicts) > _SHOWN:
        output.line((f"  and {len(conflicts) - _SHOWN:,} more (--json lists all)", "dim"))


def _list(output: Output, report: UndoReport, *, future: bool) -> None:
    print_paths(output, report.paths, future=future)
    print_row_conflicts(output, report.rows)
    if any(entry.result == "conflict" for entry in report.paths):
        output.line(
            "A path in conflict is left as it is. `--overwrite PATH` archives and replaces it."
        )
    for move in report.git:
        output.line(f"HEAD moved from {move.before} to {move.after}, and stays there.")
        output.line("  To go back: ", (move.command, "cyan"))
    if report.ungated:
        output.line(f"Left alone: {plural(report.ungated, 'path')} changed meanwhile, by others.")
    if report.unwatched:
        more = len(report.unwatched) - 3
        names = ", ".join(report.unwatched[:3]) + (f" and {more} more" if more > 0 else "")
        output.line((f"Not all changes inside {names} are recorded.", "dim"))
