"""The table's tools in MCP's terms, for `unabridged mcp` and for the proxy's route alike."""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.actions.calling_session import session_of_call
from unabridged.actions.calls import tool_definitions
from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Json
from unabridged.core.text import encodable
from unabridged.present.calls import call_tool
from unabridged.store import StoreError

SERVER_NAME = "ctx"
INSTRUCTIONS = (
    "Old messages leave the context but stay stored, under addresses such as m41 and s3. "
    "When you need something that was said, read or run earlier, grep for it and expand the hit."
)
_SESSION_KEYS = ("ai.opencode/sessionID", "sessionID", "threadId")
_CALL_KEY = "claudecode/toolUseId"
# A host can start a call while the reply that holds it is still streaming, and so not yet logged.
_STREAM_SECONDS = 120


def tool_list() -> Json:
    hints = {"destructiveHint": False, "openWorldHint": False}
    tools = [
        {
            "name": tool["name"],
            "description": tool["description"],
            "inputSchema": tool["schema"],
            "annotations": {"readOnlyHint": tool["read_only"], **hints},
            "_meta": {"anthropic/alwaysLoad": True},
        }
        for tool in tool_definitions()
    ]
    return {"tools": tools}


def tool_result(
    call: Json,
    caller_for: Callable[[str], Caller],
    session: str = "",
    working: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> Json:
    """It needs a thread: it can wait for a reply to be logged, and then for `working`."""
    name, arguments = call["name"], dict(call.get("arguments") or {})
    host = caller_for("")
    try:
        session = session or _session(host, name, arguments, call.get("_meta") or {})
        with working(name):
            return text_result(call_tool(caller_for(session), name, arguments))
    except PlainError as error:
        if isinstance(error, StoreError) and host.scope.is_remote:
            return text_result("the gateway cannot use its database just now", is_error=True)
        return text_result(encodable(str(error)), is_error=True)


def text_result(text: str, *, is_error: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def _session(host: Caller, name: str, arguments: Mapping[str, Any], meta: Mapping[str, Any]) -> str:
    """Only the host writes `meta`."""
    if supplied := next((meta[key] for key in _SESSION_KEYS if meta.get(key)), None):
        return str(supplied)
    call_id = str(meta.get(_CALL_KEY) or "")
    deadline = time.time() + _STREAM_SECONDS
    while True:
        streaming = host.store.awaits_a_reply(time.time() - 5 * _STREAM_SECONDS)
        if found := session_of_call(host, name, arguments, call_id):
            return found
        if not streaming or time.time() > deadline:
            raise ActionError(_not_found(host))
        time.sleep(0.1)


def _not_found(host: Caller) -> str:
    if host.scope.is_remote:
        return (
            "the gateway has not seen this call in a conversation of yours; the user can give the "
            "tools the X-Unabridged-Session or X-Unabridged-Project of the model's requests"
        )
    return (
        "this conversation has not gone through the unabridged proxy as a session of "
        f"{host.folder}; start the agent with `unabridged run`, or start `unabridged mcp` "
        "in the folder that `unabridged status` shows"
    )
