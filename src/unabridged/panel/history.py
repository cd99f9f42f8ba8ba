"""The keys of the history page, whose slow reads run in a thread."""

import asyncio
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType

from unabridged.actions import ACTIONS
from unabridged.actions.pages import history
from unabridged.engine.ledger_cache import LedgerCache
from unabridged.panel.dialogs import Question, TextDialog
from unabridged.panel.frame import EARLIER, LATER, READ_FAILURES, PageWidget
from unabridged.present.document import Page, line
from unabridged.present.pages import history as history_page
from unabridged.recall.addresses import RecallError, parse_address

_LOOPS_AT_ONCE_UNDER = 1000
_MOST_HITS = 100
_NEXT_SCOPE = {"all": "project", "project": "session", "session": "all"}


class HistoryWidget(PageWidget[history.History]):
    hint = "/ search  space unfold  enter read"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search"),
        Binding(f"space,{EARLIER},{LATER}", "toggle_one"),
        Binding("enter", "open"),
        Binding("w", "next_scope"),
        Binding("escape", "leave_search"),
    ]
    opened: frozenset[str] = frozenset()
    ledger_cache: LedgerCache | None = None
    query_text = ""
    search_scope = "all"
    _busy = _stale = False

    def load(self) -> None:
        if not self.ledger_cache:
            session = self.app.caller.session()
            self.ledger_cache = LedgerCache()
            if session.tip < _LOOPS_AT_ONCE_UNDER:
                self.opened = frozenset([history.LOOPS])
        self._stale = True
        if not self._busy:
            self._busy = True
            self._catch_up()

    @work
    async def _catch_up(self) -> None:
        """Open loops and searches read much, so they run in a thread, one at a time."""
        try:
            while self._stale:
                self._stale, target = False, self.sheet.target
                page = await asyncio.to_thread(self._hits if self.query_text else self._tree)
                self.show_heading(page.heading)
                self.show_rows(page.rows)
                self.keep_place(target)
        except READ_FAILURES as error:
            self.fail(error)
        finally:
            self._busy = False

    def _tree(self) -> Page:
        return history_page.page(history.read(self.app.caller, self.opened, self.ledger_cache))

    def _hits(self) -> Page:
        grep, query = ACTIONS["grep"], self.query_text
        given = {each.name: each.default for each in grep.parameters}
        given |= {"query": query, "limit": _MOST_HITS, "scope": self.search_scope}
        found = grep.run(self.app.caller, **given).found
        titles = {each.id: each.title for each in self.app.caller.store.sessions()}
        titles.pop(self.app.caller.session().id, None)
        return history_page.hits_page(found, query, self.search_scope, titles, self.room)

    @work
    async def action_search(self) -> None:
        asked = Question("Words to search for, or an address such as m41.", self.query_text)
        if query := await self.app.push_screen_wait(asked):
            try:
                parse_address(query)
                self.app.push_screen(TextDialog(self.app.caller, query))
            except RecallError:
                self._search(query)

    def _search(self, query: str) -> None:
        self.query_text = query
        self.sheet.show([])
        self.reload()

    def action_next_scope(self) -> None:
        if self.query_text:
            self.search_scope = _NEXT_SCOPE[self.search_scope]
            self._search(self.query_text)

    def action_leave_search(self) -> None:
        if self.query_text:
            self._search("")
        else:
            self.app.exit()

    def action_toggle_one(self) -> None:
        self.opened ^= {self.sheet.target}
        if self.sheet.target == history.LOOPS and history.LOOPS in self.opened:
            self.heading.show(line("Reading the whole log for open loops…"))
        self.reload()

    def action_open(self) -> None:
        try:
            parse_address(self.sheet.target)
            self.app.push_screen(TextDialog(self.app.caller, self.sheet.target))
        except RecallError:
            self.action_toggle_one()
