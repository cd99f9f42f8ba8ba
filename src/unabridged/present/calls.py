"""Calling the table of actions, for a face that wants the answer as text."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from unabridged.actions import CTX_COMMANDS, SHELL_ACTIONS
from unabridged.actions.action import Action
from unabridged.actions.arguments import read_value
from unabridged.actions.caller import Caller, Presenter
from unabridged.actions.calls import PAGE, read_line, read_tool_call
from unabridged.actions.results import Result
from unabridged.config import Config
from unabridged.core.text import encodable, printable
from unabridged.present import as_html, as_text
from unabridged.present.document import Table
from unabridged.present.guide import ctx_summaries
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
    text = encodable(as_text(_result(replace(caller, is_model=True, flags={}), action, given)))
    if any(each.name == "page" for each in action.parameters):
        return text
    page = read_value(PAGE, given.get("page"))
    text, pages = page_of(text, page)
    return text if pages == 1 else f"{text}\n[page {page} of {pages}]"


def run_line(caller: Caller, line: str) -> str:
    """The answer to what was typed after `/ctx`."""
    name, rest = [*line.split(maxsplit=1), "", ""][:2]
    if action := CTX_COMMANDS.get(name or "status"):
        return run_typed(caller, action, read_line(action, rest))
    if name in SHELL_ACTIONS:
        return f"Run `unabridged {name}` from a shell."
    listing = text_of([Table(list(ctx_summaries().items()))])
    return listing if name == "help" else f"There is no command {name!r}.\n{listing}"


def run_typed(caller: Caller, action: Action[Any], given: Mapping[str, Any]) -> str:
    """A command that the user has typed in a host, where warnings have no place of their own."""
    flags = Config.of({key: given[key] for key in action.settings if key in given}).flags
    result = _result(replace(caller, flags=flags), action, given)
    return printable("\n".join(map(as_text, (result, *result.warnings))))


def _result(caller: Caller, action: Action[Result], given: Mapping[str, Any]) -> Result:
    arguments = {each.name: read_value(each, given.get(each.name)) for each in action.parameters}
    return run_action(caller, action, arguments)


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
