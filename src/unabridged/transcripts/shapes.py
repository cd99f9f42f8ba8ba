"""Fields of saved records. A needed one raises when it is wrong; an optional one reads as empty."""

from datetime import UTC, datetime
from typing import Any

from unabridged.core.model.messages import Json

# Larger times are in milliseconds: as seconds this is the year 5138, as milliseconds 1973.
_LAST_SECOND = 1e11
_MOST_TOKENS = 10**9


class ShapeError(Exception):
    """A record that should hold a message cannot be read as one."""


def need_object(value: object) -> Json:
    if not isinstance(value, dict):
        raise ShapeError
    return value


def need_list(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise ShapeError
    return value


def need_string(value: object) -> str:
    if not isinstance(value, str):
        raise ShapeError
    return value


def dig(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def string(value: object, *keys: str) -> str:
    # Not through `dig`: every record is asked for a dozen fields, and a call costs time.
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def count(value: object, *keys: str) -> int:
    """A number of tokens, however it is spelled."""
    try:
        found = float(str(dig(value, *keys)))
    except ValueError:
        return 0
    return int(found) if 0 < found < _MOST_TOKENS else 0


def seconds(value: object) -> float | None:
    """An ISO date, or a Unix time in seconds or milliseconds."""
    if isinstance(value, int | float) and 0 < value < _LAST_SECOND * 1000:
        return value / 1000 if value > _LAST_SECOND else value
    try:
        moment = datetime.fromisoformat(string(value))
    except ValueError:
        return None
    time = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return time if 0 < time < _LAST_SECOND else None
