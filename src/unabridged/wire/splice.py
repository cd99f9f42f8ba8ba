"""Writing a view back into its request. What did not change keeps its bytes."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby, takewhile
from typing import Any

from unabridged.core.editing.blocks import shown_parts
from unabridged.core.exact_json import read_json
from unabridged.core.model.messages import (
    COMPACTION,
    Call,
    Json,
    Media,
    Message,
    Opaque,
    Role,
    part_text,
)
from unabridged.core.model.notes import TOOL, edit_note
from unabridged.core.model.view import Note, Shown, View
from unabridged.wire.format import Entry, Format, Place, encode
from unabridged.wire.request import Request, split

_Raw = dict[int, tuple[bytes | memoryview, Json]]
"""Items' bytes by their ids. Each item is held too, so that no new object gets its id."""


def splice(request: Request, view: View, system: str = "", fields: Json | None = None) -> bytes:
    """`system` joins the system prompt, and `fields` are set beside the request's own."""
    format, fields = request.format, dict(fields or {})
    if (
        not system
        and not fields
        and len(view) == len(request.entries)
        and all(
            isinstance(entry, Shown) and entry.logged.position == position and not entry.changed
            for position, entry in enumerate(view)
        )
    ):
        return request.body
    raw: _Raw = {}
    items, gaps = _items(request, view, raw)
    if system and format.system_key:
        fields |= format.with_system(request.fields, system)
    elif system:
        first = items.pop(0)[1] if items[0][0] == "system" else {"role": "system"}
        items.insert(0, ("system", format.with_notes(first, system)))
    history = b",".join(
        raw[id(item)][0] if id(item) in raw else encode(item)
        for item in format.in_legal_order(items, gaps)
    )
    if fields:
        start, end = request.outer_span
        opening = encode(request.fields | fields | {format.history_key: []})[: -len("]}")]
        return b"".join((request.body[:start], opening, history, b"]}", request.body[end:]))
    start, end = request.span
    return b"".join((request.body[:start], b"[", history, b"]", request.body[end:]))


def _items(request: Request, view: View, raw: _Raw) -> tuple[list[tuple[Role, Json]], set[int]]:
    """With the indexes of those that have a new predecessor. Unchanged items' bytes go to `raw`."""
    format, owners = request.format, request.owners
    items: list[tuple[Role, Json]] = []
    # The message that a note would join: the last one, if only system messages follow it.
    open_item: int | None = None
    last_position: int | None = None
    # The indexes of the items that must become one with the item before.
    joining: set[int] = set()
    gaps: set[int] = set()
    next_position = 0
    # The provider's own calls that are open after the first `scanned` items.
    server_calls: set[str] = set()
    scanned = 0

    def owner(entry: Shown | Note) -> int | None:
        return owners[entry.logged.position] if isinstance(entry, Shown) else None

    for _, group in groupby(_with_late_results_quoted(request, view), owner):
        entries = list(group)
        if isinstance(entries[0], Note):
            if open_item is None:
                open_item = len(items)
                gaps.add(open_item)
                items.append(("user", {"role": "user"}))
            earlier = (item for _, item in items[scanned:open_item])
            server_calls, scanned = format.open_server_calls(server_calls, earlier), open_item
            with_notes = format.with_notes_during_server_call if server_calls else format.with_notes
            notes = [entry.text for entry in entries if isinstance(entry, Note)]
            role, item = items[open_item]
            items[open_item], last_position = (role, with_notes(item, *notes)), None
            continue
        shown = [entry for entry in entries if isinstance(entry, Shown)]
        index, message = owners[shown[0].logged.position], shown[-1].logged.message
        source = request.items[index]
        if len(shown) == len(source.entries) and not any(entry.changed for entry in shown):
            written = format.packed([entry.items for entry in source.entries])
            if len(written) == 1:
                raw[id(written[0])] = request.raw(index), written[0]
        else:
            written = format.packed(
                [_rewrite(format, request.entries[e.logged.position], e) for e in shown]
            )
        # Two turns of the user's that only a revision has made neighbours become one.
        after_gap = format.alternates and last_position != shown[0].logged.position - 1
        if after_gap and items and items[-1][0] == message.role == "user" and written:
            joining.add(len(items))
        if shown[0].logged.position != next_position:
            gaps.add(len(items))
        if written:
            next_position = shown[-1].logged.position + 1
        items += [(message.role, item) for item in written]
        last_position = shown[-1].logged.position
        if written and (message.role != "system" or COMPACTION in message.carries):
            open_item = len(items) - 1 if format.takes_notes(written[-1]) else None
    return _with_joins(format, items, joining) if joining else items, gaps


def _with_late_results_quoted(request: Request, view: View) -> Iterator[Shown | Note]:
    """A call that runs in the background can be answered after a revision has taken it out."""
    shown_calls: set[str] = set()
    sent_calls = cache(lambda: set(_call_ids(request.messages)))
    quoted: list[Note] = []
    for entry in view:
        if isinstance(entry, Shown):
            message = entry.logged.message
            if message.role != "tool":
                # Only after the other results, which must come first.
                yield from quoted
                quoted = []
                shown_calls.update(_call_ids([message]))
            elif message.call_id not in shown_calls and message.call_id in sent_calls():
                texts = [*map(part_text, shown_parts(entry).values()), entry.notice_text]
                source = entry.logged.address if entry.logged.number else ""
                quoted.append(edit_note("\n".join(texts), len, source, TOOL))
                continue
        yield entry
    yield from quoted


def _call_ids(messages: Iterable[Message]) -> list[str]:
    return [id for each in messages for part in each.parts if (id := getattr(part, "id", ""))]


def _with_joins(
    format: Format, items: list[tuple[Role, Json]], joining: set[int]
) -> list[tuple[Role, Json]]:
    runs: list[tuple[Role, list[Json]]] = []
    for index, (role, item) in enumerate(items):
        if index not in joining:
            runs.append((role, []))
        runs[-1][1].append(item)
    return [(role, _joined(format, run) if len(run) > 1 else run[0]) for role, run in runs]


def _joined(format: Format, run: list[Json]) -> Json:
    """The content stays one string for as long as it can."""
    contents: list[Any] = [item.get(format.content_key) for item in run]
    strings = list(takewhile(lambda content: isinstance(content, str), contents))
    text, rest = "\n\n".join(strings), contents[len(strings) :]
    blocks = [block for each in (text, *rest) for block in format.blocks(each)]
    return run[-1] | {format.content_key: blocks if rest else text}


def _rewrite(format: Format, entry: Entry, shown: Shown) -> list[Json]:
    # A copy. `deepcopy` would fail on less deeply nested JSON than a request may hold.
    items: list[Json] = read_json(encode(entry.items))
    removed = list(entry.bound_places) if shown.loses_thinking else []
    for index, text in shown.patch.texts.items() if shown.patch else ():
        part, place = entry.message.parts[index], entry.places[index]
        if not place:
            continue
        holder, key = _holder(items, place)
        if isinstance(part, Call):
            format.write_call(holder, key, text)
        elif text and isinstance(part, Media | Opaque):
            format.write_text(holder, key, text)
        elif text:
            format.write_string(holder, key, text)
        else:
            last_index = max(at for at, step in enumerate(place) if isinstance(step, int))
            removed.append(place[: last_index + 1])
    for place in sorted(removed, reverse=True):
        holder, key = _holder(items, place)
        del holder[key]
    items = [format.after_edit(item) for item in items]
    if notice := shown.notice_text:
        items[-1] = format.with_notice(items[-1], entry.message.role, notice)
    # A message that held nothing but thinking may not be sent empty.
    return [item for item in items if not (removed and item.get(format.content_key) == [])]


def _holder(items: list[Json], place: Place) -> tuple[Any, Any]:
    holder: Any = items
    for step in place[:-1]:
        holder = holder[step]
    return holder, place[-1]


def with_user_message(format: Format, body: bytes, text: str) -> bytes:
    """A body with one more message at the end, and nothing else changed."""
    request = split(format, body)
    items = map(request.raw, range(len(request.items)))
    history = b",".join([*items, encode(format.user_item(text))])
    start, end = request.span
    return b"".join((body[:start], b"[", history, b"]", body[end:]))
