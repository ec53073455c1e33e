"""The workbench. Whatever takes the workspace's lock runs in a thread, so that keys never wait."""

from asyncio import to_thread
from collections.abc import Callable
from functools import partial
from typing import ClassVar, TypeVar

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Footer, Static

from ambervault import AmberError, Workspace
from ambervault.tui import lines, previews
from ambervault.tui.contents import Contents
from ambervault.tui.lines import Line
from ambervault.tui.pane import Pane
from ambervault.tui.previews import Preview, PreviewScreen
from ambervault.tui.scopes import Entry, Scope, outline

Result = TypeVar("Result")

FIRST_LINES, MORE_LINES = 2_000, 100_000
_FOLLOW_SECONDS = 1.0
_STALE = "The workspace changed, so nothing was done. This is the new preview."


class Review(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "app.focus_next", "Pane"),
        Binding("enter", "enter", "Open"),
        Binding("u", "undo", "Undo"),
        Binding("r", "redo", "Redo"),
        Binding("a", "approve", "Approve"),
        Binding("n", "hunk(1)", "Hunk", key_display="n/p"),
        Binding("p", "hunk(-1)", show=False),
        Binding("z", "zoom", "Zoom"),
        Binding("q", "app.quit", "Quit"),
    ]

    def __init__(self, workspace: Workspace, session: str | None) -> None:
        super().__init__()
        self._workspace = workspace
        self._start = Scope("session", session) if session else None
        self._expanded = {session or ""}
        self._entries: list[Entry] = []
        self._contents: Contents | None = None
        self._lines: list[Line] = []
        self._shown = FIRST_LINES
        self._seen = ""
        self._is_following = False
        self.scopes = Pane("Sessions", id="scopes")
        self.files = Pane("Files", id="files")
        self.diff = Pane("Changes", id="diff", has_cursor=False)
        self.note = Static(id="note")

    def compose(self) -> ComposeResult:
        yield Static(lines.plain(f" Ambervault  {self._workspace.root}", "bold"), classes="bar")
        yield Horizontal(self.scopes, self.files, id="lists")
        yield self.diff
        yield self.note
        yield Footer()

    def on_mount(self) -> None:
        self._reload()
        self.set_interval(_FOLLOW_SECONDS, self._follow)
        self.watch(self.files, "scroll_y", self._scrolled, init=False)

    def _scrolled(self) -> None:
        self._count_lines()

    @property
    def entry(self) -> Entry | None:
        return self._entries[self.scopes.cursor] if self._entries else None

    @property
    def path(self) -> str:
        paths = self._contents.paths if self._contents else []
        return paths[self.files.cursor].path if paths else ""

    def say(self, text: Text) -> None:
        self.note.update(Text.assemble(" ", text))

    async def _try(self, call: Callable[[], Result]) -> Result | None:
        try:
            return await to_thread(call)
        except AmberError as error:
            self.say(lines.plain(f"{error.message} {error.hint}", "bold red"))
            return None

    # Loading

    @work(group="outline", exclusive=True)
    async def _reload(self) -> None:
        def read() -> tuple[str, list[Entry]]:
            return self._workspace.audit.cursor(), outline(self._workspace, self._expanded)

        if found := await self._try(read):
            current = self.entry.scope if self.entry else self._start
            self._seen, self._entries = found
            entries = self._entries
            index = next((n for n, entry in enumerate(entries) if entry.scope == current), 0)
            self.scopes.show(len(entries), lambda n: entries[n].text, index)
            if damage := self._workspace.damage:
                self.say(lines.plain(f"The record is damaged. {damage.message}", "bold red"))
            self._load_scope()

    async def _follow(self) -> None:
        if self.is_current and not self._is_following:
            self._is_following = True
            self.run_worker(self._look_for_news(), group="follow")

    async def _look_for_news(self) -> None:
        cursor = await self._try(self._workspace.audit.catch_up)
        self._is_following = False
        if cursor not in (None, self._seen):
            self._reload()

    @work(group="scope", exclusive=True)
    async def _load_scope(self) -> None:
        entry, workspace = self.entry, self._workspace
        if entry and (contents := await self._try(lambda: Contents(workspace, entry.scope))):
            same = self._contents is not None and self._contents.scope == entry.scope
            paths = [summary.path for summary in contents.paths] if same else []
            index = paths.index(self.path) if self.path in paths else 0
            self._contents = contents
            self.files.border_title = f"Files: {len(contents.paths):,}"
            self.files.show(len(contents.paths), contents.entry, index)
            self._load_path(keep=same)
            self._count_lines()

    @work(group="counts", exclusive=True)
    async def _count_lines(self) -> None:
        top, contents = self.files.scroll_offset.y, self._contents
        if contents:
            await self._try(partial(contents.count, top, top + self.app.size.height))
            self.files.refresh()

    @work(group="path", exclusive=True)
    async def _load_path(self, *, keep: bool = False) -> None:
        contents, path = self._contents, self.path
        if contents and (found := await self._try(lambda: contents.lines_of(path))) is not None:
            self._lines, self._shown = found, self._shown if keep else FIRST_LINES
            self.diff.border_title = lines.plain(path or "Changes")
            self._show_lines(None if keep else 0)

    def _show_lines(self, cursor: int | None) -> None:
        found, count = self._lines, min(self._shown, len(self._lines))
        more = f"… {len(found) - count:,} more lines. Enter shows them. An undo takes them all."

        def line(index: int) -> Text:
            return (
                lines.render(found[index]) if index < count else lines.plain(more, "bold reverse")
            )

        self.diff.show(count + (count < len(found)), line, cursor)

    def on_pane_moved(self, moved: Pane.Moved) -> None:
        if moved.pane is self.scopes:
            self._load_scope()
        else:
            self._load_path()

    # Looking

    def action_enter(self) -> None:
        if self.focused is self.diff:
            self._shown += MORE_LINES
            self._show_lines(None)
        elif self.focused is self.scopes and self.entry and self.entry.scope.kind == "session":
            self._expanded ^= {self.entry.scope.session}
            self._reload()
        else:
            self.focus_next()

    def action_hunk(self, by: int) -> None:
        here, end = self.diff.position, min(self._shown, len(self._lines))
        others = range(here + 1, end) if by > 0 else range(here - 1, -1, -1)
        self.diff.go(next((index for index in others if lines.is_hunk(self._lines[index])), here))

    def action_zoom(self) -> None:
        self.toggle_class("zoomed")
        (self.diff if self.has_class("zoomed") else self.files).focus()

    # Acting

    def action_undo(self) -> None:
        if self.entry is None or self.entry.scope.is_waiting:
            self.say(lines.plain("That has changed nothing yet. `a` approves it."))
            return
        scope, session = self.entry.scope, self.entry.session
        path = self.path if self.focused is not self.scopes else ""
        part = f"{scope.kind} {scope.name} of " if scope.name else ""
        what = (f"{path} in " if path else "") + f"{part}session {session.title}"
        self._take_back(scope, "redo" if session.kind == "undo" else "undo", what, path)

    @work(group="act", exclusive=True)
    async def action_redo(self) -> None:
        chosen = self.entry.session if self.entry else None
        name = chosen.id if chosen and chosen.kind == "undo" else None
        if undo := await self._try(lambda: self._workspace.find_undo(name)):
            self._take_back(Scope("session", undo.id), "redo", f"what `{undo.label}` took back", "")

    def _take_back(self, scope: Scope, verb: str, what: str, path: str) -> None:
        workspace = self._workspace

        def preview(ambiguous: bool) -> Preview:
            plan = workspace.plan_undo(
                scope.session,
                step=scope.step,
                turn=scope.turn,
                paths=[workspace.absolute(path)] if path else [],
                include_ambiguous=ambiguous,
            )
            return previews.of_undo(workspace, plan, verb, what)

        paths = self._contents.paths if self._contents and verb == "undo" else []
        self._ask(preview, any(summary.attribution == "ambiguous" for summary in paths))

    def action_approve(self) -> None:
        """Take what is chosen, or else the first thing that waits."""
        entries = [*filter(None, [self.entry]), *self._entries]
        scope = next((entry.scope for entry in entries if entry.scope.is_waiting), None)
        if scope is None:
            self.say(lines.plain("Nothing waits for approval in the open sessions."))
        elif scope.kind == "patch":
            self._ask(lambda _: previews.of_patch(self._workspace, scope.session, str(scope.name)))
        else:
            self._ask(lambda _: previews.of_plan(self._workspace, str(scope.name)))

    @work(group="ask")
    async def _ask(self, make: Callable[[bool], Preview], has_ambiguous: bool = False) -> None:
        ambiguous, warning = False, ""
        while preview := await self._try(partial(make, ambiguous)):
            screen = PreviewScreen(preview, warning, has_ambiguous=has_ambiguous and not ambiguous)
            answer = await self.app.push_screen_wait(screen)
            if answer == PreviewScreen.AMBIGUOUS:
                ambiguous, warning = True, ""
                continue
            if answer is None or preview.confirm is None:
                return
            self.say(lines.plain("Working…"))
            try:
                self.say(await to_thread(preview.confirm, answer))
            except AmberError as error:
                self.say(lines.plain(f"{error.message} {error.hint}", "bold red"))
                if error.code == "stale_plan":
                    warning = _STALE
                    continue
            self._reload()
            return


class Workbench(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    .bar { background: $primary; color: $text; height: 1; }
    #lists { height: 38%; }
    .zoomed #lists { display: none; }
    #note { height: auto; max-height: 3; }
    Pane {
        width: 1fr; height: 1fr; background: $background; overflow-x: hidden;
        border: round $panel-lighten-2; border-title-color: $text-muted; scrollbar-size-vertical: 1;
    }
    Pane:focus { border: heavy $accent; border-title-color: $text; border-title-style: bold; }
    """

    def __init__(self, workspace: Workspace, session: str | None) -> None:
        super().__init__()
        self.review = Review(workspace, session)

    def get_default_screen(self) -> Review:
        return self.review
