"""Reading a model's tool call, or a line typed after `/ctx`, as a call of the table."""

import re
from collections.abc import Mapping
from typing import Any

from unabridged.actions import ACTIONS
from unabridged.actions.action import Action, ActionError, Parameter
from unabridged.actions.arguments import JSON_TYPES
from unabridged.core.model.messages import Json

PAGE = Parameter("page", "Which page of a long answer.", int, 1)


def _tool_parameters(action: Action[Any]) -> dict[str, Parameter]:
    offered = {each.name: each for each in action.parameters if each.for_model}
    return offered | {"page": PAGE} if action.read_only else offered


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


def read_tool_call(name: str, arguments: Mapping[str, Any]) -> tuple[Action[Any], dict[str, Any]]:
    """The tool, and the arguments that the model gave it."""
    action = ACTIONS.get(name)
    if not action or not action.is_tool:
        raise ActionError(f"there is no tool named {name!r}")
    # Hosts with strict schemas send null for what the model left out.
    given = {key: value for key, value in arguments.items() if value not in (None, "")}
    offered = _tool_parameters(action)
    if unknown := given.keys() - offered.keys():
        raise ActionError(f"{name} takes {', '.join(offered)}, not {', '.join(sorted(unknown))}")
    return action, given


def read_line(action: Action[Any], rest: str) -> dict[str, Any]:
    """The arguments and settings in `--role user some words`. Flags come first or last."""
    given: dict[str, Any] = {}
    flags = {each.name: each.type is bool for each in action.parameters if not each.positional}
    for flag, is_switch in (flags | dict.fromkeys(action.settings, False)).items():
        value = r"(?!\S)" if is_switch else r"""[ =]+(?:"([^"]*)"|'([^']*)'|(\S+))"""
        if match := re.search(rf"(?<!\S)--{flag.replace('_', '-')}{value}", rest):
            given[flag] = is_switch or match[match.lastindex or 0]
            rest = rest[: match.start()] + rest[match.end() :]
    takers = [each for each in action.parameters if each.positional]
    takers = takers or [each for each in action.parameters if each.name == "focus"]
    # A mistyped --dry-run must not become a focus, nor another flag a file's name.
    is_flag = re.match(r"\s*--\w", rest) and not any(t.required or t.verbatim for t in takers)
    if is_flag or (rest.strip() and not takers):
        raise ActionError(f"{action.name} does not take {rest.strip()!r}")
    for taker, word in zip(takers, rest.split(maxsplit=len(takers) - 1), strict=False):
        unquoted = re.sub(r"""^(["'])(.*)\1$""", r"\2", word.strip())
        given[taker.name] = word if taker.verbatim else unquoted
    return given
