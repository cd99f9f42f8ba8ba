"""The panel's pages. Each is a module whose `read` fetches only what the page shows."""

from functools import partial
from importlib import import_module

from unabridged.actions.action import Action, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.results import Result

PAGES = ("overview", "input", "edits", "settings", "history", "rules")


def read_page(name: str, caller: Caller, address: str | None = None) -> Result:
    """Only the page of edits takes an address."""
    read = import_module(f"{__name__}.{name}").read
    page: Result = read(caller, address) if address else read(caller)
    return page


def _page(name: str, meaning: str, *parameters: Parameter) -> Action[Result]:
    return Action(name, meaning, partial(read_page, name), parameters=parameters, in_cli=False)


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
