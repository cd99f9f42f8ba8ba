"""The panel's pages. Each is a module with `read`, which gives its data, and `heading` and `rows`,
which lay that out for the panel and for the text alike. They load rich, so they load late."""

from functools import partial
from importlib import import_module
from types import ModuleType

from unabridged.actions.action import Action, Caller, Parameter
from unabridged.core.model.messages import Json

PAGES = ("overview", "input", "edits", "settings", "history")
TEXT_WIDTH = 72


def page_named(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


def read_page(name: str, caller: Caller, address: str | None = None) -> Json:
    """Only the page of edits takes an address."""
    return dict(page_named(name).read(caller, *filter(None, [address])))


def as_text(name: str, data: Json) -> str:
    from unabridged.actions.pages.lines import fitted

    page = page_named(name)
    lines = [*page.heading(data, TEXT_WIDTH), *(row.text for row in page.rows(data, TEXT_WIDTH))]
    return "\n".join(fitted(line, TEXT_WIDTH).plain.rstrip() for line in lines).rstrip()


def _page(name: str, meaning: str, *parameters: Parameter) -> Action[Json]:
    read, render = partial(read_page, name), partial(as_text, name)
    return Action(name, meaning, read, render, parameters, in_cli=False)


ACTIONS = (
    _page("overview", "Chart the size of each request against the budget."),
    _page("input", "List what the next request holds."),
    _page(
        "edits",
        "List the revisions, or show what one changed.",
        Parameter("address", "A revision, such as r2.", positional=True),
    ),
    _page("settings", "List the settings of a session."),
)
