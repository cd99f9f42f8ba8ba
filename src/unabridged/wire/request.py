"""Splitting a request body into its history and the rest, keeping the bytes of both.

A host resends its whole history, so items whose bytes stand unchanged in the previous request
are taken from there and not parsed again.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from unabridged.core.messages import Json, Message
from unabridged.wire.protocol import LOADED, Entry, Protocol, canonical, encode

MAX_BODY_BYTES = 256 * 2**20

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


class Unreadable(Exception):
    """The body is not a whole history that we can read. It goes upstream untouched."""


class HeldHistory(Unreadable):
    """The provider holds part of the history, so the body is not ours to change."""


class Refused(Exception):
    """The body is too large or too deep to handle."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Item:
    """One element of the history, or the neighbouring elements that make one reply."""

    raw: bytes
    entries: list[Entry]


@dataclass
class Request:
    protocol: Protocol
    body: bytes
    fields: Json
    """All but the history."""
    span: tuple[int, int]
    """Where the history lies in the body."""
    items: list[Item]

    @cached_property
    def entries(self) -> list[Entry]:
        return [entry for item in self.items for entry in item.entries]

    @cached_property
    def messages(self) -> list[Message]:
        return [entry.message for entry in self.entries]

    @property
    def model(self) -> str:
        return str(self.fields.get("model") or "")

    @property
    def output_limit(self) -> int | None:
        limits = (self.fields.get(key) for key in self.protocol.output_limit_keys)
        return next((limit for limit in limits if isinstance(limit, int) and limit >= 0), None)

    @cached_property
    def system(self) -> str:
        """The system prompt, where it stands outside the history."""
        given = self.fields.get(self.protocol.system_key) or ""
        if isinstance(given, list):
            return "\n".join(str(b.get("text", "") if isinstance(b, dict) else b) for b in given)
        return str(given)

    @cached_property
    def tools(self) -> list[Json]:
        given = self.fields.get("tools") or self.fields.get("functions")
        return [tool for tool in given if isinstance(tool, dict)] if isinstance(given, list) else []

    def tool_definitions(self) -> str:
        """The tools that the model is shown. A deferred one costs nothing until it is loaded."""
        loaded = {name for message in self.messages for name in message.carries}
        return canonical(_shown_tools(self.tools, loaded))

    @cached_property
    def tool_names(self) -> list[str]:
        carried = (item for entry in self.entries if entry.message.carries for item in entry.items)
        inline = [tool for item in carried for tool in item.get("tools") or ()]
        return list(_names([*self.tools, *inline]))

    def cache_seconds(self) -> int:
        long_lived = re.search(rb'"(?:ttl|prompt_cache_retention)": ?"(\d\d?)h"', self.body)
        return int(long_lived[1]) * 3600 if long_lived else self.protocol.cache_seconds


def _shown_tools(tools: Sequence[Any], loaded: set[str]) -> list[Json]:
    return [
        tool | {"tools": _shown_tools(inner, loaded)}
        if isinstance(inner := tool.get("tools"), list)
        else tool
        for tool in tools
        if isinstance(tool, dict)
        and (not tool.get("defer_loading") or f"{LOADED}{tool.get('name')}" in loaded)
    ]


def _names(tools: Sequence[Any], prefix: str = "") -> Iterator[str]:
    for tool in tools:
        match tool:
            case {"name": str(name), "tools": list(inner)}:
                yield from _names(
                    inner, f"{name.rstrip('_')}__" if name.startswith("mcp__") else ""
                )
            case {"function": {"name": str(name)}} | {"name": str(name)}:
                yield prefix + name


def split(protocol: Protocol, body: bytes, previous: Request | None = None) -> Request:
    known = previous.items if previous and previous.protocol is protocol else []
    try:
        request = _Splitter(protocol, body, known).request()
    except RecursionError:
        raise Refused("the request's JSON is nested too deeply", 400) from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise Unreadable(f"{type(error).__name__}: {error}") from None
    if any(request.fields.get(key) for key in protocol.held_history_keys):
        raise HeldHistory
    return request


class _Splitter:
    def __init__(self, protocol: Protocol, body: bytes, known: list[Item]) -> None:
        self._protocol, self._body, self._known = protocol, body, known
        # One character for each byte, so that the JSON scanner's offsets are byte offsets.
        self._text = body.decode("latin-1")
        self._at = 0

    def request(self) -> Request:
        fields: Json = {}
        items: list[Item] = []
        span = (0, 0)
        for _ in self._elements("{", "}"):
            key = self._value()
            self._expect(":")
            start = self._at
            if key != self._protocol.history_key:
                fields[key] = self._value()
                continue
            if self._protocol.splits_replies and self._text.startswith('"', start):
                item = {"role": "user", "content": self._value()}
                items = [Item(encode(item), self._protocol.read(item))]
            else:
                items = self._history()
            span = (start, self._at)
        if self._at != len(self._text) or not items:
            raise ValueError("not one JSON object with a history")
        return Request(self._protocol, self._body, fields, span, items)

    def _history(self) -> list[Item]:
        items: list[Item] = []
        last_start = 0
        for _ in self._elements("[", "]"):
            start = self._at
            item = self._known[len(items)] if len(items) < len(self._known) else None
            if item and self._body.startswith(item.raw, start):
                self._at += len(item.raw)
            else:
                entries = self._protocol.read_any(self._value())
                item = Item(self._body[start : self._at], entries)
            if items and (joined := self._protocol.join(items[-1].entries[-1], item.entries[0])):
                items[-1] = Item(self._body[last_start : self._at], [joined])
            else:
                items.append(item)
                last_start = start
        return items

    def _elements(self, opening: str, closing: str) -> Iterator[None]:
        """Stop at the start of each element. The caller reads it."""
        self._expect(opening)
        while not self._text.startswith(closing, self._at):
            yield
            self._skip_space()
            if self._text.startswith(closing, self._at):
                break
            self._expect(",")
            if self._text.startswith(closing, self._at):
                raise ValueError("a trailing comma")
        self._expect(closing)

    def _value(self) -> Any:
        start = self._at
        value, self._at = _DECODER.raw_decode(self._text, start)
        raw = self._body[start : self._at]
        return value if raw.isascii() else json.loads(raw.decode("utf-8", "surrogatepass"))

    def _expect(self, character: str) -> None:
        self._skip_space()
        if not self._text.startswith(character, self._at):
            raise ValueError(f"expected {character} at byte {self._at}")
        self._at += 1
        self._skip_space()

    def _skip_space(self) -> None:
        if space := _SPACE.match(self._text, self._at):
            self._at = space.end()
