"""What the log learns from the provider's answer: the reply and its usage, or an overflow."""

from dataclasses import replace

from unabridged.core.budget.policy import Conditions, calibrate, is_plausible, usable_window
from unabridged.core.model.identity import chain_on, has_unkeyed_arguments
from unabridged.core.model.view import Logged
from unabridged.core.text import short_count
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.inputs import Plan
from unabridged.engine.plan.matching import append, as_logged, with_live_run
from unabridged.engine.plan.measuring import DAY, known_for_a_while
from unabridged.store.events import NoticeEvent, OverflowEvent, RequestEvent
from unabridged.store.log import Changes, Log
from unabridged.wire.reply import Overflow, Reply

LEAST_LEARNED_ROOM = 1000


def plan_reply(log: Log, arrival: Arrival, plan: Plan, reply: Reply, now: float) -> Changes:
    sent, usage = plan.log.session.last_turn, reply.usage
    changes = _provisional(log, arrival, plan, reply, now)
    if plan.is_last_turn_of(log):
        conditions = _calibrated(changes, arrival, plan, usage.input, now)
        largest = max(conditions.largest_accepted, round(plan.counted * conditions.factor))
        last_turn = replace(
            sent,
            conditions=replace(conditions, largest_accepted=largest),
            reported=usage.input if is_plausible(plan.counted, usage.input) else 0,
        )
        changes.session = replace(changes.session, last_turn=last_turn, updated=now)
    else:
        # A later request has moved the session on.
        changes.session = replace(log.session, updated=now)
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


def plan_overflow(
    log: Log, arrival: Arrival, plan: Plan, overflow: Overflow, now: float
) -> Changes:
    session = replace(log.session, updated=now)
    changes = Changes(session, events=[OverflowEvent(overflow.window, overflow.tokens)])
    conditions = _calibrated(changes, arrival, plan, overflow.tokens or 0, now)
    refused, output = plan.counted * conditions.factor, conditions.output_limit
    # There is one retry, so with no figure to go by, stay near a size that has passed.
    accepts = int(min(refused * 0.9, max(conditions.largest_accepted, refused / 2)))
    if window := overflow.window:
        changes.model_facts.append(known_for_a_while(arrival, "stated_window", window, now))
        # Some servers count the whole output limit against the window.
        sizes = (usable_window(window, output), window - (output or 0))
        accepts = next((max(size, 1) for size in sizes if size < refused), accepts)
    conditions = replace(conditions, accepts=accepts, accepts_until=now + DAY)
    if not plan.is_last_turn_of(log):
        # A later request has moved the session on, and only the limit holds for that too.
        conditions = replace(session.last_turn.conditions, accepts=accepts, accepts_until=now + DAY)
    session = replace(session, last_turn=replace(session.last_turn, conditions=conditions))
    # A limit that not even the fixed part meets would only cripple the session's later requests.
    if (limits := session.limits()).room >= LEAST_LEARNED_ROOM:
        changes.session = session
        budget = short_count(limits.budget)
        text = f"the provider found a request too long: the budget is {budget} for a day"
        changes.events.append(NoticeEvent(text))
    return changes


def _calibrated(
    changes: Changes, arrival: Arrival, plan: Plan, reported: int, now: float
) -> Conditions:
    before = plan.log.session.last_turn.conditions
    after = calibrate(before, plan.counted, reported)
    if abs(after.factor - before.factor) > 0.02:
        changes.model_facts.append(known_for_a_while(arrival, "factor", after.factor, now))
    return after
