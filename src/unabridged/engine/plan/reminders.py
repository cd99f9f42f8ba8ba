"""The stage that tells the model things, in patches on messages that it has not seen."""

from unabridged.core.budget.reminders import reminder, size_line, tiers_passed
from unabridged.core.editing.annotations import annotations_note, missing
from unabridged.core.model.messages import Media, Text
from unabridged.core.model.notes import NOTICE, delimited
from unabridged.core.model.view import Logged, Shown, notice_patch
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.briefing import briefing_for
from unabridged.engine.plan.checkpoints import open_annotations
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.handovers import ask_for_a_note
from unabridged.engine.plan.pointers import pointer_for
from unabridged.engine.plan.reviser import guard_of
from unabridged.engine.plan.rules import rules_due, tell_of_crowding
from unabridged.engine.tokenizer import count_tokens

_MOST_UNTOLD = 3


def attach(draft: Draft, arrival: Arrival) -> bool:
    """Whether there was anything to say."""
    settings, limits, size = draft.settings, draft.limits, draft.provider_tokens
    has_shrunk = draft.this_turn.host_tokens < draft.previous_turn.host_tokens * 0.9
    if draft.session.told.reminded and has_shrunk:
        # The conversation has gone back, or the host has compacted it.
        draft.update_told(reminded=tiers_passed(size, settings, limits))
    shown = {entry.logged.position for entry in draft.view if isinstance(entry, Shown)}
    unsent = [draft.history[at] for at in draft.unsent if at in shown]
    able = [logged for logged in unsent if _takes_a_notice(arrival, logged)]
    if not able or arrival.kind != "turn":
        draft.update_told(untold=tuple(draft.for_the_model[-_MOST_UNTOLD:]))
        return False

    last, lines = able[-1], list(draft.for_the_model)
    due, tiers = reminder(size, draft.session.told.reminded, settings, limits, draft.active)
    if due:
        lines.append(due)
    elif settings.trailer and last.message.role == "tool" and not last.message.is_error:
        lines.append(size_line(size, limits))
    if request := ask_for_a_note(draft, arrival):
        lines.append(request)
    unlisted = missing(open_annotations(draft.log), draft.view)
    notes = annotations_note(unlisted, limits.room // 2, count_tokens)
    texts = {last.position: [note.text for note in notes]}
    if lines:
        texts[last.position].append(delimited(NOTICE, "\n".join(lines)))
    if settings.layout == "suffix":
        guard = guard_of(draft.log, settings)
        for logged in able:
            if logged.message.role == "tool":
                texts.setdefault(logged.position, []).append(guard.label(logged))
    rules = None if draft.inputs.rules is None else rules_due(draft, draft.view)
    if rules:
        texts[last.position].append(rules.text)
        tell_of_crowding(draft, rules)
    if briefing := briefing_for(draft, arrival, rules.tokens if rules else 0):
        texts[last.position].append(briefing)
    if pointer := pointer_for(last, draft, arrival):
        texts[last.position].append(pointer)
    joined = {position: "\n".join(parts) for position, parts in sorted(texts.items()) if parts}
    if joined:
        draft.attach({at: notice_patch(text, count_tokens(text)) for at, text in joined.items()})
        draft.update_told(reminded=tiers, untold=())
    return bool(joined)


def _takes_a_notice(arrival: Arrival, logged: Logged) -> bool:
    """Some results have a shape of the provider's, with no place for more text."""
    message, places = logged.message, arrival.request.entries[logged.position].places
    return (
        message.role in ("user", "tool")
        and not logged.is_aside
        and not logged.notice
        and all(places)
        and (message.role == "user" or all(isinstance(p, Text | Media) for p in message.parts))
    )
