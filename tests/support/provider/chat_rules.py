"""Chat Completions: OpenAI's rules, and those that compatible servers add."""

import re
from itertools import pairwise

from . import wire
from .model import Refusal
from .prompt import digest

_MAX_ARRAY = 128
_GEMINI_PLACEHOLDER = "skip_thought_signature_validator"
_MISTRAL_FIELDS = {
    *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "response_format"),
    *("temperature", "top_p", "presence_penalty", "frequency_penalty", "random_seed", "n"),
    *("max_tokens", "stop", "stream", "stream_options", "metadata", "prediction"),
    *("prompt_mode", "prompt_cache_key", "reasoning_effort", "safe_prompt"),
}


def calls_of(message):
    return message.get("tool_calls") or []


def call_fingerprint(call):
    """Hosts re-serialise arguments, so a signature covers their value and not their layout."""
    function = call["function"]
    return digest([function["name"], wire.parse(function["arguments"]) or function["arguments"]])


def deepseek_thinks(body):
    return (body.get("thinking") or {}).get("type") != "disabled"


def check(body, size, provider):
    if not body["messages"]:
        raise Refusal("shape", "Invalid 'messages': empty array.")
    wire.check_string_lengths("H5", body, size)
    _check_fields(body)
    _check_pairs(body["messages"])
    if extra := SERVERS[provider.server]:
        extra(body, provider)


def _check_fields(body):
    if body.get("stream_options") and not body.get("stream"):
        raise Refusal("H6", "The 'stream_options' parameter is only allowed when 'stream' is true.")
    _check_length("tools", body.get("tools") or [])
    for i, message in enumerate(body["messages"]):
        role, calls = message["role"], calls_of(message)
        if role not in ("system", "developer", "user", "assistant", "tool"):
            raise Refusal("shape", f"Invalid value for 'messages[{i}].role': '{role}'.")
        if message.get("tool_calls") == []:
            raise Refusal("H6", f"Invalid 'messages[{i}].tool_calls': empty array.")
        if message.get("content") is None and not calls:
            raise Refusal("H3", f"Invalid 'messages[{i}].content': expected a string, got null.")
        _check_length(f"messages[{i}].tool_calls", calls)
        if any(len(call["id"]) > 40 for call in calls):
            raise Refusal("H6", f"Invalid 'messages[{i}].tool_calls': an id is over 40 characters.")


def _check_length(name, array):
    if len(array) > _MAX_ARRAY:
        raise Refusal(
            "H4",
            f"Invalid '{name}': array too long. Expected an array with maximum length "
            f"{_MAX_ARRAY}, but got an array with length {len(array)} instead.",
            code="array_above_max_length",
        )


def _check_pairs(messages):
    unanswered = []
    for message in [*messages, {"role": "user"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                raise Refusal(
                    "H2",
                    "Invalid parameter: messages with role 'tool' must be a response to a "
                    "preceding message with 'tool_calls'.",
                )
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            raise Refusal(
                "H1",
                "An assistant message with 'tool_calls' must be followed by tool messages "
                "responding to each 'tool_call_id'. The following tool_call_ids did not have "
                f"response messages: {', '.join(unanswered)}",
            )
        else:
            unanswered = [call["id"] for call in calls_of(message)]


def _deepseek(body, provider):
    if not deepseek_thinks(body):
        return
    if body.get("tool_choice") not in (None, "auto", "none"):
        raise Refusal("deepseek", "Thinking mode does not support this tool_choice")
    for message in body["messages"] if body.get("tools") else []:
        if message["role"] == "assistant" and message.get("reasoning_content") is None:
            raise Refusal(
                "deepseek",
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )


def _gemini(body, provider):
    messages = [m for m in body["messages"] if m["role"] not in ("system", "developer")]
    last_user = max((i for i, m in enumerate(messages) if m["role"] == "user"), default=-1)
    for i, message in enumerate(messages):
        if not (calls := calls_of(message)):
            continue
        if i == 0 or messages[i - 1]["role"] == "assistant":
            raise Refusal(
                "gemini",
                "Please ensure that function call turn comes immediately after a user turn or "
                "after a function response turn.",
            )
        results = messages[i + 1 : i + 1 + len(calls)]
        if [call["id"] for call in calls] != [result["tool_call_id"] for result in results]:
            raise Refusal("gemini", "Function responses must come in the order of their calls.")
        if i > last_user:
            _check_thought_signature(calls[0], provider)


def _check_thought_signature(call, provider):
    signature = (call.get("extra_content") or {}).get("google", {}).get("thought_signature")
    if not signature:
        raise Refusal("gemini", "Function call is missing a thought_signature.")
    if signature == _GEMINI_PLACEHOLDER or provider.passes_as_foreign(signature):
        return
    if provider.signer.unseal(signature) != [call_fingerprint(call)]:
        raise Refusal("gemini", "Corrupted thought signature.")


def _mistral(body, provider):
    if unknown := sorted(body.keys() - _MISTRAL_FIELDS):
        raise Refusal("mistral", f"Extra inputs are not permitted: {', '.join(unknown)}", 422)
    messages = body["messages"]
    for before, role in pairwise(message["role"] for message in messages):
        if (before, role) in (("assistant", "system"), ("tool", "system"), ("tool", "user")):
            raise Refusal("mistral", f"Unexpected role '{role}' after role '{before}'", code="3230")
    if (role := messages[-1]["role"]) not in ("user", "tool") and not messages[-1].get("prefix"):
        raise Refusal("mistral", f"Expected last role User or Tool but got {role}", code="3230")
    for message in messages:
        ids = [call["id"] for call in calls_of(message)]
        if len(set(ids)) < len(ids):
            raise Refusal("mistral", "Duplicate tool call id in assistant message", code="3230")
        if not all(re.fullmatch(r"[a-zA-Z0-9]{9}", call_id) for call_id in ids):
            raise Refusal(
                "mistral", "Tool call id must be a-z, A-Z, 0-9, with a length of 9.", code="3280"
            )


def _qwen(body, provider):
    messages = body["messages"]
    if any(message["role"] in ("system", "developer") for message in messages[1:]):
        raise Refusal("qwen", "System message must be at the beginning.")
    if not any(message["role"] == "user" for message in messages):
        raise Refusal("qwen", "No user query found in messages.")
    for message in messages:
        if any(wire.parse(call["function"]["arguments"]) is None for call in calls_of(message)):
            raise Refusal("qwen", "Failed to parse tool call arguments as JSON.")


def _alternating(body, provider):
    roles = [m["role"] for m in body["messages"] if m["role"] != "tool" and not calls_of(m)]
    if roles[:1] == ["system"]:
        del roles[0]
    if any(role != ("user", "assistant")[i % 2] for i, role in enumerate(roles)):
        raise Refusal(
            "alternating",
            "After the optional system message, conversation roles must alternate user and "
            "assistant roles except for tool calls and results.",
        )


SERVERS = {
    "openai": None,
    "llama.cpp": None,
    "deepseek": _deepseek,
    "gemini": _gemini,
    "mistral": _mistral,
    "qwen": _qwen,
    "alternating": _alternating,
}
