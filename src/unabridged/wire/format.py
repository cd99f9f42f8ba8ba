"""The shape of a protocol's bodies, whatever path they take, and what all formats build on."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

from unabridged.core.exact_json import write_json
from unabridged.core.model.cuts import INSTRUCTION
from unabridged.core.model.identity import own_key
from unabridged.core.model.messages import Call, Json, Message, Opaque, Part, Role, Thinking
from unabridged.core.model.usage import Usage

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
    return write_json(value, sort_keys=True, separators=(",", ":"))


def encode(value: Any) -> bytes:
    # A lone surrogate can stand only inside a JSON string, where its backslash form is its escape.
    text = write_json(value, separators=(",", ":"))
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
    """What goes when its thinking is left out."""

    @cached_property
    def key(self) -> str:
        return own_key(self.message)


@dataclass
class EntryBuilder:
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
        if place and (thinking.bound or thinking.signature):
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

# One list for all formats, since gateways pass one provider's reason on in another's format.
_STOPPED_EARLY = (
    *("max_tokens", "model_context_window_exceeded", "refusal", "pause_turn", "server_timeout"),
    *("length", "content_filter", "incomplete", "cancelled"),
)


class Assembler(ABC):
    """Rebuilds a reply from its stream events, or takes it whole."""

    def __init__(self) -> None:
        self.done = False
        self.finished = False
        """The reply is whole, though its usage may be still to come."""
        self.error: Json | None = None
        self.has_output = False
        """Some of the reply itself has come, beyond the events that open a stream."""
        self._usage: Json = {}

    @abstractmethod
    def event(self, event: Json) -> None: ...

    @abstractmethod
    def whole(self, body: Json) -> None: ...

    @abstractmethod
    def items(self) -> list[Json]:
        """The reply as a host would send it back."""

    @abstractmethod
    def usage(self) -> Usage: ...


class Format(ABC):
    name: str
    """The protocol's name."""
    history_key: str
    content_key = "content"
    """Where an item of the history has its blocks."""
    envelope_keys: tuple[str, ...] = ()
    """Fields that can hold the whole request, history and all."""
    output_limit_keys: tuple[str, ...] = ()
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
    pairs_by_order = False
    """Whether the call that a result answers depends on the items before it."""
    takes_one_for_a_list = False
    """Whether a history of one item may be given as that item."""
    first_event = ""
    """The type of the event that opens a stream, which a host must get only once."""

    # The fields beside the history

    def system_text(self, fields: Json) -> str:
        """The system prompt, where it stands outside the history."""
        given = fields.get(self.system_key) or ""
        if isinstance(given, list):
            return "\n".join(str(b.get("text", "") if isinstance(b, dict) else b) for b in given)
        return str(given)

    def with_system(self, fields: Json, text: str) -> Json:
        """The system prompt's field, with this text added to it."""
        return {self.system_key: self.appended(fields.get(self.system_key), text)}

    def output_limit(self, fields: Json) -> object:
        limits = (fields.get(key) for key in self.output_limit_keys)
        return next((limit for limit in limits if isinstance(limit, int) and limit >= 0), None)

    def reply_schema(self, fields: Json) -> object:
        outer, inner = self.schema_path
        given = fields.get(outer)
        schema = given.get(inner) if isinstance(given, dict) else None
        return None if schema == {"type": "text"} else schema

    def forces_call(self, fields: Json) -> bool:
        choice = fields.get("tool_choice") or "auto"
        kind = choice.get("type") if isinstance(choice, dict) else choice
        return kind not in ("auto", "none", "allowed_tools")

    def tools(self, fields: Json) -> list[Json]:
        given = fields.get("tools") or fields.get("functions")
        return [tool for tool in given if isinstance(tool, dict)] if isinstance(given, list) else []

    # The history

    @abstractmethod
    def read(self, item: Json) -> list[Entry]:
        """The messages in one item of the history."""

    def paired(self, entries: list[Entry], earlier: Iterable[Entry]) -> list[Entry]:
        """Gives a result its call's id, if it names none. `earlier` runs from the latest back."""
        return entries

    def text_block(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def user_item(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def packed(self, messages: list[list[Json]]) -> list[Json]:
        """Messages that came in one item go back into one."""
        if len(messages) == 1:
            return messages[0]
        content = [block for (item,) in messages for block in item[self.content_key]]
        return [messages[0][0] | {self.content_key: content}]

    def write_string(self, holder: Any, key: Any, text: str) -> None:
        holder[key] = text

    def write_call(self, holder: Json, key: str, arguments: str) -> None:
        holder[key] = arguments

    def write_text(self, holder: Any, key: Any, text: str) -> None:
        """In place of a block that is not text."""
        mark = {name: value for name, value in holder[key].items() if name == "cache_control"}
        holder[key] = self.text_block(text) | mark

    def after_edit(self, item: Json) -> Json:
        """Mends a copy of an item that has been written to."""
        return item

    def takes_notes(self, item: Json) -> bool:
        roles = ("user", "tool") if self.alternates else ("user",)
        return item.get("role") in roles and "content" in item

    def with_notes(self, user: Json, *notes: str) -> Json:
        blocks = self.blocks(user.get(self.content_key))
        return user | {self.content_key: [*blocks, *map(self.text_block, notes)]}

    def open_server_calls(self, before: set[str], items: Iterable[Json]) -> set[str]:
        """The calls of the provider's own tools that still lack a result after these items."""
        return set()

    def with_notes_during_server_call(self, user: Json, *notes: str) -> Json:
        return self.with_notes(user, *notes)

    def with_notice(self, item: Json, role: Role, notice: str) -> Json:
        """At the end of a user message, or inside a tool result."""
        return self.with_notes(item, notice)

    def appended(self, content: Any, *texts: str) -> Any:
        if isinstance(content, list):
            return [*content, *map(self.text_block, texts)]
        return "\n\n".join([str(content), *texts] if content else texts)

    def one_call_a_reply(self, fields: Json) -> Json:
        """The fields that ask the model for at most one call in each reply."""
        return {"parallel_tool_calls": False}

    def blocks(self, content: Any) -> list[Json]:
        if isinstance(content, str):
            return [self.text_block(content)] if content else []
        return list(content or ())

    def in_legal_order(self, items: list[tuple[Role, Json]], gaps: Container[int]) -> list[Json]:
        """Mend what dropping messages did. The items at `gaps` have a new predecessor."""
        return [item for _, item in items]

    def for_model(self, model: str) -> "Format":
        """The format as it is to be read for this model."""
        return self

    def manual_thinking(self, fields: Json) -> bool:
        return False

    def read_any(self, item: Json) -> list[Entry]:
        """One item of an odd shape must not cost the whole request its view."""
        try:
            return self.read(item)
        except (TypeError, LookupError, AttributeError):
            builder, role = EntryBuilder(), self.role_of(item)
            builder.add(opaque(item | {"type": "unreadable"}))
            call_id = item.get("tool_call_id") or item.get("call_id") if role == "tool" else ""
            return [builder.entry(item, role, str(call_id or ""))]

    def role_of(self, item: Json) -> Role:
        return ROLES[item["role"]]

    def read_all(self, items: Iterable[Json]) -> list[Entry]:
        entries: list[Entry] = []
        pieces = (entry for item in items for entry in self.read_any(item))
        for are_pieces, group in groupby(pieces, self._is_piece_of_reply):
            run = list(group)
            for entry in [self.one_reply(run)] if are_pieces and len(run) > 1 else run:
                entries += self.paired([entry], reversed(entries))
        return entries

    def read_stored(self, items: list[Json]) -> Message:
        """The log's items are one message, even if they would now be read as several."""
        first, *rest = self.read_all(items)
        return self.one_reply([first, *rest]).message if rest else first.message

    def join(self, first: Entry, second: Entry) -> Entry | None:
        """The two as one message, if they are pieces of one reply."""
        if self._is_piece_of_reply(first) and self._is_piece_of_reply(second):
            return self.one_reply([first, second])
        return None

    def one_reply(self, pieces: list[Entry]) -> Entry:
        items: list[Json] = []
        places: list[Place] = []
        bound: list[Place] = []
        for piece in pieces:
            bound += [(len(items) + int(at[0]), *at[1:]) for at in piece.bound_places]
            places += [(len(items) + int(at[0]), *at[1:]) if at else at for at in piece.places]
            items += piece.items
        message = Message(
            "assistant",
            tuple(part for piece in pieces for part in piece.message.parts),
            tuple(thinking for piece in pieces for thinking in piece.message.thinking),
            carries=tuple(name for piece in pieces for name in piece.message.carries),
        )
        return Entry(items, message, places, bound)

    def _is_piece_of_reply(self, entry: Entry) -> bool:
        return self.splits_replies and entry.message.role == "assistant"

    # Requests of our own

    @abstractmethod
    def own_request(self, system: str, items: list[Json]) -> Json:
        """The fields that hold the system prompt and the history."""

    @abstractmethod
    def declaration(self, name: str, description: str, schema: Json) -> Json:
        """One tool, as a request describes it."""

    def declarations(self, tools: Sequence[Json]) -> list[Json]:
        """A request's `tools`."""
        return [self.declaration(t["name"], t["description"], t["schema"]) for t in tools]

    @abstractmethod
    def result_items(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        """The items that answer a reply's calls, each with its text."""

    def no_calls(self) -> Json:
        """The fields that forbid the model to call the declared tools."""
        return {"tool_choice": "none"}

    def limit_output(self, tokens: int, key: str, server: str) -> Json:
        """`key` is the one that the host itself uses, if any."""
        return {key or self.output_limit_keys[0]: tokens}

    # Replies

    @abstractmethod
    def assembler(self) -> Assembler: ...

    @abstractmethod
    def stop_reason(self, body: Json) -> object: ...

    def is_cut_off(self, body: Json) -> bool:
        return self.stop_reason(body) in _STOPPED_EARLY

    def error_body(self, message: str, status: int) -> Json:
        kind = "invalid_request_error" if status < 500 else "api_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}
