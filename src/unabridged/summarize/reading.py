"""A model that looks things up with tools and reports back, within a number of calls and tokens."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from unabridged.core.budget.shorten import LEAST_CHARACTERS, shorten_text
from unabridged.core.model.messages import Call, Json
from unabridged.summarize.client import REPLY_TOKENS, Capped, Client


async def investigate(
    client: Client,
    purpose: str,
    system: str,
    task: str,
    tools: Sequence[Json],
    run: Callable[[Call], str],
    *,
    calls: int,
    tokens: int,
) -> str:
    """Its findings, or nothing if it gave none. `tokens` covers every call's input."""
    items = [client.user_item(task)]
    for calls_left in reversed(range(calls)):
        size = client.size(system, items, tools)
        if (tokens := tokens - size) < 0:
            raise Capped
        # Each call sends all that came before it again.
        spare = tokens - size - REPLY_TOKENS
        last = not calls_left or spare < 100
        if last and len(items) == 1:
            raise Capped
        answer = await client.call(purpose, system, items, tools, last)
        if last or not answer.message.calls:
            return "" if answer.message.calls else answer.text
        # Another model could not read this one's items.
        client = replace(client, chain=[answer.endpoint])
        items += answer.items
        spare = tokens - client.size(system, items, tools)
        share = max(spare // 4, min(spare // 2, 400)) // len(answer.message.calls)
        results = [(call, _within(run(call), share, client)) for call in answer.message.calls]
        items += answer.endpoint.format.result_items(results)
    return ""


def _within(text: str, tokens: int, client: Client) -> str:
    limit = max(len(text) * tokens // max(client.count(text), 1), LEAST_CHARACTERS)
    return shorten_text(text, limit, "longer") or "Nothing found."
