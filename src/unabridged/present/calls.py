"""Calling the table of actions, for a face that wants the answer as text."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from unabridged.actions import CTX_COMMANDS
from unabridged.actions.action import Action, Caller, Presenter
from unabridged.actions.arguments import read_value
from unabridged.actions.calls import PAGE, read_line, read_tool_call
from unabridged.actions.results import Result
from unabridged.config import Config
from unabridged.core.text import encodable, printable
from unabridged.present import as_html, as_text
from unabridged.present.document import Table
from unabridged.present.text import text_of

R = TypeVar("R", bound=Result)
T = TypeVar("T")


def run_action(caller: Caller, action: Action[R], arguments: Mapping[str, Any]) -> R:
    if action.takes_presenter:
        return action.run(caller, presenter=Presenter(as_text, as_html, call_tool), **arguments)
    return action.run(caller, **arguments)


def call_tool(caller: Caller, name: str, arguments: Mapping[str, Any]) -> str:
    """The answer has its secrets masked, and fits every host's limit on a result."""
    from unabridged.recall.expand import page_of

    action, given = read_tool_call(name, arguments)
    text = encodable(_answer(replace(caller, is_model=True, flags={}), action, given))
    if any(each.name == "page" for each in action.parameters):
        return text
    page = read_value(PAGE, given.get("page"))
    text, pages = page_of(text, page)
    return text if pages == 1 else f"{text}\n[page {page} of {pages}]"


def run_line(caller: Caller, line: str) -> str:
    """The answer to what was typed after `/ctx`."""
    name, rest = [*line.split(maxsplit=1), "", ""][:2]
    if not (action := CTX_COMMANDS.get(name or "status")):
        listing = text_of([Table([(each.name, each.meaning) for each in CTX_COMMANDS.values()])])
        return listing if name == "help" else f"There is no command {name!r}.\n{listing}"
    given = read_line(action, rest)
    settings = {key: given.pop(key) for key in action.settings if key in given}
    return printable(_answer(replace(caller, flags=Config.of(settings).flags), action, given))


def _answer(caller: Caller, action: Action[Any], given: Mapping[str, Any]) -> str:
    arguments = {each.name: read_value(each, given.get(each.name)) for each in action.parameters}
    return as_text(run_action(caller, action, arguments))


async def on_own_thread(work: Callable[[], T]) -> T:
    """An action can wait minutes for a model: it may hold up neither turns nor a server's exit."""
    import asyncio
    from concurrent.futures import Future

    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
