"""Gemini's generateContent, on Google's own API and on Vertex.

Its keys come in camelCase or in snake_case. A call's id is optional, and hosts add and drop ids
afterwards, so in the log a call is known by its name and its place among its namesakes: `read:0`.
"""

import functools
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from unabridged.core.exact_json import read_json
from unabridged.core.model.messages import Call, Json, Media, Role, Text, Thinking, value_text
from unabridged.core.model.usage import Usage
from unabridged.dialects.gemini import call_id, only_text, response_text, with_numbered_calls
from unabridged.dialects.words import is_snapshot
from unabridged.wire.format import Assembler, Entry, EntryBuilder, Format, Place, opaque, string

_ANSWERS = "unabridged_answers"
"""The log reads a result alone, so its item names its call by this key. It is never sent."""
# Hosts put this where a signature is missing.
_NO_SIGNATURE = "skip_thought_signature_validator"
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    413: "INVALID_ARGUMENT",
    429: "RESOURCE_EXHAUSTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
}


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", name).lower()


def key_of(holder: Json, name: str) -> str:
    """The name as the holder spells it."""
    return _snake_case(name) if holder.get(_snake_case(name)) is not None else name


def field(holder: Any, *path: str) -> Any:
    for name in path:
        holder = holder.get(key_of(holder, name)) if isinstance(holder, dict) else None
    return holder


class Gemini(Format):
    name = "gemini"
    history_key = "contents"
    content_key = "parts"
    envelope_keys = ("generateContentRequest", "generate_content_request")
    held_history_keys = ("cachedContent", "cached_content")
    system_key = "systemInstruction"
    cache_seconds = 5 * 60
    # Google's SDKs keep each chunk of a stream as an item of its own.
    splits_replies = True
    alternates = True
    pairs_by_order = True
    takes_one_for_a_list = True

    # The fields beside the history

    def system_text(self, fields: Json) -> str:
        return "\n".join(str(field(part, "text") or "") for part in self._system_parts(fields))

    def with_system(self, fields: Json, text: str) -> Json:
        parts = [*self._system_parts(fields), self.text_block(text)]
        return {key_of(fields, self.system_key): {"parts": parts}}

    def _system_parts(self, fields: Json) -> list[Json]:
        return self.blocks(field(fields, self.system_key, "parts"))

    def output_limit(self, fields: Json) -> object:
        return field(fields, "generationConfig", "maxOutputTokens")

    def reply_schema(self, fields: Json) -> object:
        config = field(fields, "generationConfig")
        schema = field(config, "responseSchema") or field(config, "responseJsonSchema")
        return schema or field(config, "responseMimeType") not in (None, "text/plain")

    def forces_call(self, fields: Json) -> bool:
        return str(field(fields, "toolConfig", "functionCallingConfig", "mode")).upper() == "ANY"

    def tools(self, fields: Json) -> list[Json]:
        groups = super().tools(fields)
        return [t for each in groups for t in field(each, "functionDeclarations") or [each]]

    def one_call_a_reply(self, fields: Json) -> Json:
        return {}

    # Reading the history

    def role_of(self, item: Json) -> Role:
        return "assistant" if item.get("role") in ("model", "assistant") else "user"

    def read(self, item: Json) -> list[Entry]:
        item = item | {"parts": self.blocks(item["parts"])}
        has_calls = any(field(part, "functionCall") for part in item["parts"])
        role = "assistant" if has_calls and not item.get("role") else self.role_of(item)
        results: list[Json] = []
        rest: list[Json] = []
        for part in item["parts"]:
            is_result = role == "user" and field(part, "functionResponse")
            (results if is_result else rest).append(part)
        entries = [_result(item | {"parts": [part]}) for part in results]
        if results and not rest:
            return entries
        builder = EntryBuilder()
        for index, part in enumerate(rest):
            _read_part(builder, part, (0, "parts", index))
        entry = builder.entry(item | {"parts": rest}, role)
        return [*entries, _numbered(entry) if has_calls else entry]

    def join(self, first: Entry, second: Entry) -> Entry | None:
        """Gemini CLI puts its draft of a summary straight after the history's last reply."""
        return None if is_snapshot(second.message.text) else super().join(first, second)

    def one_reply(self, pieces: list[Entry]) -> Entry:
        return _numbered(super().one_reply(pieces))

    def paired(self, entries: list[Entry], earlier: Iterable[Entry]) -> list[Entry]:
        """A result answers the call with its id, or else the first open one with its name."""
        if entries[0].message.role != "tool":
            return entries
        answered: set[str] = set()
        calls: Sequence[Call] = ()
        for entry in earlier:
            if entry.message.role == "assistant":
                calls = entry.message.calls
                break
            answered.add(entry.message.call_id)
        waiting: dict[tuple[str, str], deque[Call]] = {}
        for call in calls:
            for sent_id in {call.sent_id, ""}:
                waiting.setdefault((call.name, sent_id), deque()).append(call)

        def answering(entry: Entry) -> Entry:
            result = field(entry.items[0]["parts"][0], "functionResponse")
            for sent_id in (str(result.get("id") or ""), ""):
                queue = waiting.get((result["name"], sent_id))
                while queue:
                    if (name := queue.popleft().id) not in answered:
                        answered.add(name)
                        return _result(entry.items[0] | {_ANSWERS: name})
            return entry

        return [answering(each) if each.message.role == "tool" else each for each in entries]

    # Writing it

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def user_item(self, text: str) -> Json:
        return {"role": "user", "parts": [self.text_block(text)]}

    def blocks(self, content: Any) -> list[Json]:
        """A list of one may be given as that one."""
        return [content] if isinstance(content, dict) else super().blocks(content)

    def takes_notes(self, item: Json) -> bool:
        return self.role_of(item) == "user" and "parts" in item

    def packed(self, messages: list[list[Json]]) -> list[Json]:
        items = super().packed(messages)
        return [{key: value for key, value in each.items() if key != _ANSWERS} for each in items]

    def write_call(self, holder: Json, key: str, arguments: str) -> None:
        holder[key] = read_json(arguments)

    def write_string(self, holder: Any, key: Any, text: str) -> None:
        """A result is an object, so what stands for a whole one is too."""
        if isinstance(whole := holder[key], dict):
            holder[key] = {"error" if whole.get("error") else "output": text}
        else:
            holder[key] = text

    def after_edit(self, item: Json) -> Json:
        """A result's own parts hold only media, so text in their place joins the response."""
        result = field(item["parts"][0], "functionResponse") if item.get("parts") else None
        if result and (parts := result.pop("parts", None)):
            for part in parts:
                if text := part.get("text"):
                    _add_to_response(result, text)
                else:
                    result.setdefault("parts", []).append(part)
        return item

    def with_notice(self, item: Json, role: Role, notice: str) -> Json:
        if role != "tool":
            return self.with_notes(item, notice)
        (part,) = item["parts"]
        result = dict(field(part, "functionResponse"))
        _add_to_response(result, notice)
        return item | {"parts": [part | {key_of(part, "functionResponse"): result}]}

    # Requests of our own

    def own_request(self, system: str, items: list[Json]) -> Json:
        return self.with_system({}, system) | {"contents": items}

    def limit_output(self, tokens: int, key: str, server: str) -> Json:
        return {"generationConfig": {"maxOutputTokens": tokens}}

    def declaration(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "parametersJsonSchema": schema}

    def declarations(self, tools: Sequence[Json]) -> list[Json]:
        return [{"functionDeclarations": super().declarations(tools)}]

    def no_calls(self) -> Json:
        return {"toolConfig": {"functionCallingConfig": {"mode": "NONE"}}}

    def result_items(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        parts = []
        for call, text in results:
            result = {"name": call.name, "response": {"output": text}}
            result |= {"id": call.sent_id} if call.sent_id else {}
            parts.append({"functionResponse": result})
        return [{"role": "user", "parts": parts}]

    # Replies

    def assembler(self) -> Assembler:
        return _Assembler()

    def stop_reason(self, body: Json) -> object:
        return field(_candidate(body), "finishReason")

    def is_cut_off(self, body: Json) -> bool:
        return self.stop_reason(body) not in (None, "STOP") or _is_blocked(body)

    def error_body(self, message: str, status: int) -> Json:
        name = _STATUSES.get(status, "INTERNAL")
        return {"error": {"code": status, "message": message, "status": name}}


def _read_part(builder: EntryBuilder, part: Json, place: Place) -> None:
    signature = string(field(part, "thoughtSignature")).removeprefix(_NO_SIGNATURE)
    thought = string(part.get("text")) if part.get("thought") else ""
    if thought or signature:
        builder.think(Thinking(thought, signature))
    if call := field(part, "functionCall"):
        name, arguments = string(call["name"]), value_text(call.get("args") or {})
        # Google asks that a signed part come back as it was.
        read = Call("", name, arguments, is_sealed=bool(signature), sent_id=string(call.get("id")))
        builder.add(read, (*place, key_of(part, "functionCall"), "args"))
    elif media := _media(part):
        builder.add(media, place)
    elif part.get("text") and not thought:
        builder.add(Text(string(part["text"])), (*place, "text"))
    elif other := {key: value for key, value in part.items() if _is_unread(key, value)}:
        builder.add(replace(opaque(other), kind=next(iter(other))), place)


def _is_unread(key: str, value: object) -> bool:
    return value is not None and key != "text" and not key.startswith("thought")


def _media(part: Json) -> Media | None:
    if not (given := field(part, "inlineData") or field(part, "fileData")):
        return None
    media_type = string(field(given, "mimeType"))
    # The provider takes both alphabets of base64, and Google's Python SDK writes the rarer.
    data = string(given.get("data")).replace("-", "+").replace("_", "/")
    source = string(field(given, "fileUri")) or f"data:{media_type};base64,{data}"
    # A response can refer to a part by its name, and a signature must stay on its part.
    can_go = not (field(given, "displayName") or field(part, "thoughtSignature"))
    return Media.of_type(media_type, source, can_go)


def _numbered(reply: Entry) -> Entry:
    return replace(reply, message=with_numbered_calls(reply.message))


def _result(item: Json) -> Entry:
    (part,) = item["parts"]
    key, builder = key_of(part, "functionResponse"), EntryBuilder()
    result, place = part[key], (0, "parts", 0, key)
    response = result.get("response") or {}
    if response:
        only = only_text(response)
        inside = ("response", only) if only else ("response",)
        builder.add(Text(response_text(response)), (*place, *inside))
    for index, inner in enumerate(result.get("parts") or ()):
        _read_part(builder, inner, (*place, "parts", index))
    answers = item.get(_ANSWERS) or call_id(string(result["name"]), 0)
    return builder.entry(item, "tool", answers, bool(response.get("error")))


def _add_to_response(result: Json, text: str) -> None:
    response = result.get("response") or {}
    key = only_text(response) or "notice"
    earlier = [value_text(response[key])] if response.get(key) else []
    result["response"] = response | {key: "\n\n".join([*earlier, text])}


def _candidate(body: Json) -> Json:
    """A host that asks for several goes on with the first, as a rule."""
    return next((each for each in body.get("candidates") or () if not each.get("index")), {})


def _is_blocked(body: Json) -> bool:
    return bool(field(body, "promptFeedback", "blockReason"))


class _Assembler(Assembler):
    """Each event is a whole response, with the parts that are new."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[Json] = []

    def event(self, event: Json) -> None:
        # No event merely opens the stream, so a second try's cannot follow any.
        self.has_output = True
        self._usage |= field(event, "usageMetadata") or {}
        candidate = _candidate(event)
        self._parts += field(candidate, "content", "parts") or ()
        self.finished |= bool(field(candidate, "finishReason")) or _is_blocked(event)

    def whole(self, body: Json) -> None:
        self.event(body)
        self.done = self.finished or bool(self._parts)

    def items(self) -> list[Json]:
        parts: list[Json] = []
        for (is_text, _), group in groupby(self._parts, _kind_of_text):
            run = list(group)
            if is_text:
                whole = {key: value for piece in run for key, value in piece.items()}
                run = [whole | {"text": "".join(piece["text"] for piece in run)}]
            parts += run
        return [{"role": "model", "parts": parts}] if parts else []

    def usage(self) -> Usage:
        prompt, cached, reply, thoughts = (
            field(self._usage, f"{name}TokenCount") or 0
            for name in ("prompt", "cachedContent", "candidates", "thoughts")
        )
        return Usage(prompt, cached, 0, reply + thoughts)


def _kind_of_text(part: Json) -> tuple[bool, bool]:
    is_text = isinstance(part.get("text"), str) and not field(part, "functionCall")
    return is_text, bool(part.get("thought"))
