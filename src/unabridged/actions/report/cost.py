"""What a run of requests cost, as the provider counted it and by a model of its prompt cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from unabridged.core.model.messages import Json
from unabridged.core.model.usage import Usage
from unabridged.engine.catalog import Priced, look_up_prices

# As shares of the price of an input token, where a model's own prices are not used.
CACHE_READ, CACHE_WRITE = 0.1, 1.25

Prices = Callable[[Sequence[Priced]], list[float | None]]


@dataclass(frozen=True)
class Size:
    """One request."""

    tokens: int
    host_tokens: int
    revision: int
    budget: int
    cache_expired: bool
    model: str
    time: float
    usage: Usage = field(default_factory=Usage)
    """Empty unless the provider reported it."""


class Charge(NamedTuple):
    model: str
    time: float
    usage: Usage


def modelled(sizes: Sequence[Size], *, proxied: bool) -> list[Charge]:
    """Each request reads the one before from the cache, unless it expired or the prefix changed."""
    # Where a provider has answered and cached nothing, the host does not ask it to.
    reported = [size.usage for size in sizes if size.usage.input]
    caches = not reported or any(usage.cache_read or usage.cache_write for usage in reported)
    charges, cached, revision = [], 0, 0
    for size in sizes:
        tokens = size.tokens if proxied else size.host_tokens
        # Our count of an unchanged prefix moves a little with each calibration.
        shrank = tokens < cached * 0.9
        lost = size.cache_expired or shrank or (proxied and size.revision != revision)
        read = 0 if lost else min(cached, tokens)
        cache = (read, tokens - read) if caches else (0, 0)
        charges.append(Charge(size.model, size.time, Usage(tokens, *cache, size.usage.output)))
        cached, revision = tokens, size.revision
    return charges


def in_input_tokens(charges: Sequence[Charge]) -> float:
    """The input, in tokens at full price."""
    return sum(
        usage.input + usage.cache_read * (CACHE_READ - 1) + usage.cache_write * (CACHE_WRITE - 1)
        for _, _, usage in charges
    )


def compare(
    sizes: Sequence[Size], own_calls: Sequence[Charge], look_up: Prices = look_up_prices
) -> Json:
    """The ratio sets one modelled figure against the other, with our own calls on our side."""
    groups = {
        "reported": [Charge(s.model, s.time, s.usage) for s in sizes if s.usage.input],
        "own_calls": own_calls,
        "with_proxy": modelled(sizes, proxied=True),
        "without_proxy": modelled(sizes, proxied=False),
    }
    everything = [charge for charges in groups.values() for charge in charges]
    found = look_up(
        [(m, t, u.input, u.cache_read, u.cache_write, u.output) for m, t, u in everything]
    )
    prices = dict(zip(everything, found, strict=True))
    cost: Json = {name: _total(charges, prices) for name, charges in groups.items()}
    for name in groups:
        cost[name]["modelled"] = name.endswith("proxy")
    unknown = sorted({charge.model for charge, price in prices.items() if price is None})
    in_usd = not unknown and bool(cost["without_proxy"]["usd"])
    ours, theirs = (
        sum(cost[name]["usd"] if in_usd else in_input_tokens(groups[name]) for name in names)
        for names in (("with_proxy", "own_calls"), ("without_proxy",))
    )
    return cost | {
        "ratio": round(ours / theirs, 3) if theirs else None,
        "ratio_of": "usd" if in_usd else "input_tokens",
        "unknown_prices": unknown,
    }


def _total(charges: Sequence[Charge], prices: dict[Charge, float | None]) -> Json:
    total: Json = {"requests": len(charges)}
    for name in ("input", "cache_read", "cache_write", "output"):
        total[f"{name}_tokens"] = sum(getattr(charge.usage, name) for charge in charges)
    known = [price for charge in charges if (price := prices[charge]) is not None]
    hits = total["cache_read_tokens"] / total["input_tokens"] if total["input_tokens"] else None
    return total | {
        "cache_hit_rate": hits and round(hits, 3),
        "usd": round(sum(known), 6) if len(known) == len(charges) else None,
    }
