"""What the log learns from the provider's answer: the reply and its usage."""

import re
from dataclasses import replace

from unabridged.core.budget.calibration import calibrate, is_plausible, reported_input
from unabridged.core.budget.policy import Conditions, usable_window
from unabridged.core.budget.tokens import thinking_tokens
from unabridged.core.model.identity import chain_on, has_unkeyed_arguments
from unabridged.core.model.messages import Opaque
from unabridged.core.model.view import Logged, Shown
from unabridged.core.text import short_count
from unabridged.dialects.requests import summary_name
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.inputs import Plan
from unabridged.engine.plan.matching import append, as_logged, with_live_run
from unabridged.engine.plan.measuring import DAY, known_for_a_while
from unabridged.engine.plan.remedies import LEAST_ROOM
from unabridged.store.events import NoticeEvent, RequestEvent
from unabridged.store.log import Changes, Log
from unabridged.wire.reply import Reply


def plan_reply(
    log: Log, arrival: Arrival, plan: Plan, size: int | None, reply: Reply, now: float
) -> Changes:
    """`size` is that of the body that the provider accepted, in bytes.

    It is None if the plan's view is not exactly the one sent, whose usage then teaches nothing.
    """
    sent, usage, counted = plan.log.session.last_turn, reply.usage, plan.counted
    changes = _provisional(log, arrival, plan, reply, now)
    if size is None:
        changes.session = replace(changes.session, updated=now)
    elif plan.is_last_turn_of(log):
        reported = 0 if _used_a_hosted_tool(reply) else reported_input(usage, sent.tokens)
        known = _learned(changes, arrival, plan, reported, now)
        known = replace(
            known,
            largest_accepted=max(known.largest_accepted, round(counted * known.factor)),
            largest_bytes=max(known.largest_bytes, size),
        )
        reported = reported if is_plausible(counted, reported) else 0
        last_turn = replace(sent, conditions=known, reported=reported)
        changes.session = replace(changes.session, last_turn=last_turn, updated=now)
    else:
        # A later request has moved the session on.
        changes.session = replace(log.session, updated=now)
    if arrival.kind == "compaction" and not arrival.origin.session and reply.entries:
        summary = summary_name(reply.entries[0].message.text)
        changes.session = replace(changes.session, host_summary=summary or log.session.host_summary)
    event = RequestEvent(
        message=plan.history[-1].number,
        model=sent.model,
        revision=sent.revision,
        budget=sent.budget,
        tokens=sent.tokens,
        host_tokens=sent.host_tokens,
        usage=usage,
        human_turn=arrival.is_human_turn,
        mode=sent.used_settings.mode,
    )
    changes.events.append(event)
    return changes


def _provisional(log: Log, arrival: Arrival, plan: Plan, reply: Reply, now: float) -> Changes:
    """The reply as we saw it. It stays provisional until the host sends it back."""
    last = next((logged for logged in reversed(plan.history) if not logged.is_aside), None)
    is_still_logged = last and log.identities.get(last.identity) == last.number
    if arrival.kind != "turn" or not last or not is_still_logged or not reply.entries:
        return Changes(log.session)
    entry, session = reply.entries[0], plan.log.session
    identity = chain_on(last.identity, entry.key)
    logged = as_logged(
        log, Logged(0, entry.message, identity, entry.key), log.identities.get(identity, 0)
    )
    history = [replace(logged, made_under=session.last_turn.revision)]
    protocol = arrival.request.format.name
    changes, _, new = append(
        log, history, [entry], protocol, now, parent=session.tip, provisional=True
    )
    if new and logged.number and has_unkeyed_arguments(entry.message):
        # It was regenerated, with the words and call ids of the first time but other arguments.
        runs = with_live_run(log.session.reruns.get(logged.number, (1,)), logged.variant)
        changes.session = replace(
            changes.session, reruns=log.session.reruns | {logged.number: runs}
        )
    return changes


def _learned(
    changes: Changes, arrival: Arrival, plan: Plan, reported: int, now: float
) -> Conditions:
    before = plan.log.session.last_turn.conditions
    start, is_first = before, not before.sample[1] and is_plausible(plan.counted, reported)
    if is_first and (estimate := plan.log.session.last_turn.used_settings.estimate_factor):
        # The user's estimate gives way at once to a first count that is nearer to our own.
        start = replace(before, factor=sorted((1, reported / plan.counted, estimate))[1])
    after, window = calibrate(start, plan.counted, reported, lambda: _uncertain_tokens(plan))
    if abs(after.factor - before.factor) > 0.02:
        changes.model_facts.append(known_for_a_while(arrival, "factor", after.factor, now))
    # A provider that the host has asked to clear old history has not run out of room.
    if (
        not window
        or arrival.habits.names_its_limits
        or "context_management" in arrival.request.fields
    ):
        return after
    accepts = usable_window(window, after.output_limit)
    if accepts / after.factor - after.fixed < LEAST_ROOM:
        return after
    changes.model_facts.append(known_for_a_while(arrival, "stated_window", window, now))
    text = f"the provider drops old messages past about {short_count(window)} tokens"
    changes.events.append(NoticeEvent(f"{text}: that is its window for a day"))
    return replace(after, accepts=accepts, accepts_until=now + DAY)


def _uncertain_tokens(plan: Plan) -> int:
    """Providers leave out old thinking, and each counts media in its own way."""
    return sum(
        entry.tokens
        if entry.media_bytes
        else thinking_tokens(entry.logged.message.thinking, lambda text: len(text) // 3)
        for entry in plan.view
        if isinstance(entry, Shown)
    )


def _used_a_hosted_tool(reply: Reply) -> bool:
    """Its usage may then add up several calls, and holds what the tool found."""
    parts = (part for entry in reply.entries for part in entry.message.parts)
    return any(
        isinstance(part, Opaque) and re.search("server_tool|search_call", part.kind)
        for part in parts
    )
