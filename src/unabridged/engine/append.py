"""Matching a request against the log, and adding what is new."""

from collections.abc import Sequence
from dataclasses import replace

from unabridged.core.messages import Call, Message, full_text
from unabridged.core.text import encodable
from unabridged.core.tokens import message_tokens, thinking_tokens
from unabridged.core.view import STALE, Logged, active_revision
from unabridged.dialects.tools import is_recall
from unabridged.engine.tokenizer import count_tokens
from unabridged.store.log import Changes, Log
from unabridged.store.rows import BodyRow, Content, MessageRow
from unabridged.wire.protocol import Entry, encode


def look_up(log: Log, history: Sequence[Logged], start: int = 0) -> list[Logged]:
    """Fill in what the log knows. Returns the messages whose body it lacks."""
    missing, briefed = [], log.session.last_turn.brief.since
    for logged in history[start:]:
        logged.number = logged.number or log.identities.get(logged.identity, 0)
        logged.patch = log.patches.get((logged.number, logged.message.content_digest))
        logged.notice = log.patches.get((logged.number, ""))
        bodies = log.bodies.get(logged.number, ())
        for body in bodies:
            if body.digest == logged.message.body_digest:
                _, logged.variant, _, logged.tokens, logged.bound_tokens, logged.made_under = body
                break
        else:
            logged.variant = len(bodies) + 1
            logged.made_under = _revision_before(log, history, logged)
            missing.append(logged)
        if 0 < logged.number <= briefed and logged.message.has_bound_thinking:
            logged.made_under = STALE
    return missing


def _revision_before(log: Log, history: Sequence[Logged], logged: Logged) -> int:
    if not log.revisions or not logged.message.has_bound_thinking:
        return 0
    return (
        active.number
        if (active := active_revision(history[: logged.position], log.revisions))
        else 0
    )


def inherit_addresses(log: Log, history: Sequence[Logged], summary: Message) -> None:
    """What the host kept through its compaction keeps its address in the new epoch."""
    earlier: dict[str, list[int]] = {}
    for number in log.branch(log.session.tip):
        earlier.setdefault(log.messages[number].key, []).append(number)
    # After the summary and the last reply, the same words from the user are a new message.
    old = False
    for logged in reversed(history):
        old = old or logged.message is summary or logged.message.role in ("assistant", "tool")
        if old and logged.key and logged.message is not summary and earlier.get(logged.key):
            logged.number = earlier[logged.key].pop()


def _by_id(calls: Sequence[Call]) -> dict[str, list[Call]]:
    grouped: dict[str, list[Call]] = {}
    for call in calls:
        grouped.setdefault(call.id, []).append(call)
    return grouped


def append(
    log: Log,
    history: Sequence[Logged],
    entries: Sequence[Entry],
    protocol: str,
    *,
    now: float,
    parent: int = 0,
    provisional: bool = False,
    start: int = 0,
) -> tuple[Changes, list[Logged]]:
    """The changes that bring `history` into the log, and the messages with a new body.

    Those before `start` are known to be there.
    """
    changes = Changes(log.session)
    missing = look_up(log, history, start)
    newest = log.newest
    known = history[:start]
    parent = max([parent, *[logged.number for logged in known if logged.key]])
    calls = _by_id(next((each.message.calls for each in reversed(known) if each.message.calls), ()))
    for logged in history[start:]:
        message = logged.message
        calls = _by_id(message.calls) or calls
        if not logged.number:
            logged.number = newest = newest + 1
            used = calls.get(message.call_id, []) if message.role == "tool" else message.calls
            recalled = (
                bool(used) and all(map(is_recall, used)) and not (message.calls and message.text)
            )
            tools = encodable("".join(f" {call.name} " for call in used))
            changes.messages.append(
                MessageRow(
                    newest, parent, message.role, logged.key, tools, recalled, provisional, now
                )
            )
        elif (row := log.messages[logged.number]).provisional and not provisional:
            changes.messages.append(row._replace(provisional=False))
        if logged.identity not in log.identities:
            changes.identities[logged.identity] = logged.number
        if logged.key:
            parent = max(parent, logged.number)
    for logged in missing:
        message = logged.message
        logged.tokens = message_tokens(message, count_tokens)
        bound = (block for block in message.thinking if block.bound)
        logged.bound_tokens = thinking_tokens(bound, count_tokens)
        counts = logged.tokens, logged.bound_tokens, logged.made_under
        body = BodyRow(logged.number, logged.variant, message.body_digest, *counts)
        wire = encode(entries[logged.position].items)
        changes.bodies[body] = Content(protocol, encodable(full_text(message)), wire)
    changes.session = replace(log.session, tip=parent)
    return changes, missing
