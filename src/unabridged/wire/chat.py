"""OpenAI Chat Completions, and the servers compatible with it."""

from collections.abc import Sequence
from io import StringIO
from typing import Any

from unabridged.core.model.messages import Call, Json, Thinking
from unabridged.core.model.usage import Usage
from unabridged.wire.format import (
    ROLES,
    Assembler,
    Entry,
    EntryBuilder,
    Format,
    canonical,
    string,
)
from unabridged.wire.openai import read_content, read_usage


class Chat(Format):
    name = "chat"
    history_key = "messages"
    output_limit_keys = ("max_completion_tokens", "max_tokens")
    schema_path = ("response_format", "json_schema")
    alternates = True

    def read(self, item: Json) -> list[Entry]:
        role = ROLES[item["role"]]
        builder = EntryBuilder()
        read_content(builder, item.get("content"), (0, "content"))
        for index, call in enumerate(item.get("tool_calls") or ()):
            kind, key = ("custom", "input") if "custom" in call else ("function", "arguments")
            place = (0, "tool_calls", index, kind, key)
            _read_call(builder, string(call.get("id")), call[kind], place)
        if call := item.get("function_call"):
            _read_call(builder, "", call, (0, "function_call", "arguments"))
        _read_thinking(builder, item)
        if isinstance(refusal := item.get("refusal"), str):
            builder.refusal = refusal
        if role == "system":
            builder.carry_instructions()
        return [builder.entry(item, role, string(item.get("tool_call_id")))]

    def with_notes(self, user: Json, *notes: str) -> Json:
        """They join the text itself: some servers take nothing but a string."""
        note = "\n\n".join(notes)
        match user.get("content"):
            case None:
                return user | {"content": note}
            case str(text):
                return user | {"content": f"{text}\n\n{note}"}
            case [*before, {"type": "text", "text": text} as last]:
                return user | {"content": [*before, {**last, "text": f"{text}\n\n{note}"}]}
        return super().with_notes(user, note)

    def own_request(self, system: str, items: list[Json]) -> Json:
        return {"messages": [{"role": "system", "content": system}, *items]}

    def declaration(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}

    def result_items(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": c.id, "content": text} for c, text in results]

    def limit_output(self, tokens: int, key: str, server: str) -> Json:
        return {key or ("max_completion_tokens" if "openai" in server else "max_tokens"): tokens}

    def assembler(self) -> Assembler:
        return _Assembler()

    def stop_reason(self, body: Json) -> object:
        return body["choices"][0].get("finish_reason")


def _read_call(builder: EntryBuilder, call_id: str, call: Json, place: tuple[Any, ...]) -> None:
    given = call.get(place[-1]) or ""
    arguments = given if isinstance(given, str) else canonical(given)
    builder.add(Call(call_id, string(call.get("name")), arguments), place)


def _read_thinking(builder: EntryBuilder, item: Json) -> None:
    # Gateways relay Claude's signed thinking in these two fields, still bound to its prefix.
    for key in ("reasoning_details", "thinking_blocks"):
        for index, block in enumerate(item.get(key) or ()):
            text = block.get("text") or block.get("summary") or block.get("thinking")
            signature = string(block.get("signature") or block.get("data"))
            bound = key == "thinking_blocks" or "anthropic" in string(block.get("format"))
            builder.think(Thinking(string(text), signature, bound), (0, key, index))
    text = item.get("reasoning_content") or item.get("reasoning")
    if isinstance(text, str) and not builder.thinking:
        builder.think(Thinking(text))


class _Assembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}

    def event(self, event: Json) -> None:
        self._usage = event.get("usage") or self._usage
        for choice in event.get("choices") or ():
            if choice.get("error"):
                self.error = choice
            elif not choice.get("index"):
                delta = choice.get("delta") or {}
                self.has_output |= any(value for key, value in delta.items() if key != "role")
                _accumulate(self._message, delta)
                self.finished |= bool(choice.get("finish_reason"))

    def whole(self, body: Json) -> None:
        if body["choices"][0].get("error"):
            self.error = body["choices"][0]
            return
        self._message = body["choices"][0]["message"]
        self._usage = body.get("usage") or {}
        self.done = True

    def items(self) -> list[Json]:
        return [_as_json(self._message) | {"role": "assistant"}] if self._message else []

    def usage(self) -> Usage:
        return read_usage(self._usage, "prompt_tokens", "completion_tokens")


_REPEATED_WHOLE = ("role", "type", "id", "name", "format")


class _Elements:
    """A list whose elements come in pieces, as a reply's calls do."""

    def __init__(self) -> None:
        self.elements: list[Json] = []
        self._latest: dict[tuple[object, object], Json] = {}
        """By index and id. For a piece that has no id, also by index alone."""

    def element_of(self, piece: Json) -> Json:
        """Some servers give every call the same index, or none, so a new id also starts one."""
        index = piece.get("index")
        key = index, piece.get("id") or None
        if key not in self._latest:
            self.elements.append({})
            self._latest[key] = self._latest[index, None] = self.elements[-1]
        return self._latest[key]


def _accumulate(whole: Json, delta: Json) -> None:
    """Texts grow in buffers: adding to a string would copy all of it for every delta."""
    for key, value in delta.items():
        if isinstance(value, dict):
            _accumulate(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            for piece in value:
                _accumulate(whole.setdefault(key, _Elements()).element_of(piece), piece)
        elif isinstance(value, str) and key not in _REPEATED_WHOLE:
            whole.setdefault(key, StringIO()).write(value)
        elif value not in (None, ""):
            whole[key] = value


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, _Elements):
        return [_as_json(each) for each in value.elements]
    return value.getvalue() if isinstance(value, StringIO) else value
