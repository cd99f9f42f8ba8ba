"""The panel: its pages in their frame, with the picker of sessions and "compact now"."""

from dataclasses import replace
from typing import Any, ClassVar

from textual import work
from textual.binding import Binding, BindingType

from unabridged.actions.caller import Caller
from unabridged.actions.pages import PAGES
from unabridged.actions.revisions import run_compact
from unabridged.actions.sessions import SessionList, run_sessions
from unabridged.panel.dialogs import Choice, Compact
from unabridged.panel.frame import Frame, PageWidget
from unabridged.panel.history import HistoryWidget
from unabridged.panel.pages import (
    EditsWidget,
    InputWidget,
    OverviewWidget,
    RulesWidget,
    SettingsWidget,
)
from unabridged.present import as_text
from unabridged.present.document import line

_POLL_SECONDS = 0.5
_WIDGETS: tuple[type[PageWidget[Any]], ...] = (
    OverviewWidget,
    InputWidget,
    EditsWidget,
    SettingsWidget,
    HistoryWidget,
    RulesWidget,
)


class Panel(Frame):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "pick"), Binding("c", "compact")]

    def __init__(self, caller: Caller, page: str = PAGES[0]) -> None:
        """Raises if there is no session to show or to pick."""
        picks = caller.session_id is None and not caller.in_project()
        elsewhere = caller.store.sessions() if picks else []
        session = elsewhere[0] if elsewhere else caller.session()
        widgets = dict(zip(PAGES, _WIDGETS, strict=True))
        super().__init__(replace(caller, session_id=session.id), page, widgets)
        self._picks = picks

    async def on_mount(self) -> None:
        await self.follow(str(self.caller.session_id))
        self.set_interval(_POLL_SECONDS, self.poll)
        if self._picks:
            self.action_pick()

    @work
    async def action_pick(self) -> None:
        found = SessionList([], 0)
        with self.saying_failures():
            found = run_sessions(self.caller, all=True)
            self.say("" if found.sessions else "No session is stored.")
        if not (ids := [each.id for each in found.sessions]):
            return
        title, *rows = as_text(found).split("\n")
        at = ids.index(self.caller.session_id) if self.caller.session_id in ids else 0
        picked = await self.push_screen_wait(Choice(title, [line(row) for row in rows], at))
        if picked is not None:
            await self.follow(ids[picked])

    @work
    async def action_compact(self) -> None:
        def compact() -> str:
            result = run_compact(caller, focus=focus)
            return " ".join(map(as_text, (result, *result.warnings)))

        with self.saying_failures():
            self.check_session()
            if chosen := await self.push_screen_wait(Compact(self.caller)):
                caller, focus = chosen
                await self.perform(compact)
