"""What the keys do on each page."""

from functools import cache
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Static

from unabridged.actions import ACTIONS
from unabridged.actions.pages import edits, overview, page_named, settings
from unabridged.actions.pages import input as sent
from unabridged.actions.pages.lines import BAD, QUIET, Row, fitted, line
from unabridged.actions.settings import run_config
from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Json
from unabridged.panel.dialogs import Choice, Question, TextDialog
from unabridged.panel.sheet import Sheet
from unabridged.present.calls import shown
from unabridged.store.outline import ZOOMS

if TYPE_CHECKING:
    from unabridged.panel.app import Panel

EARLIER, LATER = "left,left_square_bracket", "right,right_square_bracket"
# A session can be deleted between two reads of one page.
READ_FAILURES = (PlainError, LookupError)


class Page(Vertical):
    app: "Panel"
    hint = ""

    def __init__(self) -> None:
        super().__init__(id=type(self).__name__.lower())
        self.heading, self.sheet = Static(markup=False), Sheet(has_cursor=self.id != "overview")
        self.data: Json = {}

    def compose(self) -> ComposeResult:
        yield from (self.heading, self.sheet)

    @property
    def room(self) -> int:
        return max(self.app.size.width - 3, 1)

    def reload(self) -> None:
        try:
            self.app.check_session()
            self.load()
        except READ_FAILURES as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self.data = {}
        self.heading.update(line((str(error), BAD)))
        self.sheet.show([])

    def load(self) -> None:
        raise NotImplementedError

    def show_heading(self, lines: list[Text] | None = None) -> int:
        lines = lines or page_named(str(self.id)).heading(self.data, self.room)
        self.heading.update(Text("\n").join(fitted(text, self.room) for text in lines))
        return len(lines)

    def keep_place(self, target: str) -> None:
        """A row that was closed from within gets the cursor."""
        rows = (at for at in range(self.sheet.count) if self.sheet.row(at).target == target)
        if self.sheet.target != target:
            self.sheet.go_to(next(rows, self.sheet.cursor))


class Overview(Page):
    hint = "←→ marks  z zoom  enter open"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(EARLIER, "step(-1)"),
        Binding(LATER, "step(1)"),
        Binding("home,g", "choose(1)", priority=True),
        Binding("end,G", "choose(0)", priority=True),
        Binding("z", "zoom"),
        Binding("enter", "open"),
    ]
    zoom, at = ZOOMS[0], 0

    def load(self) -> None:
        self.data = overview.read(self.app.caller, self.zoom, self.room, self.at)
        height = self.app.page_height - self.show_heading()
        self.sheet.show(overview.rows(self.data, self.room, height))

    def action_step(self, way: int) -> None:
        """To the next mark in sight, else to the edge, and from the right edge to now."""
        columns, here = (
            self.data.get("columns", [])[::way],
            self.data and overview.chosen(self.data),
        )
        onward = columns[columns.index(here) + 1 :] if here else columns * (way < 0)
        if marked := [column for column in onward if overview.marks(column).strip()]:
            self.action_choose(marked[0]["first"])
        elif onward and (way < 0 or onward[-1]["last"] < onward[-1]["total"]):
            self.action_choose(onward[-1]["first"])
        elif way > 0:
            self.action_choose(0)

    def action_choose(self, request: int) -> None:
        self.at = request
        self.reload()

    def action_zoom(self) -> None:
        self.zoom = ZOOMS[(ZOOMS.index(self.zoom) + 1) % len(ZOOMS)]
        self.reload()

    def action_open(self) -> None:
        if not (column := self.data and overview.chosen(self.data)):
            self.app.action_show("input")
        elif column["made"]:
            self.app.query_one(Edits).number = column["made"]["number"]
            self.app.action_show("edits")
        else:
            self.app.push_screen(TextDialog(self.app.caller, f"m{column['message']}"))


class Input(Page):
    hint = "↑↓ scroll  enter original"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open")]

    def load(self) -> None:
        caller, follows = self.app.caller, 0 < self.sheet.cursor == self.sheet.count - 1
        self.data = sent.read(caller, 0)

        @cache
        def batch(start: int) -> list[Row]:
            try:
                return sent.rows(sent.read(caller, start) if start else self.data, self.room)
            except READ_FAILURES:
                return []

        def row(at: int) -> Row:
            # The session may have moved on or gone since it was counted; a reload follows.
            found = batch(at - at % sent.AT_ONCE)[at % sent.AT_ONCE :]
            return found[0] if found else Row(Text())

        self.show_heading()
        self.sheet.show_lazily(self.data["count"], row)
        if follows:
            self.call_after_refresh(self.sheet.go_to, self.sheet.count)

    def action_open(self) -> None:
        if self.sheet.target:
            self.app.push_screen(TextDialog(self.app.caller, self.sheet.target))


class Edits(Page):
    hint = "←→ revision  enter diff  a all  u undo"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(EARLIER, "step(-1)"),
        Binding(LATER, "step(1)"),
        Binding("enter,space", "toggle_one"),
        Binding("a", "toggle_all"),
        Binding("u", "restore('undo')"),
        Binding("U", "restore('reset')"),
    ]
    number = 0
    """Zero follows the newest."""
    opened: frozenset[str] = frozenset()

    def load(self) -> None:
        address = f"r{self.number}" if self.number else None
        self.data = edits.read(self.app.caller, address, self.opened)
        self.show_heading()
        self.sheet.show(edits.rows(self.data, self.room, unified=False))

    def action_step(self, way: int) -> None:
        if numbers := self.data.get("numbers"):
            at = max(numbers.index(self.data["number"]) + way, 0)
            self.number = numbers[at] if at < len(numbers) - 1 else 0
            self.sheet.go_to(0)
            self.reload()

    def action_toggle_one(self) -> None:
        self.opened ^= {target := self.sheet.target}
        self.reload()
        self.keep_place(target)

    def action_toggle_all(self) -> None:
        every = frozenset(change["id"] for change in self.data.get("changes", ()))
        self.opened = frozenset() if every <= self.opened else every
        self.reload()

    @work
    async def action_restore(self, name: str) -> None:
        action, answers = ACTIONS[name], [line("Cancel"), line(name.capitalize())]
        if await self.app.push_screen_wait(Choice(action.meaning, answers)):
            await self.app.perform(lambda: shown(action, action.run(self.app.caller)))


class Settings(Page):
    hint = "enter change  e type  d default"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,space", "change"),
        Binding("d", "change('default')"),
        Binding("e", "change('')"),
    ]

    def load(self) -> None:
        self.data = settings.read(self.app.caller)
        self.show_heading()
        self.sheet.show(settings.rows(self.data, self.room))

    def on_sheet_moved(self) -> None:
        if self.data:
            self.app.say(_meaning(self.data["settings"][self.sheet.cursor]), QUIET)

    @work
    async def action_change(self, value: str | None = None) -> None:
        if not self.data:
            return
        row = self.data["settings"][self.sheet.cursor]
        if value is None and row["value"] in (choices := row["choices"]):
            value = choices[(choices.index(row["value"]) + 1) % len(choices)]
        value = value or await self.app.push_screen_wait(Question(_meaning(row), row["value"]))

        def change() -> str:
            now = run_config(self.app.caller, row["name"], value).settings[0]
            return f"{now.name} is {now.value} from this session's next request."

        if value:
            await self.app.perform(change)


def _meaning(row: Json) -> str:
    return f"{row['name']}: {row['meaning']} It takes {row['takes']}."
