"""A list that draws only the lines in view, so that its length does not matter."""

from collections.abc import Callable
from typing import ClassVar

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip


class Pane(ScrollView, can_focus=True):
    """Lines are Text that has been built, and never parsed, so no content is taken for markup."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown,space", "page(1)", show=False),
        Binding("pageup,b", "page(-1)", show=False),
        Binding("home,g", "jump(0)", show=False),
        Binding("end,G", "jump(-1)", show=False),
        Binding("right,l", "sideways(16)", show=False),
        Binding("left,h", "sideways(-16)", show=False),
    ]

    class Moved(Message):
        def __init__(self, pane: "Pane") -> None:
            super().__init__()
            self.pane = pane

    def __init__(self, title: str, *, id: str, has_cursor: bool = True) -> None:
        super().__init__(id=id)
        self.border_title = title
        self.count = self.cursor = 0
        self._has_cursor = has_cursor
        self._line: Callable[[int], Text] = lambda _: Text()
        self._shift = 0

    def show(self, count: int, line: Callable[[int], Text], cursor: int | None = 0) -> None:
        """With a cursor of None, the view stays where it is."""
        self.count, self._line = count, line
        self.virtual_size = Size(1, count)
        if cursor is not None:
            self._shift = 0
            self._go(cursor)
        self.cursor = max(0, min(self.cursor, count - 1))
        self.refresh()

    def _go(self, index: int) -> None:
        self.cursor = max(0, min(index, self.count - 1))
        if self._has_cursor:
            self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True)
            self.refresh()
        else:
            self.scroll_to(y=self.cursor, animate=False, immediate=True)

    def go(self, index: int) -> None:
        earlier = self.cursor
        self._go(index)
        if self._has_cursor and self.cursor != earlier:
            self.post_message(self.Moved(self))

    @property
    def position(self) -> int:
        return self.cursor if self._has_cursor else self.scroll_offset.y

    def action_move(self, by: int) -> None:
        self.go(self.position + by)

    def action_page(self, by: int) -> None:
        self.action_move(by * max(1, self.size.height - 1))

    def action_jump(self, index: int) -> None:
        self.go(index % max(1, self.count))

    def action_sideways(self, by: int) -> None:
        self._shift = max(0, self._shift + by)
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        if self._has_cursor and (offset := event.get_content_offset(self)):
            self.go(self.scroll_offset.y + offset.y)

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index, width, style = self.scroll_offset.y + y, self.size.width, self.rich_style
        if index >= self.count:
            return Strip.blank(width, style)
        text = self._line(index)
        is_current = self._has_cursor and index == self.cursor
        if is_current and self.has_focus:
            text, style = Text(text.plain), style + Style(reverse=True, bold=True)
        strip = Strip(text.render(self.app.console)).crop(self._shift, self._shift + width)
        if cell_len(text.plain.rstrip()) > (end := self._shift + width - self._has_cursor):
            strip = Strip.join([strip.crop(0, end - self._shift - 1), Strip([Segment("…")])])
        margin = Strip([Segment(">" if is_current else " ")] * self._has_cursor)
        return Strip.join([margin, strip]).adjust_cell_length(width).apply_style(style)
