"""MCP's streamable HTTP transport, in its plain form: one message, one answer, and no state.

The SDK's server is not used here: it needs an ASGI stack, and would double the proxy's start-up
time and add half to its memory.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from aiohttp import web

from unabridged.actions.caller import Caller
from unabridged.config.scope import Scope
from unabridged.core.model.messages import Json
from unabridged.dialects.requests import named_folder, origin
from unabridged.engine.engine import Engine
from unabridged.engine.scopes import Scopes
from unabridged.present.mcp import INSTRUCTIONS, SERVER_NAME, tool_list, tool_result
from unabridged.wire.request import Refused

_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_NO_SUCH_METHOD, _BAD_PARAMETERS = -32601, -32602


def check_method(request: web.BaseRequest) -> None:
    if request.method != "POST":
        raise Refused("this server opens no stream and keeps no session", 405)


def caller_in_host(
    engine: Engine, scopes: Scopes, given: Scope, folder: str, session: str
) -> Caller:
    # An empty id finds nothing; a plugin must never be given "the latest" session.
    scope = scopes.of_session(given, session, folder)
    return Caller(engine.store.of_user(scope.user), scope, session, in_host=True, engine=engine)


def call_tool(
    engine: Engine,
    scopes: Scopes,
    given: Scope,
    request: web.BaseRequest,
    working: Callable[[str], AbstractContextManager[object]],
    call: Json,
) -> Json:
    headers = {name.lower(): value for name, value in request.headers.items()}
    caller_for = partial(caller_in_host, engine, scopes, given, named_folder(headers))
    return tool_result(call, caller_for, origin(headers).session, working)


def answer(message: Json, call: Callable[[Json], Json]) -> Json | None:
    """None for a message that takes no answer."""
    if "id" not in message or "method" not in message:
        return None
    parameters = message.get("params") or {}
    match message["method"], parameters:
        case "initialize", {"protocolVersion": wanted}:
            result = _greeting(wanted)
        case "ping", _:
            result = {}
        case "tools/list", _:
            result = tool_list()
        case "tools/call", {"name": str()}:
            result = call(parameters)
        case method, _:
            is_known = method in ("initialize", "tools/call")
            code = _BAD_PARAMETERS if is_known else _NO_SUCH_METHOD
            error = {"code": code, "message": "Invalid params" if is_known else "Method not found"}
            return {"jsonrpc": "2.0", "id": message["id"], "error": error}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


def _greeting(wanted: object) -> Json:
    from importlib.metadata import version

    return {
        "protocolVersion": wanted if wanted in _VERSIONS else _VERSIONS[-1],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": SERVER_NAME, "version": version("unabridged")},
        "instructions": INSTRUCTIONS,
    }
