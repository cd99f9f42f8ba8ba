"""What a protocol must know, and the pieces that all three build on."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from unabridged.core.model.cuts import INSTRUCTION
from unabridged.core.model.identity import own_key
from unabridged.core.model.messages import Json, Message, Opaque, Part, Role, Thinking

Place = tuple[str | int, ...]
"""A path into a list of wire items. It ends at a string to replace, or at a whole block."""


ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}


def canonical(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def encode(value: Any) -> bytes:
    # A lone surrogate can stand only inside a JSON string, where its backslash form is its escape.
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode("utf-8", "backslashreplace")


def string(value: Any) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError("expected a string")
    return value or ""


def caller(call: Json) -> str:
    match call.get("caller"):
        case {"tool_id": str(program)} | {"caller_id": str(program)}:
            return program
    return ""


def opaque(block: Json, *, id: str = "", answers: str = "", is_content: bool = False) -> Opaque:
    stable = {key: value for key, value in block.items() if key != "cache_control"}
    return Opaque(string(block.get("type")), canonical(stable), id, answers, is_content)


@dataclass
class Entry:
    """One message: its wire items, its neutral form, and where each part lies in the items."""

    items: list[Json]
    message: Message
    places: list[Place]
    bound_places: list[Place]

    @cached_property
    def key(self) -> str:
        return own_key(self.message)


@dataclass
class Draft:
    """An entry being read."""

    parts: list[Part] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    thinking: list[Thinking] = field(default_factory=list)
    bound_places: list[Place] = field(default_factory=list)
    carries: list[str] = field(default_factory=list)
    refusal: str = ""

    def add(self, part: Part, place: Place = ()) -> None:
        self.parts.append(part)
        self.places.append(place)

    def think(self, thinking: Thinking, place: Place = ()) -> None:
        self.thinking.append(thinking)
        if thinking.bound:
            self.bound_places.append(place)

    def carry_instructions(self) -> None:
        """A later system text with the same opening is taken to replace the earlier one."""
        texts = (getattr(part, "text", "") for part in self.parts)
        self.carries += [INSTRUCTION + text.strip()[:60] for text in texts if text.strip()]

    def entry(self, item: Json, role: Role, call_id: str = "", is_error: bool = False) -> Entry:
        parts, thinking, carries = tuple(self.parts), tuple(self.thinking), tuple(self.carries)
        message = Message(role, parts, thinking, call_id, is_error, carries, self.refusal)
        return Entry([item], message, self.places, self.bound_places)


LOADED = "loaded:"
"""Opens the name carried by a message that loads a deferred tool."""


@dataclass(frozen=True)
class Usage:
    input: int = 0
    """All input, cached or not."""
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0


class Assembler(ABC):
    """Rebuilds a reply from its stream events, or takes it whole."""

    def __init__(self) -> None:
        self.done = False
        self.finished = False
        """The reply is whole, though its usage may be still to come."""
        self.error: Json | None = None
        self.has_output = False

    @abstractmethod
    def event(self, event: Json) -> None: ...

    @abstractmethod
    def whole(self, body: Json) -> None: ...

    @abstractmethod
    def items(self) -> list[Json]:
        """The reply as a host would send it back."""

    @abstractmethod
    def usage(self) -> Usage: ...


class Protocol(ABC):
    name: str
    history_key: str
    routes: Mapping[str, str]
    """The kind of request for each end of a path."""
    output_limit_keys: tuple[str, ...]
    held_history_keys: tuple[str, ...] = ()
    """Fields by which a request says that the provider holds part of its history."""
    schema_path: tuple[str, str]
    """The field, and the key in it, under which a request gives a schema for the reply."""
    system_key = ""
    cache_seconds = 30 * 60
    splits_replies = False
    """Whether one reply is several neighbouring items."""
    alternates = False
    """Whether some of its servers insist that the user and the model take turns."""

    @abstractmethod
    def read(self, item: Json) -> list[Entry]:
        """The messages in one item of the history."""

    @abstractmethod
    def assembler(self) -> Assembler: ...

    @abstractmethod
    def text_block(self, text: str) -> Json: ...

    def write_call(self, holder: Json, key: str, arguments: str) -> None:
        holder[key] = arguments

    def write_text(self, holder: Any, key: Any, text: str) -> None:
        """In place of a block that is not text."""
        mark = {name: value for name, value in holder[key].items() if name == "cache_control"}
        holder[key] = self.text_block(text) | mark

    def with_note(self, user: Json, note: str) -> Json:
        return user | {"content": [*self.blocks(user.get("content")), self.text_block(note)]}

    def with_note_after(self, earlier: Iterable[Json], user: Json, note: str) -> Json:
        return self.with_note(user, note)

    def with_notice(self, item: Json, role: Role, notice: str) -> Json:
        """At the end of a user message, or inside a tool result."""
        return self.with_note(item, notice)

    def appended(self, content: Any, text: str) -> Any:
        if isinstance(content, list):
            return [*content, self.text_block(text)]
        return f"{content}\n\n{text}" if content else text

    def one_call_a_reply(self, fields: Json) -> Json:
        """The fields that ask for it."""
        return {"parallel_tool_calls": False}

    def blocks(self, content: Any) -> list[Json]:
        if isinstance(content, str):
            return [self.text_block(content)] if content else []
        return list(content or ())

    def in_legal_order(self, items: list[tuple[Role, Json]]) -> list[Json]:
        """Mend what dropping messages did to the order of the rest."""
        return [item for _, item in items]

    def manual_thinking(self, fields: Json) -> bool:
        return False

    def error_body(self, message: str, status: int) -> Json:
        kind = "invalid_request_error" if status < 500 else "api_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def read_any(self, item: Json) -> list[Entry]:
        """One item of an odd shape must not cost the whole request its view."""
        try:
            return self.read(item)
        except (TypeError, LookupError, AttributeError):
            draft = Draft()
            draft.add(opaque(item | {"type": "unreadable"}))
            return [draft.entry(item, ROLES[item["role"]], string(item.get("tool_call_id")))]

    def read_all(self, items: Iterable[Json]) -> list[Entry]:
        entries: list[Entry] = []
        for entry in (entry for item in items for entry in self.read_any(item)):
            if entries and (joined := self.join(entries[-1], entry)):
                entries[-1] = joined
            else:
                entries.append(entry)
        return entries

    def join(self, first: Entry, second: Entry) -> Entry | None:
        """The two as one message, if they are pieces of one reply."""
        a, b = first.message, second.message
        if not self.splits_replies or not a.role == b.role == "assistant":
            return None
        offset = len(first.items)
        shifted = [(offset + int(at[0]), *at[1:]) if at else at for at in second.places]
        message = Message(
            "assistant", a.parts + b.parts, a.thinking + b.thinking, carries=a.carries + b.carries
        )
        return Entry(first.items + second.items, message, first.places + shifted, [])
