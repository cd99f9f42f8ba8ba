"""Calling the table from a model's tool call, or from a line typed after `/ctx`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from unabridged.actions import ACTIONS
from unabridged.actions.action import Action, ActionError, Caller, Parameter
from unabridged.actions.arguments import JSON_TYPES, read_value
from unabridged.config import Config
from unabridged.core.model.messages import Json
from unabridged.core.text import encodable, printable
from unabridged.recall.expand import page_of

_PAGE = Parameter("page", "Which page of a long answer.", int, 1)


def _tool_parameters(action: Action) -> dict[str, Parameter]:
    offered = {each.name: each for each in action.parameters if each.for_model}
    return offered | {"page": _PAGE} if action.read_only else offered


def tool_definitions() -> list[Json]:
    return [
        {
            "name": action.name,
            "description": action.meaning,
            "read_only": action.read_only,
            "schema": {
                "type": "object",
                "properties": {
                    name: _schema(each) for name, each in _tool_parameters(action).items()
                },
                "required": [each.name for each in action.parameters if each.required],
            },
        }
        for action in ACTIONS.values()
        if action.is_tool
    ]


def _schema(parameter: Parameter) -> Json:
    schema: Json = {"type": JSON_TYPES[parameter.type], "description": parameter.meaning}
    if parameter.choices:
        schema["enum"] = list(parameter.choices)
    if parameter.fields:
        fields = {name: {"type": "string"} for name in parameter.fields}
        schema["items"] = {"type": "object", "properties": fields}
    return schema


def call_tool(caller: Caller, name: str, arguments: Mapping[str, Any]) -> str:
    """The answer has its secrets masked, and fits every host's limit on a result."""
    action = ACTIONS.get(name)
    if not action or not action.is_tool:
        raise ActionError(f"there is no tool named {name!r}")
    # Hosts with strict schemas send null for what the model left out.
    given = {key: value for key, value in arguments.items() if value not in (None, "")}
    offered = _tool_parameters(action)
    if unknown := given.keys() - offered.keys():
        raise ActionError(f"{name} takes {', '.join(offered)}, not {', '.join(sorted(unknown))}")
    caller = replace(caller, is_model=True, flags={})
    text = encodable(_run(caller, action, given))
    if any(each.name == "page" for each in action.parameters):
        return text
    page = read_value(_PAGE, given.get("page"))
    text, pages = page_of(text, page)
    return text if pages == 1 else f"{text}\n[page {page} of {pages}]"


def run_line(caller: Caller, line: str) -> str:
    """`grep --role user some words`: flags come first or last, and the rest is the text."""
    name, rest = [*line.split(maxsplit=1), "", ""][:2]
    if not (action := ACTIONS.get(name or "status")):
        listing = "\n".join(f"{each.name:<11} {each.meaning}" for each in ACTIONS.values())
        return listing if name == "help" else f"There is no command {name!r}.\n{listing}"
    given: dict[str, Any] = {}
    flags = {each.name: each.type is bool for each in action.parameters if not each.positional}
    for flag, is_switch in (flags | dict.fromkeys(action.settings, False)).items():
        value = r"(?!\S)" if is_switch else r"""[ =]+(?:"([^"]*)"|'([^']*)'|(\S+))"""
        if match := re.search(rf"(?<!\S)--{flag.replace('_', '-')}{value}", rest):
            given[flag] = is_switch or match[match.lastindex or 0]
            rest = rest[: match.start()] + rest[match.end() :]
    takers = [each for each in action.parameters if each.positional]
    takers = takers or [each for each in action.parameters if each.name == "focus"]
    if rest.strip() and not takers:
        raise ActionError(f"{action.name} does not take {rest.strip()!r}")
    for taker, word in zip(takers, rest.split(maxsplit=len(takers) - 1), strict=False):
        given[taker.name] = re.sub(r"""^(["'])(.*)\1$""", r"\2", word.strip())
    settings = {key: given.pop(key) for key in action.settings if key in given}
    return printable(_run(replace(caller, flags=Config.of(settings).flags), action, given))


def _run(caller: Caller, action: Action, given: Mapping[str, Any]) -> str:
    arguments = {each.name: read_value(each, given.get(each.name)) for each in action.parameters}
    return action.render(action.run(caller, **arguments))
