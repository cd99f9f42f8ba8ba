"""Anthropic Messages: the rules on order, pairing, content and cache marks."""

import re
from dataclasses import dataclass

from .cache import FIVE_MINUTES, ONE_HOUR
from .model import Refusal

THINKING = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
MAX_BYTES = 32_000_000
_CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")


@dataclass
class Turn:
    role: str
    blocks: list[dict]

    def of(self, *types):
        return [block for block in self.blocks if block["type"] in types]


def as_blocks(content):
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content or []


def with_nested(blocks):
    for block in blocks:
        if block["type"] == "tool_result" and isinstance(block.get("content"), list):
            yield from block["content"]
        yield block


def marker_ttl(holder):
    if marker := holder.get("cache_control"):
        return ONE_HOUR if marker.get("ttl") == "1h" else FIVE_MINUTES
    return None


def referenced_tools(block):
    """Names of the declared tools that this block brings into view."""
    kind = block["type"]
    if kind == "tool_result" and isinstance(block.get("content"), list):
        parts = block["content"]
    elif kind == "tool_search_tool_result":
        parts = block["content"].get("tool_references", [])
    elif kind in ("tool_addition", "tool_removal"):
        parts = [block["tool"]]
    else:
        return []
    return [p.get("tool_name") or p["name"] for p in parts if p["type"] == "tool_reference"]


def merge(messages):
    """A9: neighbours of one role are one turn. An effort-only system message parts nothing."""
    turns = []
    for message in messages:
        role, blocks = message["role"], as_blocks(message.get("content"))
        if role not in ("user", "assistant", "system"):
            raise Refusal("shape", f'messages: Unexpected role "{role}".')
        if turns and turns[-1].role == role:
            turns[-1].blocks += blocks
        elif role != "system" or blocks:
            turns.append(Turn(role, list(blocks)))
    if not turns:
        raise Refusal("shape", "messages: at least one message is required")
    return turns


def check(body, headers, turns, window):
    system = as_blocks(body.get("system"))
    blocks = list(with_nested(block for turn in turns for block in turn.blocks))
    _check_images(blocks, window)
    _check_system_messages(body["messages"], turns)
    _check_content(body, turns, system + blocks)
    _check_pairs(turns)
    _check_version(body, headers, turns)
    _check_server_tools(body, turns)
    _check_references(body, blocks)
    _check_compaction(turns)
    _check_markers(body, [*(body.get("tools") or []), *system, *blocks])


def _check_images(blocks, window):
    limit = 100 if window is not None and window <= 200_000 else 600
    if (count := sum(block["type"] == "image" for block in blocks)) > limit:
        raise Refusal("images", f"too much media: 0 document pages + {count} images > {limit}")


def _check_system_messages(messages, turns):
    unanswered = set()
    for i, message in enumerate(messages):
        blocks = as_blocks(message.get("content"))
        if message["role"] == "system":
            if not blocks and not message.get("output_config"):
                raise Refusal("Y3", f"messages.{i}: system content must contain at least one block")
            if unanswered:
                raise Refusal(
                    "Y1",
                    f"messages.{i}: a system message cannot come between a call and its result",
                )
        unanswered |= {block["id"] for block in blocks if block["type"] == "tool_use"}
        unanswered -= {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}

    for i, turn in enumerate(turns):
        if turn.role != "system":
            continue
        if i == 0 or not (turns[i - 1].role == "user" or _ends_in_server_result(turns[i - 1])):
            raise Refusal("Y1", f"messages.{i}: a system message must follow a user turn")
        if i + 1 < len(turns) and turns[i + 1].role != "assistant":
            raise Refusal(
                "Y1", f"messages.{i}: a system message must be last or precede an assistant turn"
            )


def _ends_in_server_result(turn):
    return bool(turn.blocks) and turn.blocks[-1]["type"].endswith("_tool_result")


def _check_content(body, turns, blocks):
    for block in blocks:
        if block["type"] == "text" and not block["text"].strip():
            if block.get("cache_control"):
                raise Refusal("C4", "cache_control cannot be set for empty text blocks")
            raise Refusal("A6", "messages: text content blocks must be non-empty")
    last = turns[-1]
    for i, turn in enumerate(turns):
        if not turn.blocks and not (turn is last and turn.role == "assistant"):
            raise Refusal(
                "A7",
                f"messages.{i}: all messages must have non-empty content except for the optional "
                "final assistant message",
            )
    # A turn that the server paused goes back as it is, and so may one that is to be summarised.
    paused = bool(last.blocks) and last.blocks[-1]["type"] in SERVER_CALLS
    if last.role == "assistant" and not paused and not body.get("compaction"):
        raise Refusal(
            "A8",
            "This model does not support assistant message prefill. The conversation must end "
            "with a user message.",
        )


def _check_pairs(turns):
    seen, running, calls = set(), set(), []
    for i, turn in enumerate([*turns, Turn("user", [])]):
        results = turn.of("tool_result")
        answered = [result["tool_use_id"] for result in results]
        for result, call_id in zip(results, answered, strict=True):
            if call_id not in (*calls, *running) or turn.role != "user":
                raise Refusal(
                    "A2",
                    f"messages.{i}: unexpected `tool_use_id` found in `tool_result` blocks: "
                    f"{call_id}. Each `tool_result` block must have a corresponding `tool_use` "
                    "block in the previous message.",
                )
            if answered.count(call_id) > 1:
                raise Refusal("A5", f"messages.{i}: each tool_use must have a single result")
            if result.get("is_error") and not result.get("content"):
                raise Refusal("A5", f"messages.{i}: content cannot be empty if `is_error` is true")
        running -= set(answered)
        running |= {each["tool_use_id"] for each in results if each.get("status") == "running"}
        leading = [block.get("tool_use_id") for block in turn.blocks[: len(results)]]
        for rule, found in (("A1", answered), ("A3", leading)):
            if missing := [call_id for call_id in calls if call_id not in found]:
                raise Refusal(
                    rule,
                    f"messages.{i - 1}: `tool_use` ids were found without `tool_result` blocks "
                    f"immediately after: {', '.join(missing)}. Each `tool_use` block must have a "
                    "corresponding `tool_result` block in the next message.",
                )
        calls = []
        for call in turn.of("tool_use"):
            if call["id"] in seen:
                raise Refusal("A4", f"messages.{i}: `tool_use` ids must be unique")
            if not _CALL_ID.fullmatch(call["id"]):
                raise Refusal("A5", f"messages.{i}: id should match pattern '{_CALL_ID.pattern}'")
            if turn.role != "assistant" or not isinstance(call["input"], dict):
                raise Refusal(
                    "shape", f"messages.{i}: `tool_use` is an assistant's, with an object"
                )
            seen.add(call["id"])
            calls.append(call["id"])


def _check_version(body, headers, turns):
    current = headers.get("anthropic-version", "") >= "2026-10-21"
    for name, default in (("temperature", 1), ("top_p", 1), ("top_k", None)):
        if name in body and (current or body[name] not in (default, None)):
            raise Refusal("A11", f"{name}: sampling parameters are not supported")
    for i, turn in enumerate(turns if current else []):
        if turn.role == "user" and any(block.get("citations") for block in turn.of("text")):
            raise Refusal("A11", f"messages.{i}: user text cannot carry `citations`")
        if turn.role == "assistant" and turn.of("document"):
            raise Refusal("A11", f"messages.{i}: an assistant message cannot hold a `document`")


def _check_server_tools(body, turns):
    running, programmatic = {}, False
    for i, turn in enumerate(turns):
        waiting = running or programmatic
        if turn.role == "user" and waiting and len(turn.of("tool_result")) < len(turn.blocks):
            raise Refusal(
                "S2",
                f"messages.{i}: only `tool_result` blocks may follow an unresolved server tool "
                f"call: {', '.join(running) or 'programmatic tool calling'}",
            )
        programmatic = any(
            (call.get("caller") or {}).get("type", "direct") != "direct"
            for call in turn.of("tool_use")
        )
        for block in turn.blocks:
            kind = block["type"]
            if kind in SERVER_CALLS:
                running[block["id"]] = block
            elif kind.endswith("_tool_result") and not running.pop(block["tool_use_id"], None):
                raise Refusal(
                    "S1",
                    f"messages.{i}: unexpected `tool_use_id` found in `{kind}` blocks: "
                    f"{block['tool_use_id']}. It must have a `server_tool_use` block before it.",
                )
    declared = {tool.get("name") for tool in body.get("tools") or []}
    for call in running.values():
        if call["type"] == "server_tool_use" and call["name"] not in declared:
            raise Refusal("S2", f"`{call['name']}` has an unresolved call but was not provided")


def _check_references(body, blocks):
    tools = body.get("tools") or []
    if tools and all(tool.get("defer_loading") for tool in tools):
        raise Refusal("S4", "At least one tool must have defer_loading=false.")
    declared = {tool.get("name") for tool in tools}
    for block in blocks:
        for change in (block, *(block.get("tool_changes") or [])):
            if change["type"] == "tool_addition" and "definition" in change["tool"]:
                declared.add(change["tool"]["definition"].get("name"))
        for name in referenced_tools(block):
            if name not in declared:
                raise Refusal(
                    "S4",
                    f"Tool reference '{name}' not found in available tools",
                    details={"error_code": "tool_reference_unresolved"},
                )


def _check_compaction(turns):
    def refuse(code, message):
        raise Refusal("compaction", f"{code}: {message}", details={"error_code": code})

    found = [(turn, block) for turn in turns for block in turn.of("compaction")]
    if any(block.get("content") == "" for _, block in found):
        raise Refusal("compaction", "a compaction block's content cannot be empty")
    if any(turn.role == "system" for turn, _ in found):
        refuse("compaction_block_misplaced", "a system message cannot hold a compaction block")
    filled = [block for _, block in found if block.get("content")]
    if any(block.get("signature") for block in filled):
        if len(filled) > 1:
            refuse("compaction_block_ambiguous", "more than one compaction block has content")
        if filled[0] is not turns[0].blocks[0]:
            refuse("compaction_block_misplaced", "it must be the conversation's first block")


def _check_markers(body, holders):
    marked = [holder for holder in holders if holder.get("cache_control")]
    for holder in marked:
        if holder.get("type") in THINKING or holder.get("defer_loading"):
            raise Refusal("C4", "cache_control cannot be set on thinking or on a deferred tool")
    ttls = [marker_ttl(holder) for holder in marked]
    if automatic := marker_ttl(body):
        if holders and marker_ttl(holders[-1]) not in (None, automatic):
            raise Refusal("C3", "The top-level cache_control ttl must match the last block's.")
        ttls.append(automatic)
    if len(ttls) > 4:
        raise Refusal(
            "C1", f"A maximum of 4 blocks with cache_control may be provided. Found {len(ttls)}."
        )
    if ttls != sorted(ttls, reverse=True):
        raise Refusal(
            "C2",
            "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block",
        )
