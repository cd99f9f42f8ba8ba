"""Splitting a request body into its history and the rest, keeping the bytes of both.

A host resends nearly all of its previous request. Fields and runs of items whose bytes stand
unchanged are compared, not parsed, and the two requests share their objects: never alter them.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Json, Message
from unabridged.wire.format import LOADED, Entry, Format, canonical, encode
from unabridged.wire.scanner import Scanner

MAX_BODY_BYTES = 256 * 2**20

_CACHE_HOURS = re.compile(rb'"(?:ttl|prompt_cache_retention)": ?"(\d\d?)h"')


class Unreadable(Exception):
    """The body is not a whole history that we can read. It goes upstream untouched."""


class HeldHistory(Unreadable):
    """The provider holds part of the history, so the body is not ours to change."""


class Refused(PlainError):
    """The body is too large or too deep to handle."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Item:
    """One element of the history, or the neighbouring elements that make one reply."""

    size: int
    """In bytes."""
    entries: list[Entry]


@dataclass
class Request:
    format: Format
    body: bytes
    fields: Json
    """All but the history."""
    span: tuple[int, int]
    """Where the history lies in the body."""
    items: list[Item]
    entries: list[Entry] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)
    """The index of each entry's item."""
    unchanged: int = 0
    """How many leading entries are the very objects that the previous request had there."""
    item_starts: list[int] = field(default_factory=list)
    """Where each item lies in the body. Empty if the history is not a list."""
    raw_fields: dict[str, bytes] = field(default_factory=dict)
    carriers: list[int] = field(default_factory=list)
    """The positions of the messages that carry configuration."""
    named_model: str = ""
    """The model, where the path names it."""
    outer_span: tuple[int, int] = (0, 0)
    """Where the object with the fields and the history lies in the body."""
    _definitions: dict[frozenset[str], str] = field(default_factory=dict, init=False)

    @property
    def model(self) -> str:
        """Caches are keyed by it, so it is cut at the length of the longest ARN."""
        return (self.named_model or str(self.fields.get("model") or ""))[:2048]

    @property
    def output_limit(self) -> int | None:
        limit = self.format.output_limit(self.fields)
        return limit if isinstance(limit, int) and 0 <= limit < 2**63 else None

    @property
    def forces_form(self) -> bool:
        """Whether the reply has to be a call or follow a schema, and so cannot be plain text."""
        return self.format.forces_call(self.fields) or bool(self.format.reply_schema(self.fields))

    @cached_property
    def system(self) -> str:
        return self.format.system_text(self.fields)

    @cached_property
    def tools(self) -> list[Json]:
        return self.format.tools(self.fields)

    def tool_definitions(self) -> str:
        """The tools that the model is shown, and any schema for its reply.

        A deferred tool costs nothing until it is loaded.
        """
        loaded = frozenset(name for at in self.carriers for name in self.messages[at].carries)
        if loaded not in self._definitions:
            self._definitions = {loaded: canonical(_shown_tools(self.tools, loaded))}
        schema = self.format.reply_schema(self.fields)
        return self._definitions[loaded] + (canonical(schema) if schema else "")

    @cached_property
    def tool_names(self) -> list[str]:
        carried = (item for at in self.carriers for item in self.entries[at].items)
        inline = [tool for item in carried for tool in item.get("tools") or ()]
        return list(_names([*self.tools, *inline]))

    def cache_seconds(self) -> int:
        hours = max(map(int, _CACHE_HOURS.findall(self.body)), default=0)
        return hours * 3600 or self.format.cache_seconds

    def raw(self, index: int) -> bytes | memoryview:
        """An item's bytes, not copied."""
        item = self.items[index]
        if not self.item_starts:
            return encode(self.format.packed([entry.items for entry in item.entries])[0])
        return memoryview(self.body)[self.item_starts[index] :][: item.size]

    def items_in_place(self, body: bytes) -> int:
        """How many of a few items, spread over the history, stand at the same place in `body`."""
        count = len(self.item_starts)
        # Conversations that are otherwise alike differ near their start.
        sample = {*range(min(count, 8)), *range(0, count, max(count // 8, 1))}
        return sum(body.startswith(self.raw(at), self.item_starts[at]) for at in sample)

    def _follow(self, previous: "Request", shared: int) -> None:
        """Fills in what derives from the items, of which the first `shared` are the previous's."""
        dropped = sum(len(item.entries) for item in previous.items[shared:])
        kept = self.unchanged = len(previous.entries) - dropped
        new = [entry for item in self.items[shared:] for entry in item.entries]
        self.entries = previous.entries[:kept] + new
        self.messages = previous.messages[:kept] + [entry.message for entry in new]
        self.owners = previous.owners[:kept]
        self.owners += (
            at for at, item in enumerate(self.items[shared:], shared) for _ in item.entries
        )
        self.carriers = [at for at in previous.carriers if at < kept]
        self.carriers += (at for at, entry in enumerate(new, kept) if entry.message.carries)
        if all(self.fields.get(key) is previous.fields.get(key) for key in ("tools", "functions")):
            self._definitions = previous._definitions


def _shown_tools(tools: Sequence[Any], loaded: frozenset[str]) -> list[Json]:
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


def split(format: Format, body: bytes, previous: Request | None = None, model: str = "") -> Request:
    """`model` is the one that the path names, if any."""
    # A body's model shows only once it is read, but as a rule is that of the previous request.
    likely = format.for_model(model or (previous.model if previous else ""))
    request = _split(likely, body, previous, model)
    fitting = format.for_model(request.model)
    return request if fitting is request.format else _split(fitting, body, previous, model)


def _split(format: Format, body: bytes, previous: Request | None, model: str) -> Request:
    if not previous or previous.format is not format:
        previous = Request(format, b"", {}, (0, 0), [])
    request = Request(format, body, {}, (0, 0), [], named_model=model)
    try:
        _read(request, previous)
    except RecursionError:
        raise Refused("the request's JSON is nested too deeply", 400) from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise Unreadable(f"{type(error).__name__}: {error}") from None
    if any(request.fields.get(key) for key in format.held_history_keys):
        raise HeldHistory
    return request


def _read(request: Request, previous: Request) -> None:
    scanner = Scanner(request.body)
    shared = _read_object(request, previous, scanner)
    if not scanner.is_done() or not request.items:
        raise ValueError("not one JSON object with a history")
    request._follow(previous, shared)


def _read_object(request: Request, previous: Request, scanner: Scanner) -> int:
    """Returns how many leading items are the previous request's."""
    format, body, opening, shared = request.format, request.body, scanner.at, 0
    is_envelope = False
    for _ in scanner.elements(b"{", b"}"):
        key = scanner.key()
        start = scanner.at
        if is_envelope:
            scanner.value()
            continue
        if is_envelope := key in format.envelope_keys:
            request.fields, request.raw_fields = {}, {}
            shared = _read_object(request, previous, scanner)
            continue
        if key != format.history_key:
            raw = previous.raw_fields.get(key, b"")
            # A number can be the opening of a longer one.
            if raw.endswith((b"]", b"}", b'"')) and scanner.skip(raw):
                request.fields[key] = previous.fields[key]
            else:
                request.fields[key] = scanner.value()
                raw = body[start : scanner.at]
            request.raw_fields[key] = raw
            continue
        request.items, request.item_starts, shared = [], [], 0
        if format.splits_replies and body.startswith(b'"', start):
            item = format.user_item(scanner.value())
            request.items = [Item(scanner.at - start, format.read(item))]
        elif format.takes_one_for_a_list and body.startswith(b"{", start):
            item = scanner.value()
            request.items = [Item(scanner.at - start, format.read_any(item))]
        else:
            shared = _read_history(request, previous, scanner)
        request.span = (start, scanner.at)
    if not is_envelope:
        request.outer_span = (opening, scanner.at)
    return shared


def _read_history(request: Request, previous: Request, scanner: Scanner) -> int:
    """Returns how many leading items are the previous request's."""
    format, items, starts = request.format, request.items, request.item_starts
    shared = 0
    for _ in scanner.elements(b"[", b"]"):
        first, start = len(items), scanner.at
        is_stale = format.pairs_by_order and _has_new_predecessor(items, previous)
        if not is_stale and (end := _skip_known(scanner, previous, first)) > first:
            items += previous.items[first:end]
            known = previous.item_starts[first:end]
            starts += known if start == known[0] else [at + start - known[0] for at in known]
            shared = end if shared == first else shared
        else:
            earlier = (entry for item in reversed(items) for entry in reversed(item.entries))
            entries = format.paired(format.read_any(scanner.value()), earlier)
            items.append(Item(scanner.at - start, entries))
            starts.append(start)
        # Inside a known run, all that can be joined already is.
        if first and (joined := format.join(items[first - 1].entries[-1], items[first].entries[0])):
            size = start + items[first].size - starts[first - 1]
            items[first - 1 : first + 1] = [Item(size, [joined])]
            del starts[first]
            shared = min(shared, first - 1)
    return shared


def _has_new_predecessor(items: list[Item], previous: Request) -> bool:
    """Whether the previous request's next item opens no step, and now follows another item."""
    at, known = len(items), previous.items
    if not 0 < at < len(known) or items[-1] is known[at - 1]:
        return False
    before, own = items[-1].entries[-1].message.role, known[at].entries[0].message.role
    return own != "assistant" or before == "assistant"


def _skip_known(scanner: Scanner, previous: Request, first: int) -> int:
    """Passes the longest run of the previous request's items from `first` on. Returns its end."""
    starts, known = previous.item_starts, memoryview(previous.body)
    if first >= len(starts) or not scanner.skip(previous.raw(first)):
        return first
    # A bisection that steps over each half that matches, so no byte that matched is read again.
    last, too_far = first, len(starts)
    while (middle := (last + too_far) // 2) > last:
        begin, end = (starts[at] + previous.items[at].size for at in (last, middle))
        if scanner.skip(known[begin:end]):
            last = middle
        else:
            too_far = middle
    return last + 1
