"""Learning from the size that a provider reports, which can be wrong in several ways."""

from collections.abc import Callable
from dataclasses import replace

from unabridged.core.budget.policy import Conditions
from unabridged.core.model.usage import Usage

# How far one reply moves the factor: alone, and when the reply before said the same.
_STEP, _CONFIRMED_STEP = 1.1, 1.35
_SMALLEST_COUNTED = 1000  # In a smaller request, the provider's own framing distorts the ratio.
_CLEAR_CHANGE = 50  # Requests that differ by more tokens should not be reported at one size.
_WINDOW_UNIT = 1024  # Local servers' windows are multiples of it.
_LEAST_RISE = 0.25  # No tokenizer explains a count that rises by less of the request's growth.
_LEAST_KEPT = 0.45  # Of its window, by a server that cuts. Ollama may keep only half.
_NEAR_THE_NEW = 0.25  # Some servers report only what is new, and keep everything.
# Less unreported growth, in tokens or as a share of the window, may be an error of counting.
_SURE_LOSS, _SURE_LOSS_SHARE = 2000, 0.15
_SMALLEST_WINDOW = 2000


def reported_input(usage: Usage, expected: float) -> int:
    """Some gateways add the cached tokens to a total that holds them already."""
    cached = usage.cache_read + usage.cache_write
    corrected = (usage.input - usage.cache_read, usage.input - cached)
    possible = [usage.input, *(size for size in corrected if size >= cached)]
    return min(possible, key=lambda size: abs(size - expected))


def is_plausible(counted: int, reported: int) -> bool:
    return counted / 2 <= reported <= counted * 4 + 1000


def calibrate(
    known: Conditions, counted: int, reported: int, uncertain: Callable[[], int]
) -> tuple[Conditions, int | None]:
    """Learns the provider's tokens for each of ours, and its window if it cuts in silence.

    `uncertain` gives the tokens that a provider may fairly count otherwise, or not at all.
    """
    if counted < _SMALLEST_COUNTED or not reported:
        return known, None
    factor, (counted_before, reported_before) = known.factor, known.sample
    varies = known.usage_varies or reported_before not in (0, reported)
    learned = replace(known, sample=(counted, reported), usage_varies=varies)
    is_like_a_window = reported < counted and reported % _WINDOW_UNIT == 0
    is_constant = reported_before and not varies and abs(counted - counted_before) > _CLEAR_CHANGE
    if is_constant and not is_like_a_window:
        # The server reports a constant, so forget what was learned from it. A constant that looks
        # like a window is different: the session may have been past that window from its start.
        return replace(learned, factor=1.0), None

    counted_then, reported_then = known.in_step
    growth, rise = counted - counted_then, reported - reported_then
    if not counted_then or growth < 0 or rise >= growth * factor * _LEAST_RISE:
        learned = replace(learned, in_step=(counted, min(reported, round(counted * factor))))
    elif (certain := growth - uncertain()) > 0 and rise < certain * factor * _LEAST_RISE:
        # The request has grown and the provider's count has not: it has left something out.
        window, new = max(reported_then, reported), (counted - counted_before) * factor
        is_full = reported > window * _LEAST_KEPT and abs(reported - new) > new * _NEAR_THE_NEW
        is_sure = (
            certain > max(_SURE_LOSS, window * _SURE_LOSS_SHARE) and window >= _SMALLEST_WINDOW
        )
        # One low figure may be a slip, so the reply before must have been out of step too.
        return learned, window if is_full and is_sure and counted_before > counted_then else None

    if not is_plausible(counted, reported):
        return learned, None
    ratio = reported / counted
    is_confirmed = counted_before and 1 / _STEP < ratio * counted_before / reported_before < _STEP
    step = _CONFIRMED_STEP if is_confirmed else _STEP
    return replace(learned, factor=min(max(ratio, factor / step), factor * step)), None
