"""The paths whose requests we read. Any other path is relayed unread."""

import functools
import re
from collections.abc import Container
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from unabridged.core.model.messages import Json
from unabridged.dialects.requests import Kind
from unabridged.wire import FORMATS
from unabridged.wire.format import Format
from unabridged.wire.framing import AwsEventStream, Framing, JsonArray, ServerSentEvents


@dataclass(frozen=True)
class Route:
    suffix: str
    """How the path ends. What comes before it differs from server to server.

    `{model}` stands where the path, and not the body, names the model.
    """
    kind: Kind
    format: Format
    framing: type[Framing] = ServerSentEvents
    """Of a reply that is streamed."""
    unstreamed: str = ""
    """Set where the path itself asks for a stream: the suffix that asks for none."""
    query: str = ""
    """A `NAME=VALUE` that the query must hold."""
    is_wrapped: bool = False
    """Whether the request lies inside the body, in base64."""
    model: str = ""
    """The one that a request's path names. `find_route` fills it in."""

    def is_streamed(self, request_fields: Json, reply_content_type: str) -> bool:
        is_asked = bool(self.unstreamed) or request_fields.get("stream") is True
        return is_asked and self.framing.can_read(reply_content_type)

    def unstreamed_url(self, url: str, model: str) -> str:
        """Where to ask `model` for a whole reply, given the URL of a request on this route."""
        path, _, query = url.partition("?")
        if not self.model or not (found := _pattern(self.suffix).search(path)):
            return url
        named = found["model"] if model == self.model else quote(model, safe="@")
        path = path[: found.start()] + (self.unstreamed or self.suffix).format(model=named)
        query = "&".join(each for each in query.split("&") if each != self.query)
        return f"{path}?{query}" if query else path


_BEDROCK = "/model/{model}/invoke"
_BEDROCK_STREAM = "/model/{model}/invoke-with-response-stream"
_VERTEX = "/publishers/anthropic/models/{model}:rawPredict"
_VERTEX_STREAM = "/publishers/anthropic/models/{model}:streamRawPredict"


def _gemini(model: str) -> list[Route]:
    format = FORMATS["gemini"]
    whole, stream = f"{model}:generateContent", f"{model}:streamGenerateContent"
    return [
        Route(whole, "turn", format),
        Route(stream, "turn", format, unstreamed=whole, query="alt=sse"),
        Route(stream, "turn", format, JsonArray, unstreamed=whole),
        Route(f"{model}:countTokens", "side", format),
    ]


# The first that fits a path wins.
ROUTES = (
    Route("/messages", "turn", FORMATS["anthropic"]),
    Route("/messages/count_tokens", "side", FORMATS["anthropic"]),
    Route(_BEDROCK, "turn", FORMATS["anthropic"]),
    Route(_BEDROCK_STREAM, "turn", FORMATS["anthropic"], AwsEventStream, unstreamed=_BEDROCK),
    Route("/model/{model}/count-tokens", "side", FORMATS["anthropic"], is_wrapped=True),
    Route(_VERTEX.format(model="count-tokens"), "side", FORMATS["anthropic"]),
    Route(_VERTEX, "turn", FORMATS["anthropic"]),
    Route(_VERTEX_STREAM, "turn", FORMATS["anthropic"], unstreamed=_VERTEX),
    Route("/openai/deployments/{model}/chat/completions", "turn", FORMATS["chat"]),
    Route("/chat/completions", "turn", FORMATS["chat"]),
    Route("/responses", "turn", FORMATS["responses"]),
    Route("/responses/input_tokens", "side", FORMATS["responses"]),
    Route("/responses/compact", "compaction", FORMATS["responses"]),
    *_gemini("/models/{model}"),
    # A tuned model, on Vertex.
    *_gemini("/endpoints/{model}"),
)


@functools.cache
def _pattern(suffix: str) -> re.Pattern[str]:
    # Some clients percent-encode the colon, and a gateway's name for a model can hold a slash.
    literal = re.escape(suffix).replace(":", "(?::|%3[Aa])")
    return re.compile(literal.replace(r"\{model\}", "(?P<model>.{1,2048})") + "/*$")


def find_route(path: str) -> Route | None:
    path, _, query = path.partition("?")
    # OpenAI's threads have a /messages path of their own.
    if "/threads/" in path:
        return None
    for route in ROUTES:
        found = _pattern(route.suffix).search(path)
        if found and (not route.query or route.query in query.split("&")):
            return replace(route, model=unquote(found["model"])) if found.lastgroup else route
    return None


def turn_route(protocol: str) -> Route:
    """The protocol's plainest route for a turn, for a request that comes with no path."""
    routes = (route for route in ROUTES if route.format.name == protocol and route.kind == "turn")
    return min(routes, key=lambda route: len(route.suffix))


def error_format(path: str, header_names: Container[str]) -> Format:
    """The format in which the sender of a request is likely to understand an error."""
    if route := find_route(path):
        return route.format
    if "x-goog-api-key" in header_names:
        return FORMATS["gemini"]
    return FORMATS["anthropic" if "anthropic-version" in header_names else "chat"]
