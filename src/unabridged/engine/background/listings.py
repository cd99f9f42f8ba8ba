"""Asking a server for a model's window, after it has answered a turn and so loaded the model."""

import asyncio
import contextlib
from typing import Any

from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.measuring import known_for_a_while
from unabridged.engine.recent import Recent
from unabridged.store import Store
from unabridged.summarize.spending import billing_of

_FRESH_SECONDS, _PATIENCE_SECONDS = 600, 3
_MOST_KEPT = 256
# Of llama.cpp, Ollama and LM Studio. They give the window that is loaded, not the model's largest.
_OWN_PATHS = ("/props", "/api/ps", "/api/v0/models")
_LOADED_KEYS = ("loaded_context_length", "max_model_len", "context_length", "context_window")
_NOT_REPEATED = ("host", "content-", "transfer-", "accept", "expect", "proxy-", "x-unabridged-")


class Listings:
    def __init__(self) -> None:
        self._asked: Recent[tuple[str, str, str], float] = Recent(_MOST_KEPT)
        """When, by user, server and model."""

    def refresh(self, store: Store, user: str, arrival: Arrival, now: float) -> None:
        model = arrival.request.model
        key = user, arrival.target.upstream, model
        # One that wants a signature, or the model in its path, has no listing that we know.
        is_a_cloud = arrival.route.model or arrival.target.sign
        can_list = arrival.habits.lists_windows and not is_a_cloud
        if not can_list or (self._asked.get(key) or 0) > now - _FRESH_SECONDS:
            return
        self._asked.put(key, now)
        if billing_of(arrival.target.url, arrival.headers, model) == "login":
            return
        window = asyncio.run(_ask(arrival))
        if window is None:
            self._asked.put(key, 0)
        elif window:
            store.learn(known_for_a_while(arrival, "listed_window", window, now))


async def _ask(arrival: Arrival) -> int | None:
    """0 if the server does not say; None if it failed to answer."""
    import aiohttp

    from unabridged.wire.outbound import open_client

    base = arrival.target.url.partition("?")[0].rstrip("/").removesuffix(arrival.route.suffix)
    own = _OWN_PATHS if arrival.habits.is_self_hosted else ()
    headers = {k: v for k, v in arrival.headers.items() if not k.startswith(_NOT_REPEATED)}
    headers["user-agent"] = "unabridged"
    nothing: int | None = 0
    with contextlib.suppress(aiohttp.ClientError, TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS), open_client() as client:
            for url in (*(base.removesuffix("/v1") + path for path in own), f"{base}/models"):
                answer = await client.get(url, headers=headers, allow_redirects=False)
                if answer.status in (429, 500, 502, 503, 504):
                    nothing = None
                with contextlib.suppress(ValueError, TypeError, AttributeError):
                    if window := _window(
                        await answer.json(content_type=None), arrival.request.model
                    ):
                        return window
            return nothing
    return None


def _window(listing: Any, model: str) -> int:
    sizes = [(listing.get("default_generation_settings") or {}).get("n_ctx")]
    for entry in listing.get("data") or listing.get("models") or ():
        if (entry.get("id") or entry.get("name")) in (model, f"{model}:latest"):
            sizes += map(entry.get, _LOADED_KEYS)
    return next((size for size in sizes if isinstance(size, int) and 1000 <= size < 10**9), 0)
