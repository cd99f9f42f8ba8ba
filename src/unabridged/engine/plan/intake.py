"""The first stages of a turn: logging what is new, and shortening it before it is first sent."""

from collections.abc import Sequence

from unabridged.core.budget.patches import first_patches
from unabridged.core.budget.shorten import Shortener
from unabridged.core.model.view import Logged
from unabridged.dialects.words import is_cleared, is_standing
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.epochs import start_of_epoch
from unabridged.engine.plan.matching import append, look_up, unchanged_start
from unabridged.engine.tokenizer import count_tokens
from unabridged.store.events import EpochEvent
from unabridged.store.log import Log


def log_request(draft: Draft, arrival: Arrival) -> None:
    log, request = draft.log, arrival.request
    known = unchanged_start(draft.inputs.matched, arrival)
    parent, kept = start_of_epoch(draft, arrival)
    history = look_up(log, arrival, known, kept)
    changes, new = append(
        log,
        history,
        request.entries,
        request.format.name,
        draft.now,
        start=len(known),
        parent=parent,
    )
    draft.add(changes)
    draft.update_session(reruns=_reruns(log, history[len(known) :]), summarized_through=0)
    if parent:
        draft.record(EpochEvent(after=parent))
    draft.history = history
    draft.unsent = _unsent(history, new, has_had_a_turn=bool(draft.previous_turn.time))


def _reruns(log: Log, messages: Sequence[Logged]) -> dict[int, tuple[int, ...]]:
    """A regenerated turn can repeat a call, id and all, and get another result at the same address.

    Hosts also alter old results. But the log then has a reply that follows them in this request.
    """
    reruns, is_answered = dict(log.session.reruns), False
    for logged in reversed(messages):
        message, number, variant = logged.message, logged.number, logged.variant
        is_answered |= message.role == "assistant" and number in log.messages
        if message.role != "tool" or number not in log.messages:
            continue
        runs = reruns.get(number, (1,))
        if variant != runs[-1] and (variant in runs or not (is_answered or is_cleared(message))):
            reruns[number] = (*(each for each in runs if each != variant), variant)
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
        shortener = Shortener(count_tokens, draft.session.last_turn.request.recall)
        cap = settings.observation_cap
        patches = first_patches(history, unsent, limits, shortener, cap, is_standing)
    draft.attach(patches)
    new = len(draft.changes.bodies)
    draft.trace(f"log: {len(history)} messages, {new} new, {len(patches)} shortened")
