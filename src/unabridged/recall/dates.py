"""Times as people give them."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from unabridged.recall.addresses import RecallError

_SECONDS = {"h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}
_AGE = re.compile(r"([0-9]{1,6}) ?(h|hours?|d|days?|w|weeks?)(?: ago)?")
_DAYS_BACK = {"today": 0, "yesterday": 1}


def period(name: str, given: str, now: float) -> tuple[float, float]:
    """When it starts and ends, in local time. A day is whole, and anything else is a moment."""
    text = given.strip().lower()
    if age := _AGE.fullmatch(text):
        moment = now - int(age[1]) * _SECONDS[age[2][0]]
        return moment, moment
    if text in _DAYS_BACK:
        return _whole(date.fromtimestamp(now) - timedelta(days=_DAYS_BACK[text]))
    with suppress(ValueError, OverflowError):
        return _whole(date.fromisoformat(text))
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(given.strip()).timestamp()
        return moment, moment
    raise RecallError(
        f"{name} takes a time such as 12h, 7d, 2w, yesterday, 2026-03-14 or 2026-03-14T09:30, "
        f"not {given!r}"
    )


def local_time(moment: float) -> str:
    """In ISO 8601. Empty for a time that no calendar has, which an import can bring."""
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="seconds")
    return ""


def _whole(day: date) -> tuple[float, float]:
    start = datetime.combine(day, time())
    return start.timestamp(), (start + timedelta(days=1)).timestamp()
