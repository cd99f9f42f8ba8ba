"""Anthropic Messages."""

import contextlib
from collections.abc import Container, Iterable, Sequence
from typing import Any

from unabridged.core.exact_json import read_json
from unabridged.core.model.messages import (
    COMPACTION,
    Call,
    Json,
    Media,
    Opaque,
    Role,
    Text,
    Thinking,
    value_text,
)
from unabridged.core.model.usage import Usage
from unabridged.wire.format import (
    LOADED,
    Assembler,
    Entry,
    EntryBuilder,
    Format,
    Place,
    caller,
    canonical,
    opaque,
    string,
)

_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


class Anthropic(Format):
    name = "anthropic"
    history_key = "messages"
    output_limit_keys = ("max_tokens",)
    held_history_keys = ("thread",)
    system_key = "system"
    schema_path = ("output_config", "format")
    cache_seconds = 5 * 60
    first_event = "message_start"

    def read(self, item: Json) -> list[Entry]:
        role, content = item["role"], item.get("content")
        if role not in ("user", "assistant", "system"):
            raise ValueError("unknown role")
        entries = []
        if role == "user" and isinstance(content, list):
            results = [block for block in content if block["type"] == "tool_result"]
            entries = [_result(item | {"content": [block]}) for block in results]
            if results:
                content = [block for block in content if block["type"] != "tool_result"]
                if not content:
                    return entries
                item = item | {"content": content}
        builder = EntryBuilder()
        _read_content(builder, content, (0, "content"))
        if role == "system" and item.get("clear_at") in (None, "never"):
            builder.carry_instructions()
        if config := item.get("output_config"):
            builder.add(Opaque("output_config", canonical(config)))
            builder.carries += [f"output_config:{key}" for key in config]
        return [*entries, builder.entry(item, role)]

    def write_call(self, holder: Json, key: str, arguments: str) -> None:
        is_nested = isinstance(holder[key], dict | list)
        holder[key] = read_json(arguments) if is_nested else arguments

    def with_notice(self, item: Json, role: Role, notice: str) -> Json:
        if role == "tool":
            return self._inside_result(item, notice)
        return self.with_notes(item, notice)

    def open_server_calls(self, before: set[str], items: Iterable[Json]) -> set[str]:
        blocks = [block for item in items for block in self.blocks(item.get("content"))]
        calls = {block.get("id", "") for block in blocks if block.get("type") in _SERVER_CALLS}
        return (before | calls) - {block.get("tool_use_id", "") for block in blocks}

    def with_notes_during_server_call(self, user: Json, *notes: str) -> Json:
        """Until that call has its result, a user message may hold nothing but results."""
        if {block.get("type") for block in self.blocks(user.get("content"))} == {"tool_result"}:
            return self._inside_result(user, *notes)
        return self.with_notes(user, *notes)

    def _inside_result(self, item: Json, *texts: str) -> Json:
        *before, result = item["content"]
        content = self.appended(result.get("content"), *texts)
        return item | {"content": [*before, result | {"content": content}]}

    def one_call_a_reply(self, fields: Json) -> Json:
        choice = fields.get("tool_choice") or {"type": "auto"}
        if choice.get("type") == "none":
            return {}
        return {"tool_choice": choice | {"disable_parallel_tool_use": True}}

    def manual_thinking(self, fields: Json) -> bool:
        thinking = fields.get("thinking")
        return isinstance(thinking, dict) and thinking.get("type") == "enabled"

    def in_legal_order(self, items: list[tuple[Role, Json]], gaps: Container[int]) -> list[Json]:
        """System messages stand just before a reply, or last. The host's own order stays."""
        ordered: list[Json] = []
        waiting: list[tuple[Role, Json]] = []
        is_moved = False
        for index, (role, item) in enumerate(items):
            if role == "assistant":
                ordered += self._mended(waiting) if is_moved else [each for _, each in waiting]
                waiting, is_moved = [], False
            is_moved |= bool(waiting) and index in gaps
            if waiting or (role == "system" and item.get("content")):
                waiting.append((role, item))
            else:
                ordered.append(item)
        return ordered + (self._mended(waiting) if is_moved else [each for _, each in waiting])

    def _mended(self, items: list[tuple[Role, Json]]) -> list[Json]:
        systems = [item for role, item in items if role == "system"]
        # One message has one `clear_at`.
        if len(systems) > 1 and all(each.get("clear_at") in (None, "never") for each in systems):
            systems = [self._merged(systems)]
        return [item for role, item in items if role != "system"] + systems

    def _merged(self, items: list[Json]) -> Json:
        content = [block for item in items for block in self.blocks(item.get("content"))]
        merged = {"role": "system", "content": content}
        configs = (item.get("output_config") or {} for item in items)
        if config := {key: value for each in configs for key, value in each.items()}:
            return merged | {"output_config": config}
        return merged

    def own_request(self, system: str, items: list[Json]) -> Json:
        return {"system": system, "messages": items}

    def declaration(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def no_calls(self) -> Json:
        return {"tool_choice": {"type": "none"}}

    def result_items(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": c.id, "content": text} for c, text in results
        ]
        return [{"role": "user", "content": blocks}]

    def assembler(self) -> Assembler:
        return _Assembler()

    def stop_reason(self, body: Json) -> object:
        return body.get("stop_reason")

    def error_body(self, message: str, status: int) -> Json:
        kind = {
            400: "invalid_request_error",
            401: "authentication_error",
            403: "permission_error",
            404: "not_found_error",
            413: "request_too_large",
            429: "rate_limit_error",
        }.get(status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}


def _result(item: Json) -> Entry:
    block = item["content"][0]
    builder = EntryBuilder()
    _read_content(builder, block.get("content"), (0, "content", 0, "content"))
    return builder.entry(item, "tool", string(block["tool_use_id"]), bool(block.get("is_error")))


def _read_content(builder: EntryBuilder, content: Any, place: Place) -> None:
    if isinstance(content, str):
        builder.add(Text(content), place)
        return
    for index, block in enumerate(content or ()):
        here = (*place, index)
        match block["type"]:
            case "text":
                builder.add(Text(string(block["text"])), (*here, "text"))
            case "thinking" | "redacted_thinking":
                signature = string(block.get("signature") or block.get("data"))
                builder.think(Thinking(string(block.get("thinking")), signature, True), here)
            case "tool_use":
                text = value_text(block.get("input", {}))
                call = Call(string(block["id"]), string(block["name"]), text, caller(block))
                builder.add(call, (*here, "input"))
            case "document" if block["source"].get("type") == "text":
                builder.add(Text(string(block["source"]["data"])), (*here, "source", "data"))
            case "image" | "document" if block["source"].get("type") != "content":
                builder.add(Media(block["type"], _source(block["source"])), here)
            case _:
                ids = string(block.get("id")), string(block.get("tool_use_id"))
                builder.add(opaque(block, id=ids[0], answers=ids[1], is_content=not ids[1]), here)
                builder.carries += _carried(block)


def _source(source: Json) -> str:
    if source.get("type") == "base64":
        return f"data:{source.get('media_type')};base64,{source['data']}"
    return string(source.get("url") or source.get("file_id"))


def _carried(block: Json) -> list[str]:
    match block:
        case {"type": "compaction", "content": str()}:
            return [COMPACTION]
        case {"type": "tool_reference", "tool_name": name}:
            return [f"{LOADED}{name}"]
        case {"content": {"tool_references": list(references)}}:
            return [name for reference in references for name in _carried(reference)]
        case {"type": "tool_addition" | "tool_removal" as change, "tool": dict(tool)}:
            named = tool.get("definition") or tool
            name = named.get("name") or canonical(named)
            if change == "tool_removal":
                return [f"removed:{name}"]
            # Adding a tool again undoes its removal, but may rely on an earlier definition.
            return [f"{'defined:' if 'definition' in tool else LOADED}{name}", f"removed:{name}"]
    return []


class _Assembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._usage = dict(event["message"].get("usage") or {})
            case "content_block_start":
                self.has_output = True
                self._blocks[event["index"]] = event["content_block"]
                self._pieces[event["index"]] = {}
            case "content_block_stop" if event.get("incomplete"):
                del self._blocks[event["index"]]
            case "content_block_delta":
                self._delta(event["index"], event["delta"])
            case "message_delta":
                latest = event.get("usage") or {}
                self._usage |= {key: value for key, value in latest.items() if value is not None}
            case "message_stop":
                self.done = True
            case "error":
                self.error = event

    def _delta(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        if "citation" in delta:
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])
        for key, value in delta.items():
            if key in ("text", "thinking", "partial_json"):
                self._pieces[index].setdefault(key, []).append(string(value))
            elif key != "type" and isinstance(value, str):
                # A signature or a summary comes whole, and a later one replaces it.
                block[key] = value

    def whole(self, body: Json) -> None:
        self._blocks = dict(enumerate(body.get("content") or ()))
        self._usage = body.get("usage") or {}
        self.done = True

    def items(self) -> list[Json]:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for index, block in blocks.items():
            for key, pieces in self._pieces.get(index, {}).items():
                if key == "partial_json":
                    with contextlib.suppress(ValueError):
                        block["input"] = read_json("".join(pieces))
                else:
                    block[key] = (block.get(key) or "") + "".join(pieces)
        return [{"role": "assistant", "content": list(blocks.values())}] if blocks else []

    def usage(self) -> Usage:
        # With server tools the totals add up several calls; the last one is the context.
        iterations = self._usage.get("iterations") or ()
        calls = [each for each in iterations if each["type"] in ("message", "fallback_message")]
        usage = calls[-1] if calls else self._usage
        read = usage.get("cache_read_input_tokens") or 0
        written = usage.get("cache_creation_input_tokens") or 0
        total = (usage.get("input_tokens") or 0) + read + written
        for_an_hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
        return Usage(total, read, written, self._usage.get("output_tokens") or 0, for_an_hour)
