"""The first stages of a turn: logging what is new, and shortening it before it is first sent."""

from collections.abc import Sequence

from unabridged.core.budget.patches import first_patches
from unabridged.core.budget.shorten import Shortener
from unabridged.core.model.view import Logged
from unabridged.dialects.titles import opening_title
from unabridged.dialects.words import is_cleared, is_standing
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.epochs import start_of_epoch
from unabridged.engine.plan.matching import append, look_up, unchanged_start, with_live_run
from unabridged.engine.tokenizer import count_tokens
from unabridged.store.events import EpochEvent
from unabridged.store.log import Log


def log_request(draft: Draft, arrival: Arrival) -> None:
    log, request = draft.log, arrival.request
    known = unchanged_start(draft.inputs.matched, arrival)
    parent, kept = start_of_epoch(draft, arrival)
    looked_up = look_up(log, arrival, known, kept)
    changes, history, new = append(
        log,
        looked_up,
        request.entries,
        request.format.name,
        draft.now,
        start=len(known),
        parent=parent,
    )
    draft.add(changes)
    draft.update_session(reruns=_reruns(log, looked_up[len(known) :]), summarized_through=0)
    if not draft.session.title:
        draft.update_session(title=opening_title(request.messages[len(known) : arrival.loggable]))
    if parent:
        draft.record(EpochEvent(after=parent))
    draft.history = history
    arrived = {*changes.confirmed, *(row.number for row in changes.messages)}
    draft.new_replies = [
        each for each in history[len(known) :] if each.number in arrived and each.message.calls
    ]
    draft.unsent = _unsent(history, new, has_had_a_turn=bool(draft.previous_turn.time))


def _reruns(log: Log, messages: Sequence[Logged]) -> dict[int, tuple[int, ...]]:
    """Which run the live branch saw, at each address that has had more than one.

    After a rewind, other text can come at an old address: a regenerated call with the same id gets
    another result, or the user corrects only a space. Hosts also alter old messages, but the log
    then has a reply that follows them in this request.
    """
    reruns, is_answered = dict(log.session.reruns), False
    for logged in reversed(messages):
        message, number, variant = logged.message, logged.number, logged.variant
        if number not in log.messages or message.role == "system" or is_cleared(message):
            continue
        is_answered |= message.role == "assistant"
        runs = reruns.get(number, (1,))
        if variant <= len(log.bodies[number]):
            # A variant belongs to the run that was live when it came.
            run = max(each for each in runs if each <= variant)
        else:
            run = runs[-1] if is_answered else variant
        if run != runs[-1]:
            reruns[number] = with_live_run(runs, run)
    return reruns


def _unsent(history: Sequence[Logged], new: list[int], *, has_had_a_turn: bool) -> list[int]:
    """New bodies that can be patched at no cost to the prompt cache or to bound thinking."""
    seen = (
        logged.position
        for logged in reversed(history)
        if logged.message.has_bound_thinking
        or (has_had_a_turn and logged.message.role == "assistant")
    )
    last_seen = next(seen, -1)
    # A program parses the results of its own calls, so text of ours would break it.
    calls = next((each.message.calls for each in reversed(history) if each.message.calls), ())
    parsed = {call.id for call in calls if call.caller}
    return [at for at in new if at > last_seen and history[at].message.call_id not in parsed]


def patch_new_messages(draft: Draft) -> None:
    history, limits, settings = draft.history, draft.limits, draft.settings
    patches = {}
    if settings.revises and not limits.hopeless:
        # What recall has just returned is what the model asked to see.
        recalled = {row.number for row in draft.changes.messages if row.recalled}
        unsent = [history[at] for at in draft.unsent]
        unsent = [each for each in unsent if not each.patch and each.number not in recalled]
        shortener = Shortener(count_tokens, draft.this_turn.request.recall)
        cap = settings.observation_cap
        patches = first_patches(history, unsent, limits, shortener, cap, is_standing)
    draft.attach(patches)
    new = len(draft.changes.bodies)
    draft.trace(f"log: {len(history)} messages, {new} new, {len(patches)} shortened")
