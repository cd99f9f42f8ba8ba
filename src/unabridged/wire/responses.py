"""OpenAI Responses. It has dozens of item types, so those not named here are read by shape."""

import re
from collections.abc import Sequence
from typing import Any

from unabridged.core.model.messages import (
    COMPACTION,
    Call,
    Json,
    Media,
    Role,
    Thinking,
    stable_hash,
)
from unabridged.core.model.usage import Usage
from unabridged.dialects.responses import qualified_name
from unabridged.wire.format import (
    LOADED,
    ROLES,
    Assembler,
    Entry,
    EntryBuilder,
    Format,
    caller,
    canonical,
    opaque,
    string,
)
from unabridged.wire.openai import read_content, read_usage

_THINKING_BLOCKS = re.compile(r'\[\{"type": ?"(?:redacted_)?thinking"')
_KNOWN_WITHOUT_ID = ("message", "function_call", "custom_tool_call")
_ROLES_BY_TYPE: dict[str, Role] = {
    "additional_tools": "system",
    "agent_message": "user",
    "compaction": "system",
    "compaction_trigger": "system",
    "configuration_update": "system",
    "current_time_reminder": "system",
    "mcp_approval_response": "tool",
    "reasoning_deadline": "system",
}


class Responses(Format):
    name = "responses"
    history_key = "input"
    output_limit_keys = ("max_output_tokens",)
    held_history_keys = ("previous_response_id", "conversation")
    schema_path = ("text", "format")
    system_key = "instructions"
    splits_replies = True
    first_event = "response.created"

    def __init__(self, is_claude: bool = False) -> None:
        self.is_claude = is_claude
        """Gateways relay its signed thinking as reasoning items, still bound to their prefix."""

    def for_model(self, model: str) -> Format:
        return _FOR_CLAUDE if "claude" in model.lower() else self

    def role_of(self, item: Json) -> Role:
        if "role" in item:
            return ROLES[item["role"]]
        return "tool" if item["type"].endswith("_output") else "assistant"

    def read(self, item: Json) -> list[Entry]:
        kind = string(item.get("type")) or ("message" if "role" in item else "item_reference")
        call_id = string(item.get("call_id") or item.get("approval_request_id"))
        builder = EntryBuilder()
        role: Role = "assistant"
        match kind:
            case "item_reference":
                raise ValueError("the provider holds this item")
            case "message":
                role = ROLES[item["role"]]
                read_content(builder, item.get("content"), (0, "content"))
                if role == "system":
                    builder.carry_instructions()
            case "reasoning":
                blocks = (*(item.get("summary") or ()), *(item.get("content") or ()))
                text = "\n".join(string(block.get("text")) for block in blocks)
                sealed = string(item.get("encrypted_content"))
                builder.think(Thinking(text, sealed, self._is_bound(item, sealed)), (0,))
            case "function_call" | "custom_tool_call":
                key = "arguments" if kind == "function_call" else "input"
                name = qualified_name(string(item.get("namespace")), string(item["name"]))
                is_sealed = bool(item.get("encrypted_function_args"))
                call = Call(call_id, name, string(item.get(key)), caller(item), is_sealed)
                builder.add(call, (0, key))
            case _ if kind.endswith("_output") and _holds_content(item.get("output")):
                role = "tool"
                read_content(builder, item["output"], (0, "output"))
            case _:
                role = _read_other(builder, item, kind, call_id)
        if role == "assistant" and "id" in item and kind in _KNOWN_WITHOUT_ID:
            # An item that keeps its id is refused without its reasoning item, so they go together.
            builder.bound_places.append((0, "id"))
        return [builder.entry(item, role, call_id if role == "tool" else "")]

    def _is_bound(self, item: Json, sealed: str) -> bool:
        """OpenRouter names the thinking's format. LiteLLM puts its blocks in as JSON."""
        is_claudes = self.is_claude or "anthropic" in string(item.get("format"))
        is_signed = bool(sealed or item.get("signature"))
        return (is_claudes and is_signed) or bool(_THINKING_BLOCKS.match(sealed))

    def text_block(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def write_text(self, holder: Any, key: Any, text: str) -> None:
        if key == "output":
            # A shell's output has an entry for each command, and each keeps its outcome.
            first, *rest = (each | {"stdout": "", "stderr": ""} for each in holder[key])
            holder[key] = [first | {"stdout": text}, *rest]
        else:
            super().write_text(holder, key, text)

    def with_notice(self, item: Json, role: Role, notice: str) -> Json:
        key = "output" if role == "tool" else "content"
        return item | {key: self.appended(item.get(key), notice)}

    def own_request(self, system: str, items: list[Json]) -> Json:
        return {"instructions": system, "input": items, "store": False}

    def declaration(self, name: str, description: str, schema: Json) -> Json:
        named = {"name": name, "description": description}
        # Unless told, this API may make the schema strict, and so every argument required.
        return named | {"type": "function", "parameters": schema, "strict": False}

    def result_items(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": c.id, "output": text} for c, text in results
        ]

    def assembler(self) -> Assembler:
        return _Assembler()

    def stop_reason(self, body: Json) -> object:
        return body.get("status")


_FOR_CLAUDE = Responses(is_claude=True)


def _holds_content(output: object) -> bool:
    return isinstance(output, str) or (
        isinstance(output, list) and all("type" in block for block in output)
    )


def _read_other(builder: EntryBuilder, item: Json, kind: str, call_id: str) -> Role:
    answers = kind.endswith("_output") and bool(call_id) and item.get("execution") != "server"
    role = _ROLES_BY_TYPE.get(kind) or ROLES.get(item.get("role", ""))
    role = role or ("tool" if answers else "assistant")
    stable = {key: value for key, value in item.items() if key not in ("id", "status")}
    if kind == "computer_call_output":
        builder.add(Media("image", canonical(item.get("output")), is_content=False))
    elif kind == "shell_call_output" and role == "tool" and item.get("output"):
        builder.add(opaque(stable, is_content=True), (0, "output"))
    else:
        builder.add(opaque(stable, id="" if role == "tool" else call_id or string(item.get("id"))))
    builder.carries += _carried(item, kind)
    return role


def _carried(item: Json, kind: str) -> list[str]:
    match kind:
        case "compaction":
            return [COMPACTION]
        case "mcp_list_tools":
            return [f"mcp:{item.get('server_label')}"]
        case "additional_tools" | "tool_search_output":
            return [
                LOADED + string(inner.get("name") or inner.get("type"))
                for tool in item.get("tools") or ()
                for inner in tool.get("tools") or [tool]
            ]
        case "configuration_update":
            # Tool updates build on each other, so each distinct one stays.
            return [
                f"tools:{stable_hash(canonical(value))}" if key == "tools" else f"{key}:{setting}"
                for key, value in item.items()
                if isinstance(value, dict)
                for setting in value
            ]
    return []


class _Assembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._output: list[Json] = []

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "response.created" | "response.in_progress" | "response.queued" | "keepalive":
                pass
            case "response.completed" | "response.incomplete":
                self.whole(event["response"])
            case "response.failed":
                self.error = {"error": event["response"].get("error")}
            case "error":
                self.error = event
            case kind:
                self.has_output = True
                if kind == "response.output_item.done":
                    self._output.append(event["item"])

    def whole(self, body: Json) -> None:
        self._output = self._output or body.get("output") or []
        self._usage = body.get("usage") or {}
        failed = body.get("error") or body.get("status") == "failed"
        self.error = {"error": body.get("error")} if failed else None
        self.done = not self.error

    def items(self) -> list[Json]:
        return self._output

    def usage(self) -> Usage:
        return read_usage(self._usage, "input_tokens", "output_tokens")
