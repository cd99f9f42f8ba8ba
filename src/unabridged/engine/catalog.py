"""A model's context window and its list prices, from the table that genai-prices ships.

Loading that table takes about 100 MB, so each look-up runs in a process of its own.
"""

import functools
import json
import operator
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from unabridged.engine.recent import Recent

Priced = tuple[str, float, int, int, int, int, int]
"""A call's model, its time or zero, and then the fields of its `Usage`."""

_windows: Recent[str, int] = Recent(1000)
_looking_up = threading.Lock()


def look_up_window(model: str) -> int | None:
    """0 for a model that the table lacks; None if the look-up failed, which is not remembered."""
    if (window := _windows.get(model)) is not None:
        return window
    # Callers choose the names, so there is one process at a time, and old answers make room.
    with _looking_up:
        if _windows.get(model) is None and (window := _apart("window", model)) is not None:
            _windows.put(model, window)
        return _windows.get(model)


def look_up_prices(calls: Sequence[Priced]) -> list[float | None]:
    """In US dollars. None for a model whose price is unknown."""
    prices: list[float | None] | None = _apart("prices", calls) if calls else None
    return prices or [None] * len(calls)


def _apart(question: str, given: object) -> Any:
    try:
        # -P keeps the user's project, our working folder, off the import path.
        command = [sys.executable, "-P", __file__, question]
        asked = json.dumps(given).encode()
        seconds = 30 + len(asked) / 100_000
        answer = subprocess.run(command, input=asked, capture_output=True, timeout=seconds)
        return json.loads(answer.stdout)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None


@functools.cache
def _listings(model: str) -> list[Any]:
    from genai_prices import Usage, calc_price

    # Gateways write "anthropic/claude-sonnet-4.5", Bedrock "us.anthropic.claude-opus-4-6-v1:0"
    # or an ARN that ends so, and Vertex "claude-opus-4@20250514".
    bare = re.sub(r"^(?:.*/)?(?:(?:[\w-]+\.)?anthropic\.)?|\[\w+\]$", "", model)
    bare = re.sub(r"-v\d+:\d+$", "", bare).replace("@", "-")
    found = []
    for name in dict.fromkeys((model, bare, bare.replace(".", "-"))):
        try:
            found.append(calc_price(Usage(input_tokens=1), name).model)
        except LookupError:
            continue
    return found


def _window(model: str) -> int:
    return next((each.context_window for each in _listings(model) if each.context_window), 0)


def _price(model: str, time: float, *counts: int) -> float | None:
    when = datetime.fromtimestamp(time, UTC) if time else datetime.now(UTC)
    for listing in _listings(model):
        if (prices := listing.get_prices(when)).input_mtok is not None:
            if id(prices) not in _TIERS:
                _TIERS[id(prices)] = _tiers(prices)
            input, read, write, output, for_an_hour = counts
            input, for_an_hour = max(input, read + write, 1), min(for_an_hour, write)
            tier = next(each for each in _TIERS[id(prices)] if input >= each.start)
            kinds = input - tier.start, read, write, output, for_an_hour
            return tier.price + sum(map(operator.mul, kinds, tier.rates))
    return None


class _Tier(NamedTuple):
    start: int
    """The fewest input tokens that it applies to."""
    price: float
    """Of so many, uncached and with no output."""
    rates: list[float]
    """What one token adds to that: of input, and then of each further field of `Usage`."""


_TIERS: dict[int, list[_Tier]] = {}


def _tiers(prices: Any) -> list[_Tier]:
    """The highest first. The library is too slow to ask for each of 100,000 calls."""
    from genai_prices import Usage

    def price(input: int, **parts: int) -> Any:
        return prices.calc_price(Usage(input_tokens=input, **parts))["total_price"]

    def tier(start: int) -> _Tier:
        base, written = price(start), price(start, cache_write_tokens=1)
        rates = [
            price(start + 1) - base,
            price(start, cache_read_tokens=1) - base,
            written - base,
            price(start, output_tokens=1) - base,
            price(start, cache_write_tokens=1, cache_write_1h_tokens=1) - written,
        ]
        return _Tier(start, float(base), [*map(float, rates)])

    steps = (step for each in vars(prices).values() for step in getattr(each, "tiers", ()))
    return [tier(start) for start in sorted({1, *(step.start + 1 for step in steps)})[::-1]]


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    print(json.dumps(_window(asked) if sys.argv[1] == "window" else [_price(*c) for c in asked]))
