"""MCP's streamable HTTP transport, in its plain form: one message, one answer, and no state.

The SDK's server is not used here: it needs an ASGI stack, and would double the proxy's start-up
time and add half to its memory.
"""

from collections.abc import Callable

from unabridged.core.model.messages import Json
from unabridged.present.mcp import INSTRUCTIONS, SERVER_NAME, tool_list

_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_NO_SUCH_METHOD, _BAD_PARAMETERS = -32601, -32602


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
