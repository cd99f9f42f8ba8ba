"""Matching a request against the log, and adding what is new."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from unabridged.core.budget.tokens import message_tokens, thinking_tokens
from unabridged.core.model.messages import Call, Message, full_text
from unabridged.core.model.view import STALE, Logged, active_revision
from unabridged.dialects.tools import is_recall
from unabridged.engine.arrival import Arrival
from unabridged.engine.tokenizer import count_tokens
from unabridged.store.log import Changes, Log
from unabridged.store.records import BodyRow, Content, MessageRow
from unabridged.wire.format import Entry, encode


def unchanged_start(matched: Sequence[Logged], arrival: Arrival) -> list[Logged]:
    """The leading messages that an earlier request had too, as the very same objects."""
    earlier = [logged.message for logged in matched[: arrival.loggable]]
    same = len(list(takewhile(bool, map(operator.is_, earlier, arrival.request.messages))))
    if same and matched[same - 1].identity != arrival.identities[same - 1]:
        return []
    return list(matched[:same])


def look_up(
    log: Log, arrival: Arrival, start: Sequence[Logged] = (), kept: Mapping[int, int] | None = None
) -> list[Logged]:
    """The request's messages with what the log knows of them. `start` is known already.

    `kept` gives the address, by position, of what the host kept through its own compaction.
    """
    history, revisions = list(start), log.current_revisions()
    revision_at = {revision.tip: revision.number for revision in revisions}
    in_force = active.number if (active := active_revision(history, revisions)) else 0
    for position in range(len(history), arrival.loggable):
        identity, message = arrival.identities[position], arrival.request.messages[position]
        number = (kept or {}).get(position) or log.identities.get(identity, 0)
        made_under = in_force if message.has_signed_thinking else 0
        unknown = Logged(position, message, identity, arrival.keys[position], made_under=made_under)
        history.append(as_logged(log, unknown, number))
        in_force = max(in_force, revision_at.get(identity, 0))
    return history


def as_logged(log: Log, logged: Logged, number: int) -> Logged:
    """With what the log has at its address. A body that it lacks gets the next variant."""
    if not number:
        return logged
    message, bodies = logged.message, log.bodies[number]
    body = next((each for each in bodies if each.body_hash == message.body_hash), None)
    body = body or BodyRow(number, len(bodies) + 1, "", 0, 0, logged.made_under)
    is_stale = number <= log.session.system_section.since and message.has_bound_thinking
    return Logged(
        logged.position,
        message,
        logged.identity,
        logged.key,
        number,
        body.variant,
        body.tokens,
        body.bound_tokens,
        STALE if is_stale else body.made_under,
        log.patches.get((number, message.content_hash)),
        log.patches.get((number, "")),
        log.session.last_turn.request.keeps_thinking,
        log.session.last_turn.request.binds_thinking,
    )


class Appended(NamedTuple):
    changes: Changes
    history: list[Logged]
    """With the addresses and sizes of the new messages."""
    new_bodies: list[int]
    """By position."""


def append(
    log: Log,
    history: Sequence[Logged],
    entries: Sequence[Entry],
    protocol: str,
    now: float,
    *,
    start: int = 0,
    parent: int = 0,
    provisional: bool = False,
) -> Appended:
    """Brings `history` into the log, which holds all that comes before `start`."""
    changes, new, newest = Changes(log.session), [], log.newest
    known = list(history[:start])
    parent = max([parent, *[logged.number for logged in known if not logged.is_aside]])
    calls = _by_id(next((e.message.calls for e in reversed(known) if e.message.calls), ()))
    for logged in history[start:]:
        message, number = logged.message, logged.number
        calls = _by_id(message.calls) or calls
        if not number:
            number = newest = newest + 1
            tools, recalled = _tools_used(message, calls)
            row = MessageRow(number, parent, message.role, logged.key, tools, recalled, False, now)
            changes.messages.append(row._replace(provisional=provisional, relayed=provisional))
        elif log.messages[number].provisional and not provisional:
            changes.confirmed.append(number)
        if logged.identity not in log.identities:
            changes.identities[logged.identity] = number
        if logged.variant > len(log.bodies.get(number, ())):
            logged = _measured(logged, number)
            sizes = logged.tokens, logged.bound_tokens, logged.made_under
            body = BodyRow(number, logged.variant, message.body_hash, *sizes)
            changes.bodies[body] = partial(_content, protocol, entries[logged.position])
            new.append(logged.position)
        if not logged.is_aside:
            parent = max(parent, number)
        known.append(logged)
    changes.session = replace(log.session, tip=parent)
    return Appended(changes, known, new)


def _content(protocol: str, entry: Entry) -> Content:
    return Content(protocol, full_text(entry.message), encode(entry.items))


def _by_id(calls: Sequence[Call]) -> dict[str, list[Call]]:
    grouped: dict[str, list[Call]] = {}
    for call in calls:
        grouped.setdefault(call.id, []).append(call)
    return grouped


def _tools_used(message: Message, latest_calls: Mapping[str, list[Call]]) -> tuple[str, bool]:
    """The tools that it calls or answers, and whether it is nothing but recall's own traffic."""
    used = latest_calls.get(message.call_id, []) if message.role == "tool" else message.calls
    is_only_recall = bool(used) and all(map(is_recall, used))
    names = "".join(f" {call.name} " for call in used)
    return names, is_only_recall and not (message.calls and message.text)


def _measured(logged: Logged, number: int) -> Logged:
    message = logged.message
    bound = thinking_tokens((block for block in message.thinking if block.bound), count_tokens)
    tokens = message_tokens(message, count_tokens)
    return replace(logged, number=number, tokens=tokens, bound_tokens=bound)


def with_live_run(runs: Sequence[int], variant: int) -> tuple[int, ...]:
    """See `Session.reruns`."""
    return (*(each for each in runs if each != variant), variant)
