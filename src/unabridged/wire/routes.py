"""The paths whose requests we read. Any other path is relayed unread."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from unabridged.core.model.messages import Json
from unabridged.wire import FORMATS
from unabridged.wire.format import Format
from unabridged.wire.framing import Framing, ServerSentEvents


@dataclass(frozen=True)
class Route:
    suffix: str
    """How the path ends. What comes before it differs from server to server."""
    kind: Literal["turn", "compaction", "side"]
    format: Format
    framing: type[Framing]
    """Of a reply that is streamed."""

    def is_streamed(self, request_fields: Json, reply_content_type: str) -> bool:
        """Some servers answer with plain JSON although a stream was asked for."""
        return request_fields.get("stream") is True and "json" not in reply_content_type


ROUTES = (
    Route("/messages", "turn", FORMATS["anthropic"], ServerSentEvents),
    Route("/messages/count_tokens", "side", FORMATS["anthropic"], ServerSentEvents),
    Route("/chat/completions", "turn", FORMATS["chat"], ServerSentEvents),
    Route("/responses", "turn", FORMATS["responses"], ServerSentEvents),
    Route("/responses/input_tokens", "side", FORMATS["responses"], ServerSentEvents),
    Route("/responses/compact", "compaction", FORMATS["responses"], ServerSentEvents),
)


def find_route(path: str) -> Route | None:
    path = path.partition("?")[0].rstrip("/")
    # OpenAI's threads have a /messages path of their own.
    if "/threads/" in path:
        return None
    return next((route for route in ROUTES if path.endswith(route.suffix)), None)


def turn_route(protocol: str) -> Route:
    """The protocol's first route for a turn, for a request that comes with no path."""
    return next(route for route in ROUTES if route.format.name == protocol and route.kind == "turn")


def error_format(path: str, header_names: Container[str]) -> Format:
    """The format in which the sender of a request is likely to understand an error."""
    if route := find_route(path):
        return route.format
    return FORMATS["anthropic" if "anthropic-version" in header_names else "chat"]
