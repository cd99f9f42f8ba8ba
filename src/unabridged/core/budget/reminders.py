"""Telling the model how full its context is."""

from unabridged.core.budget.policy import Limits
from unabridged.core.model.view import Revision
from unabridged.core.settings.table import Settings
from unabridged.core.text import short_count

_IN_MIRROR_MODE = (0.25, 0.5, 0.75)


def _tiers(settings: Settings, limits: Limits) -> list[int]:
    """The sizes at which a reminder is due. The last is `reserve` tokens below the ceiling."""
    shares = settings.remind_at
    if shares is None:
        shares = _IN_MIRROR_MODE if settings.mode == "mirror" else ()
    if not shares and settings.mode != "mirror":
        return []
    last = limits.calibrated(limits.ceiling) - settings.reserve
    return [*(size for share in shares if (size := int(share * limits.budget)) < last), last]


def tiers_passed(size: int, settings: Settings, limits: Limits) -> int:
    return sum(size >= each for each in _tiers(settings, limits))


def reminder(
    size: int, passed: int, settings: Settings, limits: Limits, active: Revision | None
) -> tuple[str, int]:
    """The reminder's text if one is due, and how many tiers the model has then been told of."""
    reached = tiers_passed(size, settings, limits)
    if reached <= passed:
        return "", passed
    how = "the mirror file" if settings.has_mirror else "the edit tool"
    if reached == len(_tiers(settings, limits)):
        advice = f"Cut it down now, through {how}, or old history will be taken out for you."
    elif (
        active
        and active.author == "model"
        and size < active.tokens_after + settings.remind_cooldown.of(limits.budget)
    ):
        return "", passed
    elif size < limits.budget / 2:
        advice = "Nothing needs doing yet."
    elif size < limits.budget * 0.7:
        advice = f"At the next pause, drop what you have finished with, through {how}."
    else:
        advice = f"Make room soon, in one large edit through {how}."
    return f"{size_line(size, limits)} {advice}", reached


def size_line(size: int, limits: Limits) -> str:
    sizes = f"{short_count(size)} of {short_count(limits.budget)} tokens"
    return f"Context: {sizes} ({size / limits.budget:.0%})."
