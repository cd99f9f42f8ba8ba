"""A scripted coding agent: it resends its whole history, in any protocol."""

import json
import random

import pytest

from tests.support.promises import Promises
from tests.support.provider import Reply, ToolCall

PROTOCOLS = ("anthropic", "chat", "responses")
"""The `protocol` fixture's. Gemini would add a minute to the suite, so a test asks for it."""
every_protocol = pytest.mark.parametrize("protocol", [*PROTOCOLS, "gemini"])
PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
PATHS["gemini"] = "/v1beta/models/test-model:generateContent"
MARK = {"type": "ephemeral"}

_WORDS = ("seed", "lot", "tray", "soil", "water", "light", "root", "leaf", "row", "bed", "frost")


def prose(tokens, label=""):
    """Lines of about this many tokens, the same for the same label."""
    chooser = random.Random(label)
    lines = (" ".join(chooser.choices(_WORDS, k=9)) for _ in range(max(tokens // 10, 1)))
    return f"{label}\n" + "\n".join(lines)


class Host:
    def __init__(self, rig, protocol, session="work", system="You are a coding agent.", **fields):
        self.rig, self.protocol, self.system = rig, protocol, system
        self.path = PATHS[protocol]
        if protocol == "gemini" and fields.get("stream"):
            self.path = self.path.replace(":generateContent", ":streamGenerateContent?alt=sse")
        self.headers = {"content-type": "application/json"}
        if session:
            self.headers["X-Unabridged-Session"] = session
        self.fields = {"model": "test-model", "tools": [self.tool("read")]}
        if protocol == "anthropic":
            self.fields |= {"max_tokens": 4096, "thinking": {"type": "adaptive"}}
        self.fields |= fields
        self.history = []
        self.promises = Promises(rig, session)
        self._steps = 0
        self._calls = {}

    def tool(self, name, description="A tool.", **more):
        schema = {"type": "object", "properties": {"path": {"type": "string"}}}
        if self.protocol == "anthropic":
            return {"name": name, "description": description, "input_schema": schema, **more}
        if self.protocol == "gemini":
            declared = {"name": name, "description": description, "parametersJsonSchema": schema}
            return {"functionDeclarations": [declared]}
        function = {"name": name, "description": description, "parameters": schema, **more}
        return {
            "type": "function",
            **({"function": function} if self.protocol == "chat" else function),
        }

    def say(self, text):
        self.promises.typed.append(text)
        self.add("user", text)
        return self

    def add(self, role, text):
        self.promises.expect_logged(text)
        if self.protocol == "gemini":
            role = "model" if role == "assistant" else "user"
            self.history.append({"role": role, "parts": [{"text": text}]})
        else:
            self.history.append({"role": role, "content": text})

    def give(self, call_id, text, is_error=False):
        self.promises.expect_logged(text)
        if self.protocol == "chat":
            self.history.append({"role": "tool", "tool_call_id": call_id, "content": text})
        elif self.protocol == "gemini":
            result = {"name": self._calls[call_id], "response": {"output": text}}
            result |= {"response": {"error": text}} if is_error else {}
            result |= {"id": call_id} if self.rig.provider.gemini_ids else {}
            earlier = self.history.pop()["parts"] if self.history[-1]["role"] == "user" else []
            self.history.append({"role": "user", "parts": [*earlier, {"functionResponse": result}]})
        elif self.protocol == "responses":
            call = next(item for item in reversed(self.history) if item.get("call_id") == call_id)
            self.history.append(
                {"type": f"{call['type']}_output", "call_id": call_id, "output": text}
            )
        else:
            block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
            block |= {"is_error": True} if is_error and text else {}
            earlier = self.history.pop()["content"] if self.history[-1]["role"] == "user" else []
            self.history.append({"role": "user", "content": [*earlier, block]})

    def step(self, *results, text="", thinking="", tool="read", arguments=None):
        """One request, whose reply calls a tool once for each result."""
        self._steps += 1
        ids = [f"c{self._steps:05}x{index:02}" for index in range(len(results))]
        calls = [ToolCall(tool, arguments or {"path": f"src/{id}.py"}, id) for id in ids]
        exchange = self.send(Reply(text, calls, thinking))
        for call_id, result in zip(ids, results, strict=True):
            self.give(call_id, result)
        return exchange

    def work(self, steps, tokens=1500, label="result"):
        return [
            self.step(prose(tokens, f"{label}-{self._steps}"), thinking=f"Thought {self._steps}.")
            for _ in range(steps)
        ]

    def finish(self, text="Done."):
        return self.send(Reply(text, thinking="All done."))

    def send(self, reply=None):
        """With no reply, the answer is thrown away, as if it had been lost."""
        provider = self.rig.provider
        provider.queue.append(reply or Reply("Lost."))
        body = json.dumps(self.body()).encode()
        self.answer = self.rig.post(self.path, body, self.headers)
        # The summarizer may be calling the same provider, but not with the host's tools.
        exchange = next(
            e for e in reversed(provider.exchanges) if e.body.get("tools") == self.fields["tools"]
        )
        self.promises.check(self, body, exchange)
        if reply:
            self.history += exchange.items
            self._calls |= {call.id: call.name for call in reply.calls}
        return exchange

    def rewind(self, length):
        del self.history[length:]
        self.promises.host_changed_history()

    def body(self):
        if self.protocol == "chat":
            system = {"role": "system", "content": self.system}
            usage = {"stream_options": {"include_usage": True}} if self.fields.get("stream") else {}
            return self.fields | usage | {"messages": [system, *self.history]}
        if self.protocol == "gemini":
            fields = {name: v for name, v in self.fields.items() if name not in ("model", "stream")}
            system = {"parts": [{"text": self.system}]}
            return {"contents": self.history, "systemInstruction": system} | fields
        if self.protocol == "responses":
            return self.fields | {"instructions": self.system, "input": self.history}
        system = [{"type": "text", "text": self.system, "cache_control": MARK}]
        return self.fields | {"system": system, "messages": [*self.history[:-1], self._marked()]}

    def _marked(self):
        """Real hosts move a cache mark to the last block of each request."""
        last = self.history[-1]
        content = last["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not blocks:
            return last
        return last | {"content": [*blocks[:-1], blocks[-1] | {"cache_control": MARK}]}


def sent_text(exchange):
    """Every string of the history that the provider got."""
    body = exchange.body
    return "\n".join(_strings(body.get("messages") or body.get("contents") or body["input"]))


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
