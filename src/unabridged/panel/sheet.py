"""The widgets that show lines. Stored text reaches the screen through no other."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Static

from unabridged.present.cells import fitted, rich_text
from unabridged.present.document import Line

_FAR = 10**9


class Caption(Static):
    """A few lines that do not scroll."""

    def show(self, *lines: Line) -> None:
        self.update(Text("\n").join(map(rich_text, lines)))


class Sheet(ScrollView, can_focus=True):
    """Rows with a cursor, drawn only when they are in sight."""

    DEFAULT_CSS = """
    Sheet { height: 1fr; overflow: hidden auto; scrollbar-size-vertical: 1; }
    Sheet > .sheet--cursor { background: $primary 35%; }
    """
    COMPONENT_CLASSES: ClassVar[set[str]] = {"sheet--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "leaf(-1)"),
        Binding("pagedown", "leaf(1)"),
        Binding("home,g", f"move(-{_FAR})"),
        Binding("end,G", f"move({_FAR})"),
    ]

    class Moved(Message):
        pass

    def __init__(self, *, has_cursor: bool = True) -> None:
        super().__init__()
        self.cursor, self.count, self._has_cursor = 0, 0, has_cursor
        self.row: Callable[[int], Line] = lambda at: Line()

    @property
    def room(self) -> int:
        """The width of a row, which leaves the scrollbar its place."""
        return max(self.size.width - 1, 1)

    @property
    def target(self) -> str:
        return self.row(self.cursor).target if self.count else ""

    def show(self, rows: Sequence[Line]) -> None:
        self.show_lazily(len(rows), rows.__getitem__)

    def show_lazily(self, count: int, row: Callable[[int], Line]) -> None:
        self.count, self.row = count, row
        self.cursor = max(min(self.cursor, count - 1), 0)
        self.virtual_size = Size(1, count)
        self.refresh()

    def go_to(self, at: int) -> None:
        self.cursor = max(min(at, self.count - 1), 0)
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, force=True)
        self.refresh()
        self.post_message(self.Moved())

    def action_move(self, rows: int) -> None:
        if self._has_cursor:
            self.go_to(self.cursor + rows)
        else:
            self.scroll_relative(y=rows, animate=False)

    def action_leaf(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 1))

    def on_click(self, event: events.Click) -> None:
        if self._has_cursor and (offset := event.get_content_offset(self)):
            self.go_to(self.scroll_offset.y + offset.y)

    def render_line(self, y: int) -> Strip:
        at, style = self.scroll_offset.y + y, self.rich_style
        if self._has_cursor and at == self.cursor and self.count:
            style = self.get_component_rich_style("sheet--cursor")
        row = fitted(self.row(at) if at < self.count else Line(), self.room)
        strip = Strip(rich_text(row).render(self.app.console))
        return strip.adjust_cell_length(self.size.width).apply_style(style)
