"""Writing a view back into its request. What did not change keeps its bytes."""

import copy
from itertools import groupby
from typing import Any

from unabridged.core.messages import COMPACTION, Call, Json, Media, Opaque, Role
from unabridged.core.view import Note, Shown, View
from unabridged.wire.protocol import Entry, Place, Protocol, encode
from unabridged.wire.request import Request


def splice(request: Request, view: View) -> bytes:
    if len(view) == len(request.entries) and all(
        isinstance(entry, Shown) and entry.logged.position == position and not entry.changed
        for position, entry in enumerate(view)
    ):
        return request.body
    protocol = request.protocol
    owners = [item for item in request.items for _ in item.entries]
    raw: dict[int, bytes] = {}
    items: list[tuple[Role, Json]] = []
    # The user message that a note would join: the last one, if only system messages follow it.
    user: int | None = None

    def owner(entry: Shown | Note) -> int:
        return id(owners[entry.logged.position] if isinstance(entry, Shown) else entry)

    for _, group in groupby(view, owner):
        entries = list(group)
        if isinstance(note := entries[0], Note):
            if user is None:
                user = len(items)
                items.append(("user", {"role": "user"}))
            items[user] = ("user", protocol.with_note(items[user][1], note.text))
            continue
        shown = [entry for entry in entries if isinstance(entry, Shown)]
        source, message = owners[shown[0].logged.position], shown[-1].logged.message
        if len(shown) == len(source.entries) and not any(entry.changed for entry in shown):
            written = _packed([entry.items for entry in source.entries])
            if len(written) == 1:
                raw[id(written[0])] = source.raw
        else:
            written = _packed(
                [_rewrite(protocol, request.entries[e.logged.position], e) for e in shown]
            )
        items += [(message.role, item) for item in written]
        if written and (message.role != "system" or COMPACTION in message.carries):
            takes_text = written[-1].get("role") == "user" and "content" in written[-1]
            user = len(items) - 1 if takes_text else None
    history = b",".join(
        raw.get(id(item)) or encode(item) for item in protocol.in_legal_order(items)
    )
    start, end = request.span
    return b"".join((request.body[:start], b"[", history, b"]", request.body[end:]))


def _packed(messages: list[list[Json]]) -> list[Json]:
    """Messages that came in one item go back into one."""
    if len(messages) == 1:
        return messages[0]
    content = [block for (item,) in messages for block in item["content"]]
    return [messages[0][0] | {"content": content}]


def _rewrite(protocol: Protocol, entry: Entry, shown: Shown) -> list[Json]:
    items = copy.deepcopy(entry.items)
    removed = list(entry.bound_places) if shown.loses_thinking else []
    for index, text in shown.patch.texts.items() if shown.patch else ():
        part, place = entry.message.parts[index], entry.places[index]
        if not place:
            continue
        holder, key = _holder(items, place)
        if isinstance(part, Call):
            protocol.write_call(holder, key, text)
        elif isinstance(part, Media | Opaque):
            mark = {name: value for name, value in holder[key].items() if name == "cache_control"}
            holder[key] = protocol.text_block(text) | mark
        elif text:
            holder[key] = text
        else:
            last_index = max(at for at, step in enumerate(place) if isinstance(step, int))
            removed.append(place[: last_index + 1])
    for place in sorted(removed, reverse=True):
        holder, key = _holder(items, place)
        del holder[key]
    # A message that held nothing but thinking may not be sent empty.
    return [item for item in items if not (removed and item.get("content") == [])]


def _holder(items: list[Json], place: Place) -> tuple[Any, Any]:
    holder: Any = items
    for step in place[:-1]:
        holder = holder[step]
    return holder, place[-1]
