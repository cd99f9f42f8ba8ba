"""`unabridged mcp`: the table's tools, over standard input and output."""

from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from unabridged.actions.caller import Caller
from unabridged.config import store_place
from unabridged.config.layers import read_config
from unabridged.config.scope import Scope
from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Json
from unabridged.core.text import encodable
from unabridged.present.calls import on_own_thread
from unabridged.present.mcp import INSTRUCTIONS, SERVER_NAME, text_result, tool_list, tool_result
from unabridged.store import open_store


async def _list_tools(context: Any, parameters: Any) -> types.ListToolsResult:
    return types.ListToolsResult.model_validate(tool_list())


async def _call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
    asked = {"name": call.name, "arguments": call.arguments, "_meta": call.meta}
    return types.CallToolResult.model_validate(await on_own_thread(partial(_answer, asked)))


def _answer(call: Json) -> Json:
    folder = Path.cwd()
    try:
        scope = Scope.local(read_config({}, folder), folder)
        with closing(open_store(store_place(), create=False)) as store:
            return tool_result(call, partial(Caller, store, scope, in_host=True))
    except PlainError as error:
        return text_result(encodable(str(error)), is_error=True)


async def serve() -> None:
    server: Server[Any] = Server(
        SERVER_NAME,
        version=version("unabridged"),
        instructions=INSTRUCTIONS,
        on_list_tools=_list_tools,
        on_call_tool=_call_tool,
    )
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
