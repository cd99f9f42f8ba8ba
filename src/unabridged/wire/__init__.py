"""The three protocols: splitting a request, splicing a view into it, and reading a reply."""

from unabridged.wire.anthropic import Anthropic
from unabridged.wire.chat import Chat
from unabridged.wire.protocol import Protocol
from unabridged.wire.responses import Responses

PROTOCOLS: dict[str, Protocol] = {p.name: p for p in (Anthropic(), Chat(), Responses())}


def find_route(path: str) -> tuple[Protocol, str] | None:
    """The protocol and the kind of request that a path takes, whatever its prefix."""
    path = path.partition("?")[0].rstrip("/")
    for protocol in PROTOCOLS.values():
        for suffix, kind in protocol.routes.items():
            # OpenAI's threads have a /messages route of their own.
            if path.endswith(suffix) and "/threads/" not in path:
                return protocol, kind
    return None
