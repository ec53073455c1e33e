"""What a person confirms: an undo, a redo, a patch or a recovery plan."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer, Input, Static

from ambervault import RecoveryPlan, UndoPlan, UndoResult, Workspace
from ambervault.tui import lines
from ambervault.tui.lines import Line
from ambervault.tui.pane import Pane

_THREE_WAYS = 50
_PLANNED = {"restored": "to restore", "merged": "to merge", "removed": "to remove"}


class Preview(NamedTuple):
    title: str
    summary: Text
    lines: list[Line]
    confirm: Callable[[str], Text] | None
    """Is given the principal, if one is asked for. It returns what came of it."""
    principal: str | None = None


def _tally(plan: UndoPlan | UndoResult) -> str:
    names = _PLANNED if isinstance(plan, UndoPlan) else {}
    counts = Counter(result.result for result in plan.paths)
    return ", ".join(f"{n:,} {names.get(kind, kind)}" for kind, n in counts.items()).replace(
        " conflict", " in conflict"
    )


def of_undo(workspace: Workspace, plan: UndoPlan, verb: str, what: str) -> Preview:
    request, found = plan.request, list[Line]()
    conflicts = [result.path for result in plan.paths if result.result == "conflict"][:_THREE_WAYS]
    views = workspace.three_ways(plan.session, conflicts, step=request.step, turn=request.turn)
    for result in sorted(plan.paths, key=lambda result: result.done):
        found += lines.of_result(result)
        if result.path in views and not any(row.target == result.path for row in plan.rows):
            found += lines.of_three_way(views[result.path])
        found += (lines.of_row_conflict(row) for row in plan.rows if row.target == result.path)
    found += (lines.plain(f"HEAD stays. To go back: {move.command}", "cyan") for move in plan.git)
    if plan.inferred:
        found.append(lines.plain(f"{plan.inferred:,} inferred: changed while a step ran.", "dim"))
    if plan.ungated:
        found.append(lines.plain(f"{plan.ungated:,} changed by others: those changes stay.", "dim"))

    def confirm(_: str) -> Text:
        result = workspace.apply(plan)
        if result.status == "partial":
            return lines.plain(f"PARTIAL {verb}: {_tally(result)}.", "bold yellow")
        return lines.plain(f"{verb.capitalize()} complete: {_tally(result)}.", "bold green")

    summary = {
        "nothing": (f"There is nothing to {verb}.", ""),
        "partial": (f"It will be PARTIAL: {_tally(plan)}.", "bold yellow"),
        "complete": (f"It will be complete: {_tally(plan)}.", "bold"),
    }[plan.status]
    can_act = plan.changes or plan.repairs
    return Preview(
        f"{verb.capitalize()} {what}", lines.plain(*summary), found, confirm if can_act else None
    )


def of_patch(workspace: Workspace, session: str, patch: str) -> Preview:
    held = workspace.patches.get(session, patch)
    decision = workspace.governance.explain(held.decision)
    found: list[Line] = []
    for diff in workspace.patches.diff(session, patch):
        found += [lines.plain(f"■ {diff.path}: {diff.status}", "bold"), *lines.of_diffs([diff])]

    def confirm(_: str) -> Text:
        workspace.patches.approve(session, patch)
        return lines.plain(f"Patch {patch} is approved. Its session can apply it.", "bold green")

    summary = lines.plain(f"It was held: {decision.reason} ({decision.rule}).")
    return Preview(f"Approve patch {patch}", summary, found, confirm)


def plan_lines(plan: RecoveryPlan) -> Iterator[Line]:
    yield lines.plain(f"■ Proposed by {plan.by}: {plan.reason}", "bold")
    for part in plan.parts:
        if part.kind == "rows":
            yield Text.assemble(
                ("repair    ", "green"), lines.plain(f"{part.target}: {part.repairs:,} rows")
            )
    yield from (line for result in plan.paths for line in lines.of_result(result))
    yield from map(lines.of_row_conflict, plan.conflicts)


def of_plan(workspace: Workspace, name: str) -> Preview:
    approver = workspace.approver()
    plan = approver.plan(name)

    def confirm(principal: str) -> Text:
        grant = approver.approve(name, principal)
        return lines.plain(
            f"Granted. {principal} can run: amber recovery run {grant.grant}", "bold green"
        )

    summary = lines.plain(f"{plan.points:,} risk points. Tab edits who may run it.")
    return Preview(
        f"Approve plan {name}", summary, list(plan_lines(plan)), confirm, workspace.settings.owner
    )


class PreviewScreen(Screen[str | None]):
    """It ends with the principal if it is confirmed, with AMBIGUOUS, or with None."""

    AMBIGUOUS = "\0"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "confirm", "Go ahead"),
        Binding("n,escape,q", "dismiss", "Cancel"),
        Binding("i", "ambiguous", "Include ambiguous"),
    ]

    def __init__(self, preview: Preview, warning: str, *, has_ambiguous: bool) -> None:
        super().__init__()
        self._preview, self._warning, self._has_ambiguous = preview, warning, has_ambiguous

    def compose(self) -> ComposeResult:
        yield Static(lines.plain(f" {self._preview.title}", "bold"), classes="bar")
        if self._warning:
            yield Static(lines.plain(f" {self._warning}", "bold reverse red"))
        yield Static(Text.assemble(" ", self._preview.summary))
        yield Pane("Preview", id="preview", has_cursor=False)
        if self._preview.principal is not None:
            yield Input(self._preview.principal, compact=True)
        yield Footer()

    def on_mount(self) -> None:
        found = self._preview.lines
        self.query_one(Pane).show(len(found), lambda index: lines.render(found[index]))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        allowed = {"confirm": self._preview.confirm is not None, "ambiguous": self._has_ambiguous}
        return allowed.get(action, True)

    def action_confirm(self) -> None:
        self.dismiss("".join(field.value for field in self.query(Input)))

    def on_input_submitted(self) -> None:
        self.action_confirm()

    def action_ambiguous(self) -> None:
        self.dismiss(self.AMBIGUOUS)
