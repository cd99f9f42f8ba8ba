"""Changing the user's config.toml, so that their comments, layout and encoding stay."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import tomlkit
from tomlkit.items import AoT, Item, Key, Table, Whitespace

from unabridged.config.aliases import alias_named
from unabridged.config.errors import blaming
from unabridged.config.layers import Tables, parse_toml, read_config
from unabridged.config.places import user_file
from unabridged.core.text import decoded


def saved_names() -> list[str]:
    with blaming(path := user_file()):
        names = parse_toml(decoded(path.read_bytes())) if path.exists() else {}
    return [name for name in names if name != "models"]


def changed_user_file(
    changes: Mapping[str, str | None], folder: Path, models: Tables
) -> bytes | None:
    """Its new content, if it differs. A change to None turns the setting's line into a comment."""
    with blaming(path := user_file()):
        before = path.read_bytes() if path.exists() else b""
        text = decoded(before)
        aliases = {name: alias_named(name) for name in parse_toml(text)}
        cleared = [name for name, value in changes.items() if value is None]
        outdated = [name for name, alias in aliases.items() if alias and alias.setting in cleared]
        for name, value in {**dict.fromkeys(outdated), **changes}.items():
            text = with_setting(text, name, value)
        parse_toml(text := _with_tables(text, models) if models else text)
    # A new value may mend the file, and clearing one is always allowed.
    if models or any(value is not None for value in changes.values()):
        read_config({}, folder, draft=text)
    with blaming(path):
        after = text.encode(json.detect_encoding(before))
    return None if after == before else after


def with_setting(text: str, name: str, value: str | None) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    if text and not text.endswith("\n"):
        text += newline
    document = tomlkit.parse(text)
    body = document.body
    if value is None:
        for at, (key, item) in reversed(list(enumerate(body))):
            if key and key.key == name:
                lines = tomlkit.document().append(key, item).as_string()
                body[at : at + 1] = tomlkit.parse(re.sub(r"(?m)^(?=.)", "# ", lines)).body
    elif name in document:
        document[name] = value
    else:
        at = _place_for_a_setting(body)
        body[at:at] = tomlkit.parse(tomlkit.dumps({name: value}).replace("\n", newline)).body
    return document.as_string()


def _with_tables(text: str, models: Tables) -> str:
    document = tomlkit.parse(text)
    tables = document.setdefault("models", tomlkit.table(is_super_table=True))
    for model, values in models.items():
        tables.setdefault(model, {}).update(values)
    return re.sub(r"\r?\n", "\r\n" if "\r\n" in text else "\n", document.as_string())


def _place_for_a_setting(body: list[tuple[Key | None, Item]]) -> int:
    """tomlkit's own choice would part the first table from the comment above it."""
    for at, (key, item) in reversed(list(enumerate(body))):
        if key and not isinstance(item, Table | AoT):
            return at + 1
    # With no setting to follow, it stands under the file's opening comment.
    for at, (key, item) in enumerate(body):
        if key:
            return 0
        if isinstance(item, Whitespace):
            return at
    return len(body)
