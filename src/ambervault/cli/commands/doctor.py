from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from ambervault.agents import install
from ambervault.agents.adapter import Adapter
from ambervault.agents.clients import ADAPTERS
from ambervault.agents.codex_trust import untrusted_hooks
from ambervault.cli.commands.hooks import CODEX_TRUST
from ambervault.cli.context import Context
from ambervault.cli.output import Cell
from ambervault.core.errors import AmberError
from ambervault.core.states import Record
from ambervault.core.words import plural, size
from ambervault.environment import default_settings
from ambervault.gate import support
from ambervault.recorder.client import RecorderClient
from ambervault.system import marks
from ambervault.workspace.locate import NotRecordedError, new_root
from ambervault.workspace.settings import real_path

_SHOWN = 10


class Finding(Record, frozen=True):
    check: str
    ok: bool
    detail: str


def configure(parser: ArgumentParser) -> None:
    pass


def run(context: Context, arguments: Namespace) -> int:
    findings: list[Finding] = []
    try:
        findings += _workspace(context)
    except AmberError as error:
        findings.append(Finding("workspace", False, f"{error.message} {error.hint}"))
    findings += (_hooks(a, context.folder) for a in ADAPTERS.values() if install.is_present(a))
    available = support.available()
    findings.append(Finding("gate", not available.no_gate, f"It is {available.gate_in_words}."))
    findings.append(Finding("sandbox", bool(available.sandbox), f"{available.sandbox_in_words}."))
    marked = marks.are_available()
    how = "its processes are marked" if marked else "only AMBER_SESSION marks its processes"
    findings.append(Finding("authority", marked, f"An agent cannot approve or undo: {how}."))
    if context.output.as_json:
        context.json(ok=all(finding.ok for finding in findings), findings=findings)
        return 0
    rows: list[list[Cell]] = [
        [("ok", "green") if f.ok else ("warning", "yellow"), f.check, f.detail] for f in findings
    ]
    context.output.table(rows)
    context.output.line(("Hooks alone do not start the gate: `amber run` does.", "dim"))
    return 0


def _workspace(context: Context) -> Iterator[Finding]:
    try:
        workspace = context.workspace()
    except NotRecordedError as error:
        new_root(real_path(context.folder), default_settings())  # which says if it never can be
        yield Finding("workspace", False, f"{error.message} {error.hint}")
        return
    status = workspace.status()
    damage = workspace.damage
    yield Finding(
        "workspace",
        not damage,
        f"{damage} {damage.hint}" if damage else f"{status.root} is under record.",
    )
    floor = status.limits.free_bytes
    room = f"{size(status.free_bytes)} free for the vault. Under {size(floor)}, steps are refused."
    yield Finding("disk", status.free_bytes >= 2 * floor, room)
    for skipped in status.skipped[:_SHOWN]:
        yield Finding("skipped", False, f"{skipped.path} is not captured: {skipped.explanation}.")
    if len(status.skipped) > _SHOWN:
        yield Finding("skipped", False, f"{len(status.skipped) - _SHOWN} more: see `amber status`.")
    recorder = RecorderClient(workspace).status()
    limit = _watch_limit()
    problem = recorder.watch_problem if recorder else None
    if status.folders > limit:
        problem = f"{status.folders:,} folders, but fs.inotify.max_user_watches is {limit:,}"
    narrowed = f"inotify narrows each scan of the {plural(status.folders, 'folder')}."
    yield Finding(
        "watch",
        not problem,
        f"Each tool call scans the whole tree: {problem}." if problem else narrowed,
    )


def _watch_limit() -> int:
    try:
        with open("/proc/sys/fs/inotify/max_user_watches", "rb") as file:
            return int(file.read())
    except FileNotFoundError:
        return 0


def _hooks(adapter: Adapter, folder: str) -> Finding:
    name = adapter.name
    try:
        installed = install.is_installed(adapter)
    except AmberError as error:
        return Finding(name, False, error.message)
    if not installed:
        return Finding(
            name, False, f"Its hooks are missing or out of date. Run `amber hooks install {name}`."
        )
    settings = (
        install.parse_settings("", install.read_text(adapter.config())) if adapter.hooks else {}
    )
    if settings.get("disableAllHooks"):
        return Finding(name, False, f"disableAllHooks is set in {adapter.config()}.")
    if name == "codex" and (untrusted := untrusted_hooks(folder)) != 0:
        known = "Its hooks are untrusted." if untrusted else "Codex could not be asked about them."
        return Finding(name, False, f"{known} {CODEX_TRUST}")
    closed = " If a hook crashes, it lets the call run." if name == "gemini" else ""
    return Finding(name, True, f"Each tool call is a step.{closed}")
