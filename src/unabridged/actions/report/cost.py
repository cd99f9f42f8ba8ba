"""What a run of requests cost, as the provider counted it and by a model of its prompt cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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


@dataclass(frozen=True)
class Total:
    requests: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cache_hit_rate: float | None
    usd: float | None
    modelled: bool


@dataclass(frozen=True)
class Cost:
    reported: Total
    own_calls: Total
    with_proxy: Total
    without_proxy: Total
    ratio: float | None
    """One modelled figure against the other, with our own calls on our side."""
    ratio_of: Literal["usd", "input_tokens"]
    unknown_prices: list[str]


def modelled(sizes: Sequence[Size], *, proxied: bool) -> list[Charge]:
    """Each request reads the one before from the cache, unless it expired or the prefix changed."""
    # Where a provider has answered and cached nothing, the host does not ask it to.
    reported = [size.usage for size in sizes if size.usage.input]
    caches = not reported or any(usage.cache_read or usage.cache_write for usage in reported)
    all_written = sum(usage.cache_write for usage in reported)
    for_an_hour = sum(usage.cache_write_1h for usage in reported) > all_written / 2
    charges, cached, revision = [], 0, 0
    for size in sizes:
        tokens = size.tokens if proxied else size.host_tokens
        # Our count of an unchanged prefix moves a little with each calibration.
        shrank = tokens < cached * 0.9
        lost = size.cache_expired or shrank or (proxied and size.revision != revision)
        read = 0 if lost else min(cached, tokens)
        read, written = (read, tokens - read) if caches else (0, 0)
        usage = Usage(tokens, read, written, size.usage.output, written if for_an_hour else 0)
        charges.append(Charge(size.model, size.time, usage))
        cached, revision = tokens, size.revision
    return charges


def in_input_tokens(charges: Sequence[Charge]) -> float:
    """The input, in tokens at full price."""
    return sum(
        usage.input + usage.cache_read * (CACHE_READ - 1) + usage.cache_write * (CACHE_WRITE - 1)
        for _, _, usage in charges
    )


def prices_of(charges: Sequence[Charge], look_up: Prices = look_up_prices) -> list[float | None]:
    return look_up(
        [
            (model, time, u.input, u.cache_read, u.cache_write, u.output, u.cache_write_1h)
            for model, time, u in charges
        ]
    )


def compare(
    sizes: Sequence[Size],
    reported: Sequence[Charge],
    own_calls: Sequence[Charge],
    look_up: Prices = look_up_prices,
) -> Cost:
    proxied, direct = modelled(sizes, proxied=True), modelled(sizes, proxied=False)
    everything = [*reported, *own_calls, *proxied, *direct]
    prices = dict(zip(everything, prices_of(everything, look_up), strict=True))
    unknown = sorted({charge.model for charge, price in prices.items() if price is None})
    calls = _total(own_calls, prices, is_modelled=False)
    with_proxy = _total(proxied, prices, is_modelled=True)
    without_proxy = _total(direct, prices, is_modelled=True)
    in_usd = not unknown and bool(without_proxy.usd)
    if in_usd:
        ours, theirs = (with_proxy.usd or 0) + (calls.usd or 0), without_proxy.usd
    else:
        ours, theirs = in_input_tokens([*proxied, *own_calls]), in_input_tokens(direct)
    return Cost(
        reported=_total(reported, prices, is_modelled=False),
        own_calls=calls,
        with_proxy=with_proxy,
        without_proxy=without_proxy,
        ratio=round(ours / theirs, 3) if theirs else None,
        ratio_of="usd" if in_usd else "input_tokens",
        unknown_prices=unknown,
    )


def _total(
    charges: Sequence[Charge], prices: dict[Charge, float | None], *, is_modelled: bool
) -> Total:
    usages = [charge.usage for charge in charges]
    tokens, read = sum(each.input for each in usages), sum(each.cache_read for each in usages)
    known = [price for charge in charges if (price := prices[charge]) is not None]
    return Total(
        requests=len(charges),
        input_tokens=tokens,
        cache_read_tokens=read,
        cache_write_tokens=sum(each.cache_write for each in usages),
        output_tokens=sum(each.output for each in usages),
        cache_hit_rate=round(read / tokens, 3) if tokens else None,
        usd=round(sum(known), 6) if len(known) == len(charges) else None,
        modelled=is_modelled,
    )
