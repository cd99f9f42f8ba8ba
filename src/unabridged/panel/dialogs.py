"""What opens over a page: a choice, a question, an original, and "compact now"."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, TypeVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widgets import Button, Input, Select, Static

from unabridged.actions import ACTIONS
from unabridged.actions.caller import Caller
from unabridged.actions.recall import run_describe, run_expand
from unabridged.config import Config
from unabridged.core.errors import PlainError
from unabridged.core.settings.table import PROFILES
from unabridged.core.text import short_count
from unabridged.panel.sheet import Caption, Sheet
from unabridged.present import as_text
from unabridged.present.document import BAD, BOLD, QUIET, Line, Paragraph, line
from unabridged.present.layout import lay_out

T = TypeVar("T")
_FRAME = 5
"""The cells that a dialog's border, padding and scrollbar take of a line."""


class Dialog(ModalScreen[T | None]):
    SCOPED_CSS = False
    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog > Vertical { border: round $primary; padding: 0 1; background: $surface; }
    Dialog Sheet { background: $surface; }
    Question > Vertical, Choice > Vertical { height: auto; max-height: 100%; }
    Compact Horizontal { height: 1; }
    Compact Horizontal > Static { width: 9; }
    Compact Input, Compact Select { width: 1fr; background: $boost; }
    Compact Select.-textual-compact > SelectOverlay { background: $panel; }
    Compact Button { margin-right: 2; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss")]

    def __init__(self, title: str = "") -> None:
        super().__init__()
        self.heading, self.sheet = Caption(), Sheet(has_cursor=False)
        self.heading.show(line((title, BOLD)))
        self.text = ""

    def on_resize(self) -> None:
        if self.text:
            self.show(self.text)

    def show(self, text: str) -> None:
        self.text = text
        self.sheet.show(lay_out([Paragraph(text)], self.app.size.width - _FRAME))


class Choice(Dialog[int]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose")]

    def __init__(self, title: str, options: Sequence[Line], at: int = 0) -> None:
        super().__init__(title)
        self.sheet = Sheet()
        self.sheet.show(options)
        self.sheet.cursor = at

    def compose(self) -> ComposeResult:
        self.sheet.styles.height = min(self.sheet.count, max(self.app.size.height - 5, 1))
        yield Vertical(self.heading, self.sheet)
        self.call_after_refresh(self.sheet.action_move, 0)

    def action_choose(self) -> None:
        self.dismiss(self.sheet.cursor)


class Question(Dialog[str]):
    def __init__(self, title: str, current: str) -> None:
        super().__init__(title)
        self._current = line(current).plain

    def compose(self) -> ComposeResult:
        yield Vertical(self.heading, Input(placeholder=self._current, compact=True))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())


class TextDialog(Dialog[None]):
    """An original, page by page. A summary's own text comes first."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,left_square_bracket", "turn(-1)"),
        Binding("right,right_square_bracket", "turn(1)"),
    ]

    def __init__(self, caller: Caller, address: str) -> None:
        super().__init__()
        self._caller, self._address = caller, address
        self._first = self._page = 0 if address.rpartition(":")[2].lower().startswith("s") else 1
        self._last = 1

    def compose(self) -> ComposeResult:
        yield Vertical(self.heading, self.sheet)

    def on_mount(self) -> None:
        self.action_turn(0)

    def action_turn(self, way: int) -> None:
        self._page = max(min(self._page + way, self._last), self._first)
        try:
            if self._page:
                found = run_expand(self._caller, self._address, page=self._page)
                text, self._last = found.text, found.pages
                place = ""
                if self._last > self._first:
                    place = f"page {self._page} of {self._last}  ←→ turn"
            else:
                text = as_text(run_describe(self._caller, self._address))
                place = "→ its originals"
        except PlainError as error:
            text, place = str(error), ""
        self.heading.show(line((self._address, BOLD), (f"  {place}  esc close", QUIET)))
        self.show(text or "It holds no text.")
        self.sheet.scroll_home(animate=False)


class Compact(Dialog[tuple[Caller, str]]):
    """Ends with the caller that carries the chosen flags, and the focus."""

    def __init__(self, caller: Caller) -> None:
        super().__init__("Compact now")
        session = caller.session()
        settings = session.turn_settings()
        models = [*settings.summarizer, "auto", "none", session.last_turn.model]
        self._caller = caller
        self.model = Input(
            placeholder=line(
                f"{','.join(settings.summarizer)}, as set. Takes auto, none or a name"
            ).plain,
            suggester=SuggestFromList([line(name).plain for name in models]),
            compact=True,
        )
        self.profile = Select.from_values(
            PROFILES, value=settings.profile, allow_blank=False, compact=True
        )
        self.stress = Input(placeholder="what the checkpoint should keep most of", compact=True)

    def compose(self) -> ComposeResult:
        with Vertical():
            for name, field in (
                ("Profile", self.profile),
                ("Model", self.model),
                ("Focus", self.stress),
            ):
                yield Horizontal(Static(name), field)
            yield Horizontal(Button("Compact", "primary", compact=True), Static("esc close"))
            yield from (self.heading, self.sheet)

    def _chosen(self) -> tuple[Caller, str]:
        # With no flag at all, `compact` in mirror mode would ask the model, not do as previewed.
        flags = {"profile": self.profile.value, "summarizer": self.model.value.strip()}
        given = Config.of({name: value for name, value in flags.items() if value})
        return replace(self._caller, flags=given.flags), self.stress.value.strip()

    @on(Select.Changed)
    @on(Input.Submitted)
    @on(Input.Blurred)
    @work(exclusive=True)
    async def preview(self) -> None:
        self.heading.show(line(("Working out the preview…", QUIET)))
        try:
            caller, focus = self._chosen()
            found = await asyncio.to_thread(
                ACTIONS["compact"].run, caller, focus=focus, dry_run=True
            )
        except PlainError as error:
            self._refuse(error)
            return
        sizes = f"{short_count(found.tokens_before)} → {short_count(found.tokens_after)}"
        self.heading.show(
            line((f"Preview: {sizes} tokens", BOLD), ("; no model was called", QUIET))
        )
        self.show(found.checkpoint)

    def _refuse(self, error: Exception) -> None:
        self.heading.show(line((str(error), BAD)))
        self.show("")

    def on_button_pressed(self) -> None:
        try:
            self.dismiss(self._chosen())
        except PlainError as error:
            self._refuse(error)
