"""Gemini's generateContent: its rules, and making the reply."""

import re
from itertools import groupby

from . import wire
from .cache import mark_automatically
from .model import Refusal
from .prompt import (
    IMAGE_TOKENS,
    MESSAGE_TOKENS,
    Position,
    Prompt,
    count_content,
    count_json,
    digest,
    memoised,
    tool_position,
)
from .signing import fresh_id

_PLACEHOLDER = "skip_thought_signature_validator"
_FIELDS = {
    *("model", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig"),
    *("safetySettings", "cachedContent", "labels"),
}
_DATA = {
    *("text", "inlineData", "fileData", "functionCall", "functionResponse"),
    *("executableCode", "codeExecutionResult"),
}
_PART_FIELDS = {*_DATA, "thought", "thoughtSignature", "videoMetadata", "mediaResolution"}


class Gemini:
    def __init__(self, provider):
        self._provider = provider

    def read(self, exchange, size):
        body = _fields(exchange.body)
        if "countTokens" in exchange.path:
            body = _fields(body.get("generateContentRequest") or body)
        _only(body, _FIELDS)
        if not body.get("contents"):
            raise Refusal("shape", "contents is not specified")
        contents = [_content(each) for each in body["contents"]]
        if "countTokens" not in exchange.path:
            self._check_turns(contents)
        prompt = Prompt([tool_position(tool) for tool in body.get("tools") or []])
        if system := body.get("systemInstruction"):
            prompt.positions.append(Position("system", *_content(system)[2:]))
        roles = ["system"] * len(prompt.positions) + [role for role, *_ in contents]
        prompt.positions += [Position("messages", *measures) for _, _, *measures in contents]
        prompt.thinking_kept = sum("thoughtSignature" in p for each in contents for p in each[1])
        mark_automatically(prompt.positions, roles)
        return prompt

    def _check_turns(self, contents):
        turns = [
            (role, [part for each in run for part in each[1]])
            for role, run in groupby(contents, lambda each: each[0])
        ]
        if turns[-1][0] == "model":
            raise Refusal("gemini", "Requests ending with a model turn are not supported.")
        spoken = (at for at, (role, parts) in enumerate(turns) if role == "user" and _text(parts))
        current, waiting = max(spoken, default=-1), []
        for at, (_, parts) in enumerate(turns):
            results = [part["functionResponse"] for part in parts if "functionResponse" in part]
            if sorted(map(_name_and_id, results)) != sorted(map(_name_and_id, waiting)):
                raise Refusal(
                    "gemini",
                    "Please ensure that the number of function response parts is equal to the "
                    "number of function call parts of the function call turn.",
                )
            calls = [part for part in parts if "functionCall" in part]
            waiting = [part["functionCall"] for part in calls]
            if calls and not at:
                raise Refusal(
                    "gemini",
                    "Please ensure that function call turn comes immediately after a user turn or "
                    "after a function response turn.",
                )
            if calls and at > current:
                self._check_signature(calls[0])

    def _check_signature(self, part):
        signature = part.get("thoughtSignature", "").replace("-", "+")
        if not signature:
            raise Refusal("gemini", "Function call is missing a thought_signature.")
        if signature == _PLACEHOLDER or self._provider.passes_as_foreign(signature):
            return
        sealed = self._provider.signer.unseal(signature.replace("_", "/"))
        if sealed != [_fingerprint(part["functionCall"])]:
            raise Refusal("gemini", "Corrupted thought signature.")

    def token_count(self, tokens):
        return {"totalTokens": tokens}

    def overflow(self, exchange):
        return Refusal(
            "overflow",
            f"The input token count ({exchange.tokens}) exceeds the maximum number of tokens "
            f"allowed ({self._provider.window}).",
        )

    def error(self, refusal, exchange):
        error = {"code": refusal.status, "message": refusal.message, "status": "INVALID_ARGUMENT"}
        is_array = ":stream" in exchange.path and "alt=sse" not in exchange.path
        return [{"error": error}] if is_array else {"error": error}

    def answer(self, exchange, prompt, reply, cached):
        parts = self._parts(reply)
        exchange.items = [{"role": "model", "parts": parts}]
        output = self._provider.scaled(sum(map(_tokens, parts)))
        usage = {"promptTokenCount": exchange.tokens, "candidatesTokenCount": output}
        usage |= {"cachedContentTokenCount": cached.read} if cached.read else {}
        if ":stream" not in exchange.path:
            return _response(parts, usage)
        pieces = [
            [part | {"text": piece} for piece in wire.pieces(part.get("text", ""))] or [part]
            for part in parts
        ]
        *early, last = [piece for each in pieces for piece in each]
        events = [*(_response([piece]) for piece in early), _response([last], usage)]
        if "alt=sse" in exchange.path:
            return (b"data: %s\r\n\r\n" % wire.encode(event) for event in events)
        exchange.response_headers["content-type"] = "application/json"
        openings = [b"[", *[b",\r\n"] * len(early)]
        return iter([*map(bytes.__add__, openings, map(wire.encode, events)), b"]"])

    def _parts(self, reply):
        parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
        parts += [*reply.blocks, *([{"text": reply.text}] if reply.text else [])]
        for index, call in enumerate(reply.calls):
            arguments = call.arguments
            called = {"name": call.name}
            called["args"] = arguments if isinstance(arguments, dict) else {"input": arguments}
            if self._provider.gemini_ids:
                called["id"] = call.id or fresh_id("")[:8]
            signed = {"thoughtSignature": self._provider.signer.seal(_fingerprint(called))}
            parts.append({"functionCall": called} | ({} if index else signed))
        return parts or [{"text": ""}]


def _response(parts, usage=None):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    if not usage:
        return {"candidates": [candidate]}
    return {"candidates": [candidate | {"finishReason": "STOP"}], "usageMetadata": usage}


def _fields(given):
    """Protocol buffers take a field's name in either case, and null as absent."""
    camel = (re.sub("_(.)", lambda match: match[1].upper(), key) for key in given)
    return {k: v for k, v in zip(camel, given.values(), strict=True) if v is not None}


def _only(fields, known):
    if unknown := sorted(fields.keys() - known):
        raise Refusal("shape", f'Invalid JSON payload received. Unknown name "{unknown[0]}".')


@memoised
def _content(content):
    """Its role, parts, hash and tokens."""
    _only(content, {"role", "parts"})
    role = content.get("role") or "user"
    if role not in ("user", "model"):
        raise Refusal("shape", "Please use a valid role: user, model.")
    if not content.get("parts"):
        raise Refusal("shape", "contents.parts must not be empty.")
    parts = [_fields(part) for part in content["parts"]]
    for part in parts:
        _only(part, _PART_FIELDS)
        if len(part.keys() & _DATA) != 1:
            raise Refusal("shape", "required oneof field 'data' must have one initialized field")
        call, result = part.get("functionCall", {}), part.get("functionResponse", {"response": {}})
        if not isinstance(call.get("args", {}), dict) or not isinstance(result["response"], dict):
            raise Refusal("shape", "Invalid value (type.googleapis.com/google.protobuf.Struct)")
        for inner in result.get("parts", ()):
            _only(_fields(inner), {"inlineData", "fileData"})
    return role, parts, digest([role, parts]), MESSAGE_TOKENS + sum(map(_tokens, parts))


def _tokens(part):
    if call := part.get("functionCall"):
        return count_content(call["name"]) + count_json(call.get("args", {}))
    if result := part.get("functionResponse"):
        texts = (
            v if isinstance(v, str) else wire.encode(v).decode()
            for v in result["response"].values()
        )
        return sum(map(count_content, texts)) + IMAGE_TOKENS * len(result.get("parts", ()))
    return (
        IMAGE_TOKENS
        if part.keys() & {"inlineData", "fileData"}
        else count_content(part.get("text"))
    )


def _text(parts):
    return any("text" in part for part in parts)


def _name_and_id(call):
    return call["name"], call.get("id", "")


def _fingerprint(call):
    return digest([call["name"], call.get("args", {})])
