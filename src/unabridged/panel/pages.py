"""What the keys do on each page."""

from functools import cache
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType

from unabridged.actions import ACTIONS
from unabridged.actions.pages import edits, overview, rules, settings
from unabridged.actions.pages import input as next_input
from unabridged.actions.settings import run_config
from unabridged.config.listing import ListedSetting
from unabridged.panel.dialogs import Choice, Question, TextDialog
from unabridged.panel.frame import EARLIER, LATER, READ_FAILURES, PageWidget
from unabridged.present import as_text
from unabridged.present.chart import most_bars
from unabridged.present.document import QUIET, Line, line
from unabridged.present.pages import edits as edits_page
from unabridged.present.pages import input as input_page
from unabridged.present.pages import overview as overview_page
from unabridged.present.pages import rules as rules_page
from unabridged.present.pages import settings as settings_page
from unabridged.store.outline import ZOOMS


class OverviewWidget(PageWidget[overview.Overview]):
    has_cursor = False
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
        result = overview.read(self.app.caller, self.zoom, most_bars(self.room), self.at)
        self.result = result
        height = self.app.page_height - self.show_heading(overview_page.heading(result))
        self.show_rows(overview_page.rows(result, self.room, height))

    def action_step(self, way: int) -> None:
        """To the next mark in sight, else to the edge, and from the right edge to now."""
        if not (result := self.result):
            return
        here = len(result.columns) if result.chosen is None else result.chosen
        onward = result.columns[here + 1 :] if way > 0 else result.columns[:here][::-1]
        if marked := [each for each in onward if overview_page.marks(result, each).strip()]:
            self.action_choose(marked[0].first)
        elif onward and (way < 0 or onward[-1].last < onward[-1].total):
            self.action_choose(onward[-1].first)
        elif way > 0:
            self.action_choose(0)

    def action_choose(self, request: int) -> None:
        self.at = request
        self.reload()

    def action_zoom(self) -> None:
        self.zoom = ZOOMS[(ZOOMS.index(self.zoom) + 1) % len(ZOOMS)]
        self.reload()

    def action_open(self) -> None:
        if not (result := self.result) or result.chosen is None:
            self.app.action_show("input")
            return
        column = result.columns[result.chosen]
        if made := result.made.get(column.first):
            self.app.query_one(EditsWidget).number = made.number
            self.app.action_show("edits")
        else:
            self.app.push_screen(TextDialog(self.app.caller, f"m{column.message}"))


class InputWidget(PageWidget[next_input.NextInput]):
    hint = "↑↓ scroll  enter original"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open")]

    def load(self) -> None:
        caller, follows = self.app.caller, 0 < self.sheet.cursor == self.sheet.count - 1
        first = next_input.read(caller, 0)

        @cache
        def batch(start: int) -> list[Line]:
            try:
                return input_page.rows(next_input.read(caller, start) if start else first)
            except READ_FAILURES:
                return []

        def row(at: int) -> Line:
            # The session may have moved on or gone since it was counted; a reload follows.
            offset = at % next_input.AT_ONCE
            found = batch(at - offset)[offset:]
            return found[0] if found else Line()

        self.show_heading(input_page.heading(first))
        self.sheet.show_lazily(first.count, row)
        if follows:
            self.call_after_refresh(self.sheet.go_to, self.sheet.count)

    def action_open(self) -> None:
        if self.sheet.target:
            self.app.push_screen(TextDialog(self.app.caller, self.sheet.target))


class EditsWidget(PageWidget[edits.Edits]):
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
        self.result = edits.read(self.app.caller, address, self.opened)
        self.show_heading(edits_page.heading(self.result))
        self.show_rows(edits_page.rows(self.result))

    def action_step(self, way: int) -> None:
        if self.result and (numbers := self.result.numbers):
            at = max(numbers.index(self.result.chosen) + way, 0)
            self.number = numbers[at] if at < len(numbers) - 1 else 0
            self.sheet.go_to(0)
            self.reload()

    def action_toggle_one(self) -> None:
        target = self.sheet.target
        self.opened ^= {target}
        self.reload()
        self.keep_place(target)

    def action_toggle_all(self) -> None:
        every = frozenset(each.id for each in self.result.changes) if self.result else frozenset()
        self.opened = frozenset() if every <= self.opened else every
        self.reload()

    @work
    async def action_restore(self, name: str) -> None:
        action, answers = ACTIONS[name], [line("Cancel"), line(name.capitalize())]
        if await self.app.push_screen_wait(Choice(action.meaning, answers)):
            await self.app.perform(lambda: as_text(action.run(self.app.caller)))


class SettingsWidget(PageWidget[settings.SessionSettings]):
    hint = "enter change  e type  d default"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,space", "change"),
        Binding("d", "change('default')"),
        Binding("e", "change('')"),
    ]

    def load(self) -> None:
        self.result = settings.read(self.app.caller)
        self.show_heading(settings_page.heading(self.result))
        self.show_rows(settings_page.rows(self.result))

    def on_sheet_moved(self) -> None:
        if self.result:
            self.app.say(_meaning(self.result.settings[self.sheet.cursor]), QUIET)

    @work
    async def action_change(self, value: str | None = None) -> None:
        if not self.result:
            return
        row = self.result.settings[self.sheet.cursor]
        if value is None and row.value in (choices := row.choices):
            value = choices[(choices.index(row.value) + 1) % len(choices)]
        value = value or await self.app.push_screen_wait(Question(_meaning(row), row.value))

        def change() -> str:
            now = run_config(self.app.caller, row.name, value).settings[0]
            return f"{now.name} is {now.value} from this session's next request."

        if value:
            await self.app.perform(change)


class RulesWidget(PageWidget[rules.RulesPage]):
    has_cursor = False
    hint = "↑↓ scroll  r reload"

    def load(self) -> None:
        self.result = rules.read(self.app.caller)
        self.show_heading(rules_page.heading(self.result))
        self.show_rows(rules_page.rows(self.result))


def _meaning(row: ListedSetting) -> str:
    return f"{row.name}: {row.meaning} It takes {row.takes}."
