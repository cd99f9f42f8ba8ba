"""Anthropic Messages: reading a request and making the reply."""

from copy import deepcopy
from dataclasses import dataclass

from . import clouds, wire
from . import messages_rules as rules
from . import messages_thinking as thinking
from .messages_rules import THINKING, as_blocks, marker_ttl
from .model import Refusal
from .prompt import (
    MESSAGE_TOKENS,
    Position,
    Prompt,
    count_content,
    count_json,
    digest,
    memoised,
    schema_positions,
    tool_position,
    without,
)
from .signing import fresh_id

_ATTRIBUTION = "x-anthropic-billing-header:"


@dataclass
class _Prompt(Prompt):
    chain: thinking.Chain | None = None
    must_think: bool = False
    may_think: bool = True


class Messages:
    def __init__(self, provider):
        self._provider = provider
        self._summarised = {}

    def read(self, exchange, size):
        body, provider = exchange.body, self._provider
        if size > rules.MAX_BYTES:
            message = "Request exceeds the maximum allowed number of bytes."
            raise Refusal("size", message, 413, type="request_too_large")
        mode = thinking.binding_mode(body, exchange.headers, provider.binding)
        turns = rules.merge(body["messages"])
        rules.check(body, exchange.headers, turns, provider.window)

        if provider.needs_thinking and any(t.of("tool_use") and not t.of(*THINKING) for t in turns):
            message = (
                "The `content[].thinking` in the thinking mode must be passed back to the API."
            )
            raise Refusal("thinking", message)

        prompt = _Prompt(settings=_settings(body))
        prompt.chain = thinking.Chain(provider, mode, _read_head(body, prompt.positions))
        prompt.chain.check_latest(turns)
        self._read_messages(body, prompt)
        prompt.thinking_kept = prompt.chain.kept
        prompt.thinking_dropped = len(prompt.chain.transformations)
        if automatic := marker_ttl(body):
            prompt.positions[-1].ttl = automatic
        if (body.get("thinking") or {}).get("type") == "enabled":
            self._read_manual_thinking(turns, prompt)
        return prompt

    def _read_manual_thinking(self, turns, prompt):
        turn = thinking.open_turn(turns)
        prompt.must_think = turn is None
        if turn and (found := thinking.opening_type(turn)) not in THINKING:
            if self._provider.strict_t4:
                raise Refusal(
                    "T4",
                    f"Expected `thinking` or `redacted_thinking`, but found `{found}`. When "
                    "`thinking` is enabled, a final `assistant` message must start with a "
                    "thinking block.",
                )
            prompt.may_think = False

    def _read_messages(self, body, prompt):
        messages, chain = body["messages"], prompt.chain
        deferred = _deferred(body)
        start = _threshold_start(messages)
        last_user = max((i for i, m in enumerate(messages) if m["role"] == "user"), default=0)
        previous_role = previous_type = None
        for i, message in enumerate(messages):
            role, blocks = message["role"], as_blocks(message.get("content"))
            overhead = MESSAGE_TOKENS if role != previous_role or role == "system" else 0
            lapsed = message.get("clear_at") == "next_user_message" and i < last_user
            if role == "system" and (options := without(message, "role", "content")):
                position = Position("messages", digest(options), overhead, shown=(i, 0) >= start)
                prompt.positions.append(position)
                chain.extend(position.hash)
                overhead = 0
            for j, block in enumerate(blocks):
                position, bound = _read_block(role, block, deferred)
                position.tokens = overhead + (0 if lapsed else position.tokens)
                kind = block["type"]
                position.stride = int(
                    kind != previous_type or kind not in ("tool_use", "tool_result")
                )
                if (i, j) < start:
                    position.shown = False
                elif kind in THINKING:
                    position.shown = chain.replay(message, i, j)
                else:
                    self._advance(chain, block, bound)
                prompt.positions.append(position)
                previous_type = kind
                if position.shown:
                    overhead, previous_role = 0, role

    def _advance(self, chain, block, bound):
        if block["type"] != "compaction":
            chain.extend(bound)
        elif summarised := self._summarised.get((chain.head, bound)):
            # The server's own summary stands for the prefix it replaced, so later thinking holds.
            chain.restart(summarised)
        elif block.get("content"):
            chain.restart(chain.head)
            chain.extend(bound)

    def token_count(self, tokens):
        return {"input_tokens": tokens}

    def overflow(self, exchange):
        message = f"prompt is too long: {exchange.tokens} tokens > {self._provider.window} maximum"
        return Refusal("overflow", message)

    def error(self, refusal, exchange):
        if clouds.cloud_of(exchange.path) == "bedrock":
            return clouds.bedrock_error(refusal)
        error = {"type": "invalid_request_error", "message": refusal.message, **refusal.fields}
        return {"type": "error", "error": error, "request_id": fresh_id("req_")}

    def answer(self, exchange, prompt, reply, cached):
        body, chain = exchange.body, prompt.chain
        message_id, blocks = fresh_id("msg_"), _content(reply, prompt)
        deferred = _deferred(body)
        for j, block in enumerate(blocks):
            if block["type"] in THINKING:
                chain.sign(blocks, j, body.get("model"), message_id)
                continue
            _, bound = _read_block("assistant", block, deferred)
            if block["type"] == "compaction" and block.get("signature"):
                self._summarised[chain.head, bound] = chain.prefix
            self._advance(chain, block, bound)
        exchange.items = [{"role": "assistant", "content": blocks}]
        calls = any(block["type"] == "tool_use" for block in blocks)
        message = {
            "id": message_id,
            "type": "message",
            "role": "assistant",
            "model": body.get("model"),
            "content": blocks,
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": exchange.tokens - cached.read - cached.written,
                "cache_creation_input_tokens": cached.written,
                "cache_read_input_tokens": cached.read,
                "cache_creation": {
                    "ephemeral_5m_input_tokens": cached.written - cached.written_for_an_hour,
                    "ephemeral_1h_input_tokens": cached.written_for_an_hour,
                },
                "output_tokens": self._provider.scaled(count_content(blocks)),
            },
        }
        if thinking.has_binding_beta(exchange.headers):
            message["input_transformations"] = chain.transformations
        if exchange.path.endswith("/invoke-with-response-stream"):
            exchange.response_headers["content-type"] = clouds.EVENT_STREAM
            return map(clouds.event_frame, _events(message))
        return map(wire.event, _events(message)) if body.get("stream") else message


def _settings(body):
    effort = (body.get("output_config") or {}).get("effort")
    mode = without(body.get("thinking") or {}, "block_binding", "display")
    return digest([body.get("tool_choice") or {"type": "auto"}, mode, effort])


def _deferred(body):
    return {tool.get("name"): tool for tool in body.get("tools") or [] if tool.get("defer_loading")}


def _read_head(body, positions):
    """Adds tools and system, and returns the hash that thinking is bound to."""
    for tool in body.get("tools") or []:
        if not tool.get("defer_loading"):
            positions.append(tool_position(tool, marker_ttl(tool)))
    hashes = sorted(position.hash for position in positions)
    positions += schema_positions(body, "output_config", "format")
    for index, block in enumerate(as_blocks(body.get("system"))):
        # The server strips Claude Code's attribution block, but only from the front.
        if index or not block["text"].startswith(_ATTRIBUTION):
            position, bound = _read_block("system", block, {})
            position.section = "system"
            positions.append(position)
            hashes.append(bound)
    return digest(hashes)


def _threshold_start(messages):
    """Where the model's view begins: at the last unsigned compaction block, if there is one."""
    start = (0, 0)
    for i, message in enumerate(messages):
        for j, block in enumerate(as_blocks(message.get("content"))):
            if (
                block["type"] == "compaction"
                and block.get("content")
                and not block.get("signature")
            ):
                start = (i, j)
    return start


def _read_block(role, block, deferred):
    """Its position, and the looser hash that binds thinking, which ignores outer whitespace."""
    # A deferred tool is expanded where it is referenced, so loading one is an append.
    loaded = [deferred[name] for name in rules.referenced_tools(block) if name in deferred]
    exact, tokens, ttl, bound = _measure(role, block, loaded)
    return Position("messages", exact, tokens, ttl), bound


@memoised
def _measure(role, block, loaded):
    plain, trimmed = _normal(block, str), _normal(block, str.strip)
    tokens = count_content(plain) + sum(map(count_json, loaded))
    ttl = next(filter(None, map(marker_ttl, rules.with_nested([block]))), None)
    return digest([role, plain, loaded]), tokens, ttl, digest([role, trimmed, loaded])


def _normal(block, trim):
    block = without(block, "cache_control")
    if block["type"] == "text":
        block["text"] = trim(block["text"])
        if not block.get("citations"):
            block.pop("citations", None)
    elif block["type"] == "tool_result":
        block["content"] = [_normal(part, trim) for part in as_blocks(block.get("content"))]
        block["is_error"] = bool(block.get("is_error"))
    return block


def _content(reply, prompt):
    extra = deepcopy(list(reply.blocks))
    blocks = [block for block in extra if block["type"] == "compaction"]
    rest = [block for block in extra if block["type"] != "compaction"]
    if reply.redacted:
        blocks.append({"type": "redacted_thinking", "data": ""})
    # Under manual thinking a real model always opens its turn with some.
    elif reply.thinking or (prompt.must_think and not (rest and rest[0]["type"] in THINKING)):
        blocks.append({"type": "thinking", "thinking": reply.thinking, "signature": ""})
    blocks += rest
    if reply.text:
        blocks.append({"type": "text", "text": reply.text})
    for call in reply.calls:
        given = call.arguments
        blocks.append(
            {
                "type": "tool_use",
                "id": call.id or fresh_id("toolu_"),
                "name": call.name,
                "input": {"input": given} if isinstance(given, str) else deepcopy(given),
            }
        )
    return [block for block in blocks if prompt.may_think or block["type"] not in THINKING]


def _events(message):
    usage = message["usage"]
    opening = {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": {**message, **opening}}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        empty, deltas = _deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        # Cumulative or null: a reader that adds these, or overwrites with null, is caught.
        "usage": {**without(usage, "cache_creation"), "cache_read_input_tokens": None},
    }
    yield {"type": "message_stop"}


def _deltas(block):
    """The fields that start empty, and the deltas that fill them."""

    def split(kind, field, text):
        return [{"type": kind, field: piece} for piece in wire.pieces(text)]

    if block["type"] == "text":
        return {"text": ""}, split("text_delta", "text", block["text"])
    if block["type"] == "thinking":
        # The SDK replaces the signature with each delta, so it has to come whole.
        signature = {"type": "signature_delta", "signature": block["signature"]}
        deltas = [*split("thinking_delta", "thinking", block["thinking"]), signature]
        return {"thinking": "", "signature": ""}, deltas
    if block["type"] in ("tool_use", *rules.SERVER_CALLS):
        arguments = wire.encode(block["input"]).decode()
        return {"input": {}}, split("input_json_delta", "partial_json", arguments)
    return {}, []
