"""`unabridged mcp`: the table's tools, over standard input and output."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from unabridged.actions.action import ActionError, Caller
from unabridged.actions.callers import session_of_call
from unabridged.actions.calls import tool_definitions
from unabridged.config import data_folder
from unabridged.config.layers import read_config
from unabridged.config.scope import Scope
from unabridged.core.errors import PlainError
from unabridged.core.text import encodable
from unabridged.present.calls import call_tool
from unabridged.store import open_store

INSTRUCTIONS = (
    "Old messages leave the context but stay stored, under addresses such as m41 and s3. "
    "When you need something that was said, read or run earlier, grep for it and expand the hit."
)
_SESSION_KEYS = ("ai.opencode/sessionID", "sessionID", "threadId")
_CALL_KEY = "claudecode/toolUseId"
# A host can start a call while the reply that holds it is still streaming, and so not yet logged.
_STREAM_SECONDS = 120


async def _list_tools(context: Any, parameters: Any) -> types.ListToolsResult:
    tools = [
        types.Tool(
            name=tool["name"],
            description=tool["description"],
            input_schema=tool["schema"],
            annotations=types.ToolAnnotations(
                read_only_hint=tool["read_only"], destructive_hint=False, open_world_hint=False
            ),
            _meta={"anthropic/alwaysLoad": True},
        )
        for tool in tool_definitions()
    ]
    return types.ListToolsResult(tools=tools)


async def _call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
    arguments, folder = dict(call.arguments or {}), Path.cwd()
    try:
        session = await _session(folder, call.name, arguments, call.meta or {})
        text = await asyncio.to_thread(_answer, folder, session, call.name, arguments)
    except PlainError as error:
        said = types.TextContent(text=encodable(str(error)))
        return types.CallToolResult(content=[said], is_error=True)
    return types.CallToolResult(content=[types.TextContent(text=text)])


async def _session(
    folder: Path, name: str, arguments: Mapping[str, Any], meta: Mapping[str, Any]
) -> str:
    """Only the host writes `meta`."""
    if supplied := next((meta[key] for key in _SESSION_KEYS if meta.get(key)), None):
        return str(supplied)
    call_id = str(meta.get(_CALL_KEY) or "")
    deadline = time.time() + _STREAM_SECONDS
    while True:
        with closing(open_store(data_folder(), create=False)) as store:
            streaming = store.awaits_a_reply(time.time() - 5 * _STREAM_SECONDS)
            if found := session_of_call(store, folder, name, arguments, call_id):
                return found
        if not streaming or time.time() > deadline:
            raise ActionError(
                "this conversation has not gone through the unabridged proxy as a session of "
                f"{folder}; start the agent with `unabridged run`, or start `unabridged mcp` "
                "in the folder that `unabridged status` shows"
            )
        await asyncio.sleep(0.1)


def _answer(folder: Path, session: str, name: str, arguments: Mapping[str, Any]) -> str:
    scope = Scope.local(read_config({}, folder), folder)
    with closing(open_store(data_folder(), create=False)) as store:
        return call_tool(Caller(store, scope, session, in_host=True), name, arguments)


async def serve() -> None:
    server: Server[Any] = Server(
        "ctx",
        version=version("unabridged"),
        instructions=INSTRUCTIONS,
        on_list_tools=_list_tools,
        on_call_tool=_call_tool,
    )
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
