"""The protocol-neutral form of a conversation.

A tool result is a message of its own and one reply of the model is one message, however the
protocol packs them. What this form leaves out stays in the wire JSON, which the log keeps.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from unabridged.core.exact_json import read_json, write_json

Role = Literal["system", "user", "assistant", "tool"]
Json = dict[str, Any]
TokenCounter = Callable[[str], int]

COMPACTION = "compaction"
"""What a message carries when it holds the provider's own compaction item."""
_DEEPEST_JSON = 200


def stable_hash(*fields: str) -> str:
    """A 128-bit name for a sequence of strings. It is stored, so it may never change."""
    hashed = hashlib.sha256()
    for each in fields:
        data = each.encode("utf-8", "surrogatepass")
        hashed.update(b"%d:" % len(data))
        hashed.update(data)
    return hashed.hexdigest()[:32]


def json_object(text: str) -> Json:
    """Empty if the text is no object, or nests so deeply that printing it could overflow."""
    try:
        parsed = read_json(text)
    except (ValueError, RecursionError):
        return {}
    if not isinstance(parsed, dict):
        return {}
    level: list[Any] = [parsed]
    for _ in range(_DEEPEST_JSON):
        inside = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        if not (level := [value for value in inside if isinstance(value, dict | list)]):
            return parsed
    return {}


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str
    """JSON text, or free text for tools that take a patch or a script."""
    caller: str = ""
    """The id of the provider-run program that made this call, and that reads its result."""
    is_sealed: bool = False
    """Whether the provider has signed or encrypted its arguments, and so takes them only whole."""
    sent_id: str = field(default="", compare=False)
    """The id on the wire, in a protocol where that is too unsteady to be `id`."""

    @cached_property
    def fields(self) -> Json:
        """The arguments as an object; empty when they are free text."""
        return json_object(self.arguments)


@dataclass(frozen=True)
class Media:
    kind: Literal["image", "document", "audio"]
    source: str
    """A `data:` URL, another URL or a file id."""
    is_content: bool = True
    """Whether text could stand instead."""

    @classmethod
    def of_type(cls, mime_type: str, source: str, is_content: bool = True) -> "Media":
        if mime_type.startswith("image/"):
            return cls("image", source, is_content)
        return cls("audio" if mime_type.startswith("audio/") else "document", source, is_content)


@dataclass(frozen=True)
class Opaque:
    """A block that only the provider understands. It is kept whole or dropped whole."""

    kind: str
    json: str
    id: str = ""
    answers: str = ""
    """The id of an earlier block that must be in the view for this one to be accepted."""
    is_content: bool = False
    """Whether it is a block of a message's content, where text could stand instead."""


Part = Text | Call | Media | Opaque


@dataclass(frozen=True)
class Thinking:
    text: str
    signature: str = ""
    bound: bool = False
    """Whether the provider accepts it only after the very prefix that it was made under."""


@dataclass(frozen=True)
class Message:
    role: Role
    parts: tuple[Part, ...] = ()
    thinking: tuple[Thinking, ...] = ()
    call_id: str = ""
    """For a tool result, the call that it answers."""
    is_error: bool = False
    """The host's own flag. Most protocols have none, so its absence proves nothing."""
    carries: tuple[str, ...] = ()
    """Names of live state set here, such as a loaded tool. The last to set one survives cuts."""
    refusal: str = ""
    """A refusal given in a field of its own. It counts as tokens, but is in no part or hash."""

    @cached_property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        return tuple(part for part in self.parts if isinstance(part, Call))

    @cached_property
    def has_bound_thinking(self) -> bool:
        return any(thinking.bound for thinking in self.thinking)

    @cached_property
    def has_signed_thinking(self) -> bool:
        """Whether a provider checks its thinking, and so might refuse it."""
        return any(thinking.bound or thinking.signature for thinking in self.thinking)

    @cached_property
    def content_hash(self) -> str:
        """Names the parts, which a patch binds to. Thinking comes and goes without changing it."""
        return stable_hash(*(field for part in self.parts for field in _fields(part)))

    @cached_property
    def body_hash(self) -> str:
        """Names one variant of a message."""
        thinking = (field for block in self.thinking for field in (block.text, block.signature))
        return stable_hash(self.content_hash, str(self.is_error), *self.carries, *thinking)


def _fields(part: Part) -> tuple[str, ...]:
    match part:
        case Text():
            return "text", part.text
        case Call():
            return "call", part.id, part.name, part.arguments
        case Media():
            return "media", part.source
        case Opaque():
            return "opaque", part.json


def value_text(value: object) -> str:
    return value if isinstance(value, str) else write_json(value)


def part_text(part: Part) -> str:
    """A part as a reader sees it."""
    match part:
        case Text():
            return part.text
        case Call():
            # Values are shown unescaped, so that a search finds code as it was written.
            lines = [f"{key}: {value_text(value)}" for key, value in part.fields.items()]
            return "\n".join([f"[call {part.name}]", *(lines or [part.arguments])])
        case Media():
            return f"[{part.kind}]"
        case Opaque():
            return f"[{part.kind}] {part.json}"


def full_text(message: Message) -> str:
    """What search reads and `expand` prints. For a plain result, exactly the tool's output."""
    return "\n".join(map(part_text, message.parts))
