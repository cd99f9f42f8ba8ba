"""Reading and editing a file of the user's: JSON (with comments), TOML, or lines as in .env.

The text is edited where it must be and nowhere else. It is then read again, and an edit that
changed anything else is refused. Everything here raises ValueError.
"""

import json
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from unabridged.config.importing import parse_jsonc
from unabridged.config.writing import with_setting
from unabridged.core.model.messages import Json

Keys = Sequence[str | int]
_BOM = "\ufeff"
_JSON_TOKEN = re.compile(r'//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\])*"|[\w.+-]+|\S)', re.DOTALL)
_LINE = re.compile(
    r"""(?m)^[ \t]*(?:export[ \t]+)?([\w-]+)(?:[ \t]*=|:[ \t])[ \t]*["'`]?"""
    r"""((?<=')[^'\n]*|[^\s"'`#]*).*\n?"""
)


def text_of(content: bytes | None) -> str:
    try:
        return (content or b"").decode()
    except UnicodeError:
        raise ValueError("it is not UTF-8") from None


def parse(path: Path, text: str) -> Json:
    return _FORMATS.get(path.suffix, _LINES).parse(text.removeprefix(_BOM))


def follow(data: Any, keys: Keys) -> tuple[int, Any]:
    """How many of the keys exist, and the value under the last of those."""
    for depth, key in enumerate(keys):
        if isinstance(key, str) and not (isinstance(data, dict) and key in data):
            return depth, data
        data = data[key]
    return len(keys), data


def edited(path: Path, text: str, keys: Keys, value: Any) -> str:
    """None deletes. Only the last key may be new."""
    kind = _FORMATS.get(path.suffix, _LINES)
    mark, text = _BOM if text.startswith(_BOM) else "", text.removeprefix(_BOM)
    _put(expected := kind.parse(text), keys, value)
    for draft in kind.drafts(text, keys, value):
        with suppress(ValueError):
            if _comparable(kind.parse(draft)) == _comparable(expected):
                return mark + draft
    raise ValueError(f"{keys[0]!r} is written in a form that cannot be edited safely")


def _put(data: Any, keys: Keys, value: Any) -> None:
    holder, key = follow(data, keys[:-1])[1], keys[-1]
    if value is None:
        del holder[key]
    elif isinstance(key, int):
        holder.append(value)
    else:
        holder[key] = value


def _comparable(data: Any) -> Any:
    """In TOML a table can go with its last member."""
    if not isinstance(data, dict):
        return [*map(_comparable, data)] if isinstance(data, list) else repr(data)
    return {key: kept for key, value in data.items() if (kept := _comparable(value))}


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _with_lines(text: str, lines: str) -> str:
    opening = "\n" if text and not text.endswith("\n") else ""
    return text + (opening + lines).replace("\n", _newline(text))


def _toml_drafts(text: str, keys: Keys, value: Any) -> Iterator[str]:
    """Whole tables are added and removed as text: tomlkit would move the comments beside them."""

    def tables(value: Any) -> str:
        for key in reversed(keys):
            value = [value] if isinstance(key, int) else {key: value}
        return "\n" + tomlkit.dumps(value)

    if value is None:
        ours = tables(follow(tomllib.loads(text), keys)[1]).replace("\n", _newline(text))
        blank_line = r"(?:^\r?\n)?" if ours.lstrip().startswith("[") else ""
        yield re.sub(f"(?m){blank_line}^{re.escape(ours.lstrip())}", "", text, count=1)
        # A table that the user has adjusted, without the comments that follow it.
        name = re.escape(".".join(map(str, keys)))
        members = r"(?:(?:[ \t]*(?:#.*|\r)?\n)*[ \t]*[^\s#\[].*\n?)*"
        yield re.sub(rf"(?m){blank_line}^\[{name}[\].].*\n{members}", "", text)
    elif not isinstance(value, str):
        yield _with_lines(text, tables(value))
    elif len(keys) == 1:
        yield with_setting(text, str(keys[0]), value)
    _put(document := tomlkit.parse(text), keys, value)
    draft = document.as_string()
    yield re.sub(r"\r?\n", _newline(text), draft) if draft.count("\n") > text.count("\n") else draft


class _Member(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int
    """These are places among the tokens. `end` is the value's last."""


def _members(tokens: Sequence[re.Match[str]], opening: int) -> tuple[list[_Member], int]:
    """Those of the object or list that opens there, and the place of its closing bracket."""
    members: list[_Member] = []
    at, is_object = opening + 1, tokens[opening][0] == "{"
    while tokens[at][0] not in "]}":
        key, value = (json.loads(tokens[at][0]), at + 2) if is_object else (len(members), at)
        end = _members(tokens, value)[1] if tokens[value][0] in "[{" else value
        members.append(_Member(key, at, value, end))
        at = end + 2 if tokens[end + 1][0] == "," else end + 1
    return members, at


def _json_drafts(text: str, keys: Keys, value: Any) -> Iterator[str]:
    if not (tokens := [match for match in _JSON_TOKEN.finditer(text) if match[1]]):
        yield _with_lines(text, json.dumps({keys[0]: value}, indent=2) + "\n")
        return
    opening = 0
    for key in keys[:-1]:
        opening = {each.key: each.value for each in _members(tokens, opening)[0]}[key]
    members, closing = _members(tokens, opening)
    if member := {each.key: each for each in members}.get(keys[-1]):
        if value is None:
            yield _json_without(text, tokens, member)
        else:
            start, end = tokens[member.value].start(), tokens[member.end].end()
            yield text[:start] + json.dumps(value) + text[end:]
        return
    new = json.dumps([value] if isinstance(keys[-1], int) else {keys[-1]: value})[1:-1]
    last, at = tokens[closing - 1], tokens[closing - 1].end()
    gap = " " if members else ""
    indent = members and re.search(r"\n[ \t]*\Z", text[: tokens[members[-1].start].start()])
    if indent and (below := text.rfind(_newline(text), at, tokens[closing].start())) >= 0:
        # On a line of its own, below any comment on the last member.
        at, gap = below, _newline(text) + indent[0][1:]
    comma, trailing = ("", ",") if last[0] == "," else ("," if members else "", "")
    yield text[: last.end()] + comma + text[last.end() : at] + gap + new + trailing + text[at:]


def _json_without(text: str, tokens: Sequence[re.Match[str]], member: _Member) -> str:
    start, end = tokens[member.start].start(), tokens[member.end].end()
    head, tail = text[:start], text[end:]
    before, after = tokens[member.start - 1], tokens[member.end + 1]
    if after[0] == ",":
        tail = text[end : after.start()] + text[after.end() :]
    elif before[0] == ",":
        head = text[: before.start()] + text[before.end() : start]
    if re.match(r"[ \t]*\r?\n", tail):
        return re.sub(r"(\r?\n)?[ \t]*\Z", "", head) + tail
    return head.removesuffix(" ") + tail


def _parse_lines(text: str) -> Json:
    return dict(_LINE.findall(text))


def _line_drafts(text: str, keys: Keys, value: Any) -> Iterator[str]:
    """Of several lines for one key, the last counts."""
    lines = [line for line in _LINE.finditer(text) if line[1] == keys[0]]
    if value is None:
        yield _LINE.sub(lambda line: "" if line[1] == keys[0] else line[0], text)
    elif lines:
        yield text[: lines[-1].start(2)] + value + text[lines[-1].end(2) :]
    else:
        yield _with_lines(text, f"{keys[0]}={shlex.quote(value)}\n")


class _Format(NamedTuple):
    parse: Callable[[str], Json]
    drafts: Callable[[str, Keys, Any], Iterator[str]]
    """Ways to write an edit, the gentlest first."""


_LINES = _Format(_parse_lines, _line_drafts)
_FORMATS = {
    ".json": _Format(parse_jsonc, _json_drafts),
    ".jsonc": _Format(parse_jsonc, _json_drafts),
    ".toml": _Format(tomllib.loads, _toml_drafts),
}
