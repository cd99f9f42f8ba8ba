"""Adds an entry of ours to a file of the user's, or takes it out again. Raises ValueError."""

from dataclasses import replace
from pathlib import Path

from unabridged.config.installation import Entry
from unabridged.core.model.messages import Json
from unabridged.hosts.install.formats import Keys, edited, follow, parse


def add(path: Path, text: str, entry: Entry) -> tuple[str, Entry]:
    """The new text, and the entry with all that `take_out` needs to know."""
    data = parse(path, text)
    depth, found = follow(data, entry.keys)
    keys: list[str | int] = [*entry.keys[: depth + 1]]
    value = [entry.value] if entry.in_list else entry.value
    if depth < len(entry.keys):
        if not isinstance(found, dict):
            raise ValueError(f"its {entry.keys[depth - 1]!r} is not a table")
        for key in reversed(entry.keys[depth + 1 :]):
            value = {key: value}
        return edited(path, text, keys, value), replace(entry, depth=depth)
    if not entry.in_list:
        return edited(path, text, keys, value), replace(entry, depth=depth, replaced=found)
    if not isinstance(found, list):
        raise ValueError(f"its {entry.keys[-1]!r} is not a list")
    if entry.value not in found:
        text = edited(path, text, [*keys, len(found)], entry.value)
    return text, replace(entry, depth=depth)


def place_of(data: Json, entry: Entry) -> Keys:
    """Nothing, if the user has removed the entry or put their own in its place."""
    depth, found = follow(data, entry.keys)
    if depth < len(entry.keys):
        return ()
    if entry.in_list:
        is_there = isinstance(found, list) and entry.value in found
        return [*entry.keys, found.index(entry.value)] if is_there else ()
    if isinstance(found, dict) and isinstance(entry.value, dict):
        # A table that the user has adjusted is ours while its first value stands.
        key, value = next(iter(entry.value.items()))
        return entry.keys if found.get(key) == value else ()
    return entry.keys if found == entry.value else ()


def take_out(path: Path, text: str, entry: Entry) -> str:
    if not (keys := place_of(parse(path, text), entry)):
        return text
    # What was made to hold the entry goes with it, unless it now holds more.
    while len(keys) > entry.depth + 1 and len(follow(parse(path, text), keys[:-1])[1]) == 1:
        keys = keys[:-1]
    return edited(path, text, keys, entry.replaced)
