"""Our own requests, in each protocol. No sampling parameter is sent: some models refuse them."""

from collections.abc import Sequence

from unabridged.core.model.messages import Json
from unabridged.summarize.endpoints import Endpoint

_STOPPED_EARLY = (
    *("max_tokens", "model_context_window_exceeded", "refusal", "pause_turn", "server_timeout"),
    *("length", "content_filter", "incomplete", "cancelled"),
)


def request_body(
    endpoint: Endpoint, system: str, items: list[Json], tools: Sequence[Json], most: int, last: bool
) -> Json:
    """With `last`, the tools stay declared, since signed thinking is bound to them."""
    body: Json = {"model": endpoint.model} | endpoint.routing
    choice: object = "none"
    if endpoint.protocol == "anthropic":
        body |= {"system": system, "messages": items, "max_tokens": most}
        choice = {"type": "none"}
    elif endpoint.protocol == "responses":
        body |= {"instructions": system, "input": items, "max_output_tokens": most, "store": False}
    else:
        usual = "max_completion_tokens" if "openai" in endpoint.server else "max_tokens"
        body |= {"messages": [{"role": "system", "content": system}, *items]}
        body[endpoint.output_key or usual] = most
    if declared := [declaration(endpoint.protocol, tool) for tool in tools]:
        body |= {"tools": declared} | ({"tool_choice": choice} if last else {})
    return body


def declaration(protocol: str, tool: Json) -> Json:
    spec = {"name": tool["name"], "description": tool["description"]}
    if protocol == "anthropic":
        return spec | {"input_schema": tool["schema"]}
    if protocol == "responses":
        # Unless told, this API may make the schema strict, and so every argument required.
        return spec | {"type": "function", "parameters": tool["schema"], "strict": False}
    return {"type": "function", "function": spec | {"parameters": tool["schema"]}}


def result_items(protocol: str, results: Sequence[tuple[str, str]]) -> list[Json]:
    if protocol == "anthropic":
        blocks = [
            {"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results
        ]
        return [{"role": "user", "content": blocks}]
    if protocol == "responses":
        return [
            {"type": "function_call_output", "call_id": id, "output": text} for id, text in results
        ]
    return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]


def is_cut_off(answer: Json) -> bool:
    reason = answer.get("stop_reason") or answer.get("status")
    reason = reason or (answer.get("choices") or [{}])[0].get("finish_reason")
    return reason in _STOPPED_EARLY
