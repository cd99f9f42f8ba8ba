"""OpenAI Chat Completions, and the servers compatible with it."""

from types import MappingProxyType
from typing import Any

from unabridged.core.model.messages import Call, Json, Thinking
from unabridged.wire.openai import read_content, read_usage
from unabridged.wire.protocol import (
    ROLES,
    Assembler,
    Draft,
    Entry,
    Protocol,
    Usage,
    canonical,
    string,
)


class Chat(Protocol):
    name = "chat"
    history_key = "messages"
    routes = MappingProxyType({"/chat/completions": "turn"})
    output_limit_keys = ("max_completion_tokens", "max_tokens")
    schema_path = ("response_format", "json_schema")
    alternates = True

    def read(self, item: Json) -> list[Entry]:
        role = ROLES[item["role"]]
        draft = Draft()
        read_content(draft, item.get("content"), (0, "content"))
        for index, call in enumerate(item.get("tool_calls") or ()):
            kind, key = ("custom", "input") if "custom" in call else ("function", "arguments")
            _read_call(
                draft, string(call.get("id")), call[kind], (0, "tool_calls", index, kind, key)
            )
        if call := item.get("function_call"):
            _read_call(draft, "", call, (0, "function_call", "arguments"))
        _read_thinking(draft, item)
        if isinstance(refusal := item.get("refusal"), str):
            draft.refusal = refusal
        if role == "system":
            draft.carry_instructions()
        return [draft.entry(item, role, string(item.get("tool_call_id")))]

    def assembler(self) -> Assembler:
        return _Assembler()

    def text_block(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def with_note(self, user: Json, note: str) -> Json:
        """The note joins the text itself: some servers take nothing but a string."""
        match user.get("content"):
            case None:
                return user | {"content": note}
            case str(text):
                return user | {"content": f"{text}\n\n{note}"}
            case [*before, {"type": "text", "text": text} as last]:
                return user | {"content": [*before, {**last, "text": f"{text}\n\n{note}"}]}
        return super().with_note(user, note)


def _read_call(draft: Draft, call_id: str, call: Json, place: tuple[Any, ...]) -> None:
    given = call.get(place[-1]) or ""
    arguments = given if isinstance(given, str) else canonical(given)
    draft.add(Call(call_id, string(call.get("name")), arguments), place)


def _read_thinking(draft: Draft, item: Json) -> None:
    # Gateways relay Claude's signed thinking in these two fields, still bound to its prefix.
    for key in ("reasoning_details", "thinking_blocks"):
        for index, block in enumerate(item.get(key) or ()):
            text = block.get("text") or block.get("summary") or block.get("thinking")
            signature = string(block.get("signature") or block.get("data"))
            bound = key == "thinking_blocks" or "anthropic" in string(block.get("format"))
            draft.think(Thinking(string(text), signature, bound), (0, key, index))
    text = item.get("reasoning_content") or item.get("reasoning")
    if isinstance(text, str) and not draft.thinking:
        draft.think(Thinking(text))


class _Assembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._usage: Json = {}

    def event(self, event: Json) -> None:
        self._usage = event.get("usage") or self._usage
        if event.get("error"):
            self.error = event
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                self.has_output = True
                _accumulate(self._message, choice.get("delta") or {})
                self.finished |= bool(choice.get("finish_reason"))

    def whole(self, body: Json) -> None:
        if body.get("error"):
            self.error = body
            return
        self._message = body["choices"][0]["message"]
        self._usage = body.get("usage") or {}
        self.done = True

    def items(self) -> list[Json]:
        return [self._message | {"role": "assistant"}] if self._message else []

    def usage(self) -> Usage:
        return read_usage(self._usage, "prompt_tokens", "completion_tokens")


_REPEATED_WHOLE = ("role", "type", "id", "name", "format")


def _accumulate(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        if isinstance(value, dict):
            _accumulate(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            for piece in value:
                _accumulate(_element(whole.setdefault(key, []), piece), piece)
        elif isinstance(value, str) and key not in _REPEATED_WHOLE:
            whole[key] = whole.get(key, "") + value
        elif value not in (None, ""):
            whole[key] = value


def _element(elements: list[Json], piece: Json) -> Json:
    """Some servers give every call the same index, or none, so a new id also starts an element."""
    for element in reversed(elements):
        same_id = not piece.get("id") or piece["id"] == element.get("id")
        if same_id and element.get("index") == piece.get("index"):
            return element
    elements.append({})
    return elements[-1]
