"""The frame around the pages: tabs, the session that is followed, and what every page can do."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar

from rich.cells import cell_len
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.geometry import Size

from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.actions.pages import PAGES
from unabridged.actions.status import status_line
from unabridged.config import Config
from unabridged.core.errors import PlainError
from unabridged.panel.sheet import Caption, Sheet
from unabridged.present import as_text
from unabridged.present.cells import fitted
from unabridged.present.document import BAD, BOLD, NOTICE, QUIET, PageBlock, line
from unabridged.present.layout import lay_out

EARLIER, LATER = "left,left_square_bracket", "right,right_square_bracket"
# A session can be deleted between two reads of one page.
READ_FAILURES = (PlainError, LookupError)
LEAST_WIDTH, LEAST_HEIGHT = 36, 12
_BARS = 3
R = TypeVar("R")


class PageWidget(Vertical, Generic[R]):
    """A page's heading over its rows. A subclass reads the page in `load`, and has its keys."""

    app: "Frame"
    hint = ""
    has_cursor = True

    def __init__(self) -> None:
        super().__init__()
        self.heading, self.sheet = Caption(), Sheet(has_cursor=self.has_cursor)
        self.result: R | None = None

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

    def load(self) -> None:
        raise NotImplementedError

    def fail(self, error: Exception) -> None:
        # What was read last must not answer any more keys.
        self.result = None
        self.heading.show(line((str(error), BAD)))
        self.sheet.show([])

    def show_heading(self, blocks: Iterable[PageBlock]) -> int:
        """Returns its height."""
        lines = lay_out(blocks, self.room)
        self.heading.show(*(fitted(each, self.room) for each in lines))
        return len(lines)

    def show_rows(self, blocks: Iterable[PageBlock]) -> None:
        self.sheet.show(lay_out(blocks, self.room, side_by_side=True))

    def keep_place(self, target: str) -> None:
        """If the rows have shifted under the cursor, it goes to the first with this target."""
        rows = (at for at in range(self.sheet.count) if self.sheet.row(at).target == target)
        if self.sheet.target != target:
            self.sheet.go_to(next(rows, self.sheet.cursor))


class Frame(App[None]):
    TITLE = "unabridged"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Screen { overflow: hidden; }
    #tabs, #keys { height: 1; padding: 0 1; background: $panel; }
    #pages { height: 1fr; padding: 0 1; }
    #said { min-height: 1; max-height: 4; padding: 0 1; }
    #small { dock: top; height: 100%; background: $background; }
    PageWidget Sheet { background: $background; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(at), f"show('{name}')") for at, name in enumerate(PAGES, 1)),
        Binding("tab", "turn(1)", priority=True),
        Binding("shift+tab", "turn(-1)", priority=True),
        Binding("r", "reload"),
        Binding("q,escape,ctrl+c", "quit"),
    ]

    def __init__(
        self, caller: Caller, page: str, widgets: Mapping[str, type[PageWidget[Any]]]
    ) -> None:
        super().__init__()
        self.caller, self._widgets = caller, widgets
        self._shown, self._drawn = page, (0, Size())
        self._pages: dict[str, PageWidget[Any]] = {}
        self._parts = {name: Caption(id=name) for name in ("tabs", "said", "keys", "small")}
        self._holder = Vertical(id="pages")

    @property
    def page(self) -> PageWidget[Any]:
        return self._pages[self._shown]

    @property
    def page_height(self) -> int:
        return self.size.height - _BARS

    def compose(self) -> ComposeResult:
        tabs, *others = self._parts.values()
        self._parts["small"].show(line(f"Needs {LEAST_WIDTH}x{LEAST_HEIGHT} cells. q quits."))
        yield from (tabs, self._holder, *others)

    async def follow(self, session_id: str) -> None:
        await self._holder.remove_children()
        self.caller = replace(self.caller, session_id=session_id)
        self._pages = {name: widget() for name, widget in self._widgets.items()}
        await self._holder.mount_all(self._pages.values())
        self.action_show(self._shown)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # In a dialog, Tab goes from field to field.
        return action != "turn" or len(self.screen_stack) == 1

    def on_resize(self) -> None:
        self.call_later(self.poll)

    def check_session(self) -> None:
        """Once it is deleted, an action would take another session whose id starts with its id."""
        if not self.caller.store.version(name := str(self.caller.session_id)):
            raise ActionError(f"Session {name} has been deleted; s picks another.")

    def _state(self) -> tuple[int, Size]:
        return self.caller.store.version(str(self.caller.session_id)), self.size

    def poll(self) -> None:
        with self.saying_failures():
            if self._state() != self._drawn:
                self.action_reload()

    @contextmanager
    def saying_failures(self) -> Iterator[None]:
        try:
            yield
        except PlainError as error:
            self.say(str(error), BAD)

    def action_show(self, name: str) -> None:
        self._shown = name
        for each, page in self._pages.items():
            page.display = each == name
        self.page.sheet.focus()
        self.say("")
        self.action_reload()

    def action_turn(self, way: int) -> None:
        self.action_show(PAGES[(PAGES.index(self._shown) + way) % len(PAGES)])

    def action_reload(self) -> None:
        if not self._pages or not self.page.is_mounted:
            return
        width, height = self.size
        self._parts["small"].display = width < LEAST_WIDTH or height < LEAST_HEIGHT
        size = ""
        # The page reports the same failure.
        with suppress(PlainError):
            self._drawn = self._state()
            size = self._status() if self._drawn[0] else ""
        self._draw_bars(size, width - 2)
        self.page.reload()

    def _status(self) -> str:
        """In the mode of the session's proxy, whose flags this process does not have."""
        mode = self.caller.session().last_turn.settings.get("mode", "auto")
        scope = replace(self.caller.scope, settings=Config.of({"mode": mode}))
        caller = replace(self.caller, scope=scope)
        return as_text(status_line(caller)).removeprefix("ctx ")

    def _draw_bars(self, size: str, width: int) -> None:
        roomy = width > sum(len(f" 1 {name} ") for name in PAGES) + cell_len(size)
        tabs = line(
            *(
                (f" {at} {name} ", "bold reverse")
                if name == self._shown
                else (f" {at} {name} " if roomy else f" {at} ", "")
                for at, name in enumerate(PAGES, 1)
            )
        )
        facts = line((f"{self.caller.session_id}  ", QUIET), (size, BOLD))
        for text in (facts, line((size, BOLD))):
            if (gap := width - cell_len(tabs.plain + text.plain)) > 0:
                tabs = line(*tabs.spans, " " * gap, *text.spans)
                break
        self._parts["tabs"].show(fitted(tabs, width))
        keys = line(self.page.hint, ("  c compact  s sessions  q quit", QUIET))
        self._parts["keys"].show(fitted(keys, width))

    def say(self, text: str, style: str = NOTICE) -> None:
        self._parts["said"].show(line((text, style)))

    async def perform(self, change: Callable[[], str]) -> None:
        """A change can wait for a model, so the keys go on working meanwhile."""
        self.say("Working…", QUIET)
        with self.saying_failures():
            self.check_session()
            self.say(await asyncio.to_thread(change))
        self.action_reload()
