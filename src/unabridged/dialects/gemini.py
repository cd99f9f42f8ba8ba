"""How Gemini's calls and results read, on the wire and in its CLI's files alike."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from unabridged.core.model.messages import Call, Json, Message, value_text

_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}


def is_subagent(host: str, tool_names: Sequence[str]) -> bool:
    """The CLI's subagents name no parent, and only they have this tool."""
    return host == "gemini" and "complete_task" in tool_names


def subagents_tasks(calls: Sequence[Call]) -> list[str]:
    return [str(call.fields.get("prompt")) for call in calls if call.name == "invoke_agent"]


def call_id(name: str, earlier_namesakes: int) -> str:
    """A call's own id is optional, and hosts add and drop ids afterwards."""
    return f"{name}:{earlier_namesakes}"


def with_numbered_calls(reply: Message) -> Message:
    parts, seen = list(reply.parts), Counter[str]()
    for index, part in enumerate(parts):
        if isinstance(part, Call):
            parts[index] = replace(part, id=call_id(part.name, seen[part.name]))
            seen[part.name] += 1
    return replace(reply, parts=tuple(parts))


def as_logged(saved: Sequence[Message]) -> Iterator[Message]:
    """Pi and OpenCode save ids of their own for calls, which the log does not use."""
    ids: dict[str, str] = {}
    for message in saved:
        numbered = with_numbered_calls(message)
        ids |= {old.id: new.id for old, new in zip(message.calls, numbered.calls, strict=True)}
        yield replace(numbered, call_id=ids.get(message.call_id, ""))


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
