"""How Gemini's calls and results read, on the wire and in its CLI's files alike."""

import re
from collections.abc import Sequence

from unabridged.core.model.messages import Call, Json, value_text

_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}


def is_subagent(host: str, tool_names: Sequence[str]) -> bool:
    """The CLI's subagents name no parent, and only they have this tool."""
    return host == "gemini" and "complete_task" in tool_names


def subagents_tasks(calls: Sequence[Call]) -> list[str]:
    return [str(call.fields.get("prompt")) for call in calls if call.name == "invoke_agent"]


def call_id(name: str, earlier_namesakes: int) -> str:
    """A call's own id is optional, and hosts add and drop ids afterwards."""
    return f"{name}:{earlier_namesakes}"


def only_text(response: Json) -> str:
    """The key of a response that holds one string and nothing else."""
    if len(response) != 1:
        return ""
    ((key, value),) = response.items()
    return key if isinstance(value, str) else ""


def response_text(response: Json) -> str:
    """Values are unescaped, so that a search finds code as it was written."""
    if key := only_text(response):
        return str(response[key])
    return "\n".join(f"{name}: {_unescaped(value)}" for name, value in response.items())


def _unescaped(value: object) -> str:
    if isinstance(value, str):
        return value
    return re.sub(r"\\(.)", lambda found: _ESCAPED.get(found[1], found[0]), value_text(value))
