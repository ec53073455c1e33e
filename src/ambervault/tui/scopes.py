"""The outline: sessions, and within them turns, steps, and what waits for approval."""

from collections.abc import Container, Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from rich.text import Text

from ambervault import SessionInfo, StepInfo, Workspace, words

SESSIONS = 200


class Scope(NamedTuple):
    kind: Literal["session", "turn", "step", "patch", "plan"]
    session: str
    name: int | str = ""

    @property
    def step(self) -> int | None:
        return int(self.name) if self.kind == "step" else None

    @property
    def turn(self) -> int | None:
        return int(self.name) if self.kind == "turn" else None

    @property
    def is_waiting(self) -> bool:
        return self.kind in ("patch", "plan")


class Entry(NamedTuple):
    scope: Scope
    text: Text
    session: SessionInfo


def outline(workspace: Workspace, expanded: Container[str]) -> list[Entry]:
    running = {step.session for step in workspace.status().running}
    sessions, entries = workspace.sessions(SESSIONS), []
    titles: dict[str | None, str] = {session.id: session.title for session in sessions}
    for session in sessions:
        is_agent, of = session.kind == "agent", titles.get(session.target, session.target)
        is_open = session.id in expanded
        state = "running" if session.id in running else "frozen" * (session.state == "frozen")
        text = Text.assemble(
            "▾ " if is_open else "▸ ",
            (words.printable(session.title), "bold") if is_agent else (session.kind, "cyan"),
            (f" {words.local_time(session.started_at)[5:16]} ", "dim"),
            (f"{state} " if state else "", "bold yellow"),
            words.printable(session.intent or session.label if is_agent else f"of {of}"),
        )
        entries.append(Entry(Scope("session", session.id), text, session))
        if is_open:
            entries += (Entry(*found, session) for found in _within(workspace, session))
    return entries


def _within(workspace: Workspace, session: SessionInfo) -> Iterator[tuple[Scope, Text]]:
    for patch in workspace.patches.of(session.id):
        if patch.status == "pending":
            what = words.printable(patch.intent or ", ".join(patch.paths))
            text = Text.assemble("  ", (f"? patch {patch.patch} waits ", "bold yellow"), what)
            yield Scope("patch", session.id, patch.patch), text
    for plan, reason in workspace.audit.waiting_plans(session.id).items():
        text = Text.assemble(
            "  ", (f"? plan {plan} waits ", "bold yellow"), words.printable(reason)
        )
        yield Scope("plan", session.id, plan), text
    prompts = workspace.prompts(session.id)
    for turn, steps in groupby(workspace.steps(session.id), lambda step: step.turn):
        if turn:
            text = Text.assemble((f"  Turn {turn} ", "cyan"), words.printable(prompts[turn][:200]))
            yield Scope("turn", session.id, turn), text
        yield from ((Scope("step", session.id, step.step), _step(step)) for step in steps)


def _step(step: StepInfo) -> Text:
    is_well = step.outcome in ("finished", "committed")
    return Text.assemble(
        (f"{'  ' * (2 if step.turn else 1)}{step.step} ", "cyan"),
        ("" if is_well else f"{step.outcome} ", "yellow"),
        (words.printable(step.label[:200]), "" if step.changes else "dim"),
    )
