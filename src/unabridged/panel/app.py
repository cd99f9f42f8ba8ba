"""The frame around the pages: tabs, the session that is followed, and the keys of every page."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import ClassVar

from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.geometry import Size
from textual.widgets import Static

from unabridged.actions import ACTIONS
from unabridged.actions.action import ActionError, Caller
from unabridged.actions.pages import PAGES
from unabridged.actions.pages.lines import BAD, NOTICE, QUIET, fitted, line
from unabridged.actions.sessions import SessionList, status_line
from unabridged.config import Config
from unabridged.core.errors import PlainError
from unabridged.panel.dialogs import Choice, Compact
from unabridged.panel.history import History
from unabridged.panel.pages import Edits, Input, Overview, Page, Settings
from unabridged.present import as_text
from unabridged.present.calls import shown

LEAST_WIDTH, LEAST_HEIGHT = 36, 12
_POLL_SECONDS = 0.5
_BARS = 3


class Panel(App[None]):
    TITLE = "unabridged"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Screen { overflow: hidden; }
    #tabs, #keys { height: 1; padding: 0 1; background: $panel; }
    #pages { height: 1fr; padding: 0 1; }
    #said { min-height: 1; max-height: 4; padding: 0 1; }
    #small { dock: top; height: 100%; background: $background; }
    Page Sheet { background: $background; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(at), f"show('{name}')") for at, name in enumerate(PAGES, 1)),
        Binding("tab", "turn(1)", priority=True),
        Binding("shift+tab", "turn(-1)", priority=True),
        Binding("r", "reload"),
        Binding("s", "pick"),
        Binding("c", "compact"),
        Binding("q,escape,ctrl+c", "quit"),
    ]

    def __init__(self, caller: Caller, page: str = PAGES[0]) -> None:
        """Raises if there is no session to show or to pick."""
        super().__init__()
        self._picks = caller.session_id is None and not caller.in_project()
        elsewhere = caller.store.sessions() if self._picks else []
        session = elsewhere[0] if elsewhere else caller.session()
        self.caller = replace(caller, session_id=session.id)
        self._shown, self._drawn = page, (0, Size())
        self._pages: dict[str, Page] = {}
        self._parts = {name: Static(id=name) for name in ("tabs", "said", "keys", "small")}
        self._holder = Vertical(id="pages")

    @property
    def page(self) -> Page:
        return self._pages[self._shown]

    @property
    def page_height(self) -> int:
        return self.size.height - _BARS

    def compose(self) -> ComposeResult:
        tabs, *others = self._parts.values()
        self._parts["small"].update(f"Needs {LEAST_WIDTH}x{LEAST_HEIGHT} cells. q quits.")
        yield from (tabs, self._holder, *others)

    async def on_mount(self) -> None:
        await self._follow(str(self.caller.session_id))
        self.set_interval(_POLL_SECONDS, self.poll)
        if self._picks:
            self.action_pick()

    async def _follow(self, session_id: str) -> None:
        await self._holder.remove_children()
        self.caller = replace(self.caller, session_id=session_id)
        self._pages = {str(p.id): p for p in (Overview(), Input(), Edits(), Settings(), History())}
        await self._holder.mount_all(self._pages.values())
        self.action_show(self._shown)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # In a dialog, Tab goes from field to field.
        return action != "turn" or len(self.screen_stack) == 1

    def on_resize(self) -> None:
        self.call_later(self.poll)

    def check_session(self) -> None:
        """Or the actions would take another session whose id starts with the same text."""
        if not self.caller.store.version(name := str(self.caller.session_id)):
            raise ActionError(f"Session {name} has been deleted; s picks another.")

    def _state(self) -> tuple[int, Size]:
        return self.caller.store.version(str(self.caller.session_id)), self.size

    def poll(self) -> None:
        with self._saying_failures():
            if self._state() != self._drawn:
                self.action_reload()

    @contextmanager
    def _saying_failures(self) -> Iterator[None]:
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
        roomy = width >= 56
        tabs = line(
            *(
                (f" {at} {name} ", "bold reverse")
                if name == self._shown
                else (f" {at} {name} " if roomy else f" {at} ", "")
                for at, name in enumerate(PAGES, 1)
            )
        )
        facts = line((f"{self.caller.session_id}  ", QUIET), (size, "bold"))
        for text in (facts, line((size, "bold"))):
            if (gap := width - tabs.cell_len - text.cell_len) > 0:
                tabs += line(" " * gap) + text
                break
        self._parts["tabs"].update(fitted(tabs, width))
        keys = line(self.page.hint, ("  c compact  s sessions  q quit", QUIET))
        self._parts["keys"].update(fitted(keys, width))

    def say(self, text: str, style: str = NOTICE) -> None:
        self._parts["said"].update(line((text, style)))

    async def perform(self, change: Callable[[], str]) -> None:
        """A change can wait for a model, so the keys go on working meanwhile."""
        self.say("Working…", QUIET)
        with self._saying_failures():
            self.check_session()
            self.say(await asyncio.to_thread(change))
        self.action_reload()

    @work
    async def action_pick(self) -> None:
        action = ACTIONS["sessions"]
        found = SessionList([], 0)
        with self._saying_failures():
            found = action.run(self.caller, all=True)
            self.say("" if found.sessions else "No session is stored.")
        if not (ids := [each.id for each in found.sessions]):
            return
        # A line break in an id must not shift the rows against the ids.
        flat = [
            replace(
                s, id=line(s.id).plain, host=line(s.host or "").plain, project=line(s.project).plain
            )
            for s in found.sessions
        ]
        title, *rows = as_text(replace(found, sessions=flat)).split("\n")
        at = ids.index(self.caller.session_id) if self.caller.session_id in ids else 0
        picked = await self.push_screen_wait(Choice(title, [line(row) for row in rows], at))
        if picked is not None:
            await self._follow(ids[picked])

    @work
    async def action_compact(self) -> None:
        action = ACTIONS["compact"]

        def compact() -> str:
            result = action.run(caller, focus=focus)
            return " ".join([shown(action, result), *map(as_text, result.warnings)])

        with self._saying_failures():
            self.check_session()
            if chosen := await self.push_screen_wait(Compact(self.caller)):
                caller, focus = chosen
                await self.perform(compact)
