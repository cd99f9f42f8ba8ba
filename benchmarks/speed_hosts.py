"""The session on the wire, in the shapes and key orders of four real hosts."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from benchmarks.speed_session import OPENING, SYSTEM, TOOLS, Step
from unabridged.wire.format import encode

Json = dict[str, Any]
MARK = {"cache_control": {"type": "ephemeral"}}
MODEL = "benchmark"


class Host(ABC):
    path: str
    session_header: str
    agent: str

    def __init__(self, session: str = "speed") -> None:
        self.headers = {
            "Content-Type": "application/json",
            "Authorization": "Bearer dummy",
            "User-Agent": self.agent,
            self.session_header: session,
        }
        self.history = [self.user(OPENING)]
        self._encoded: list[bytes] = []

    def add(self, step: Step) -> None:
        self.history += [
            *self.reply(step),
            self.result(step) if step.tool else self.user(step.follows),
        ]

    def rewind(self, length: int) -> None:
        del self.history[length:], self._encoded[length - 1 :]

    def body(self) -> bytes:
        self._encoded += map(encode, self.history[len(self._encoded) : -1])
        before, after = encode(self.fields()).split(b'"HISTORY"')
        last = encode(self.marked(self.history[-1]))
        return b"".join((before, b",".join([*self._encoded, last]), after))

    def marked(self, last: Json) -> Json:
        return last

    @abstractmethod
    def fields(self) -> Json: ...

    @abstractmethod
    def user(self, text: str) -> Json: ...

    @abstractmethod
    def reply(self, step: Step) -> list[Json]: ...

    @abstractmethod
    def result(self, step: Step) -> Json: ...

    @abstractmethod
    def events(self, step: Step, tokens: int) -> Iterator[bytes]: ...


def _pieces(text: str) -> list[str]:
    return [text[start : start + 20] for start in range(0, len(text), 20)]


def _event(kind: str, **fields: Any) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), encode({"type": kind} | fields))


class ClaudeCode(Host):
    """The history comes before the system prompt and tools, and a cache mark moves along it."""

    path, session_header, agent = "/v1/messages?beta=true", "X-Claude-Code-Session-Id", "claude-cli"

    def fields(self) -> Json:
        return {
            "model": MODEL,
            "messages": ["HISTORY"],
            "system": [{"type": "text", "text": SYSTEM} | MARK],
            "tools": [{"name": n, "description": d, "input_schema": s} for n, d, s in TOOLS],
            "max_tokens": 8000,
            "thinking": {"type": "adaptive"},
            "stream": True,
        }

    def marked(self, last: Json) -> Json:
        return last | {"content": [last["content"][0] | MARK]}

    def user(self, text: str) -> Json:
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    def reply(self, step: Step) -> list[Json]:
        blocks = [
            {"type": "thinking", "thinking": step.thinking, "signature": step.call_id * 12},
            {"type": "text", "text": step.text},
            {"type": "tool_use", "id": step.call_id, "name": step.tool, "input": step.arguments},
        ]
        return [{"role": "assistant", "content": blocks[: 3 if step.tool else 2]}]

    def result(self, step: Step) -> Json:
        block = {"tool_use_id": step.call_id, "type": "tool_result", "content": step.follows}
        return {"role": "user", "content": [block]}

    def events(self, step: Step, tokens: int) -> Iterator[bytes]:
        yield _event("message_start", message={"content": [], "usage": {"input_tokens": tokens}})
        for index, block in enumerate(self.reply(step)[0]["content"]):
            if (kind := block["type"]) == "tool_use":
                empty, key, text = {"input": {}}, "partial_json", json.dumps(block["input"])
                kind = "input_json"
            else:
                empty, key, text = {kind: ""}, kind, block[kind]
            yield _event("content_block_start", index=index, content_block=block | empty)
            for piece in _pieces(text):
                delta = {"type": f"{kind}_delta", key: piece}
                yield _event("content_block_delta", index=index, delta=delta)
            yield _event("content_block_stop", index=index)
        stop = {"stop_reason": "tool_use" if step.tool else "end_turn"}
        yield _event("message_delta", delta=stop, usage={"output_tokens": 100})
        yield _event("message_stop")


class OpenCode(Host):
    """The system prompt is the first message, and the tools follow the history."""

    path, session_header, agent = "/v1/chat/completions", "X-Opencode-Session-Id", "opencode"

    def fields(self) -> Json:
        functions = ({"name": n, "description": d, "parameters": s} for n, d, s in TOOLS)
        return {
            "model": MODEL,
            "max_tokens": 8000,
            "messages": [{"role": "system", "content": SYSTEM}, "HISTORY"],
            "tools": [{"type": "function", "function": function} for function in functions],
            "tool_choice": "auto",
            "stream": True,
            "stream_options": {"include_usage": True},
        }

    def user(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def reply(self, step: Step) -> list[Json]:
        item = {"role": "assistant", "content": step.text, "reasoning_content": step.thinking}
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        call = {"id": step.call_id, "type": "function", "function": function}
        return [item | {"tool_calls": [call]} if step.tool else item]

    def result(self, step: Step) -> Json:
        return {"role": "tool", "tool_call_id": step.call_id, "content": step.follows}

    def events(self, step: Step, tokens: int) -> Iterator[bytes]:
        (item,) = self.reply(step)
        deltas: list[Json] = [{"role": "assistant"}]
        for key in ("reasoning_content", "content"):
            deltas += [{key: piece} for piece in _pieces(item[key])]
        deltas += [{"tool_calls": [{"index": 0} | call]} for call in item.get("tool_calls", ())]
        end = {"delta": {}, "finish_reason": "tool_calls" if step.tool else "stop"}
        for choice in (*({"delta": delta} for delta in deltas), end):
            yield b"data: %b\n\n" % encode({"choices": [{"index": 0} | choice]})
        usage = {"prompt_tokens": tokens, "completion_tokens": 100}
        yield b"data: %b\n\n" % encode({"choices": [], "usage": usage})
        yield b"data: [DONE]\n\n"


class Codex(Host):
    """A reply is several items, and the last field changes with every request."""

    path, session_header, agent = "/v1/responses", "Thread-Id", "codex_exec"

    def fields(self) -> Json:
        return {
            "model": MODEL,
            "stream": True,
            "input": [self.user(SYSTEM) | {"role": "developer"}, "HISTORY"],
            "tools": [
                {"type": "function", "name": n, "description": d, "parameters": s}
                for n, d, s in TOOLS
            ],
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "client_metadata": {"turn_id": str(len(self.history))},
        }

    def user(self, text: str) -> Json:
        content = [{"type": "input_text", "text": text}]
        return {"type": "message", "role": "user", "content": content}

    def reply(self, step: Step) -> list[Json]:
        summary = [{"type": "summary_text", "text": step.thinking}]
        content = [{"type": "output_text", "text": step.text, "annotations": []}]
        call = {"name": step.tool, "arguments": json.dumps(step.arguments), "call_id": step.call_id}
        sealed = {"encrypted_content": step.call_id * 12}
        return [
            {"type": "reasoning", "id": f"rs_{step.number}", "summary": summary} | sealed,
            {"type": "message", "id": f"m_{step.number}", "role": "assistant", "content": content},
            {"type": "function_call", "id": f"fc_{step.number}"} | call,
        ][: 3 if step.tool else 2]

    def result(self, step: Step) -> Json:
        return {"type": "function_call_output", "call_id": step.call_id, "output": step.follows}

    def events(self, step: Step, tokens: int) -> Iterator[bytes]:
        yield _event("response.created", response={"status": "in_progress"})
        items = self.reply(step)
        kinds = ("reasoning_summary_text", "output_text", "function_call_arguments")
        texts = (step.thinking, step.text, json.dumps(step.arguments))
        for index, (item, kind, text) in enumerate(zip(items, kinds, texts, strict=False)):
            opened = {"type": item["type"], "id": item["id"]}
            yield _event("response.output_item.added", output_index=index, item=opened)
            for piece in _pieces(text):
                yield _event(f"response.{kind}.delta", output_index=index, delta=piece)
            yield _event("response.output_item.done", output_index=index, item=item)
        usage = {"input_tokens": tokens, "output_tokens": 100}
        yield _event("response.completed", response={"output": items, "usage": usage})


class GeminiCli(Host):
    """The history comes first, and the path names the model. Only we give it a session's id."""

    path = f"/v1beta/models/{MODEL}:streamGenerateContent?alt=sse"
    session_header, agent = "X-Unabridged-Session", "GeminiCLI"

    def fields(self) -> Json:
        declared = [{"name": n, "description": d, "parametersJsonSchema": s} for n, d, s in TOOLS]
        return {
            "contents": ["HISTORY"],
            "systemInstruction": {"parts": [{"text": SYSTEM}], "role": "user"},
            "tools": [{"functionDeclarations": declared}],
            "generationConfig": {"thinkingConfig": {"includeThoughts": True}},
        }

    def user(self, text: str) -> Json:
        return {"parts": [{"text": text}], "role": "user"}

    def reply(self, step: Step) -> list[Json]:
        call = {"id": step.call_id, "args": step.arguments, "name": step.tool}
        parts = [{"text": step.text}, {"functionCall": call, "thoughtSignature": step.call_id * 12}]
        return [{"parts": parts[: 2 if step.tool else 1], "role": "model"}]

    def result(self, step: Step) -> Json:
        result = {"id": step.call_id, "name": step.tool, "response": {"output": step.follows}}
        return {"parts": [{"functionResponse": result}], "role": "user"}

    def events(self, step: Step, tokens: int) -> Iterator[bytes]:
        parts: list[Json] = [{"text": piece, "thought": True} for piece in _pieces(step.thinking)]
        parts += [{"text": piece} for piece in _pieces(step.text)]
        for part in (*parts, *self.reply(step)[0]["parts"][1:]):
            yield b"data: %b\r\n\r\n" % encode({"candidates": [{"content": {"parts": [part]}}]})
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": 100}
        end = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}
        yield b"data: %b\r\n\r\n" % encode(end)


HOSTS: dict[str, type[Host]] = {
    "anthropic": ClaudeCode,
    "chat": OpenCode,
    "responses": Codex,
    "gemini": GeminiCli,
}
