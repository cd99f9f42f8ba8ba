"""The view for a request in which the host asks its model for a summary."""

from dataclasses import replace

from unabridged.core.budget.shorten import LEAST_CHARACTERS, shorten_text
from unabridged.core.model.messages import Text
from unabridged.core.model.notes import CHECKPOINT, RECENT_STEPS, tag_of
from unabridged.core.model.view import Note, Patch, Revision, Shown, View
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.epochs import end_of_written_history
from unabridged.engine.plan.inputs import Plan
from unabridged.engine.tokenizer import count_tokens
from unabridged.store.log import Log

_KEEP = (
    "The checkpoint above stands for the earlier part of the conversation. In the summary, copy "
    "the user's standing rules and any pinned text word for word, with their addresses."
)
# Hosts put their instructions at both ends of the flattened history.
_HEAD_CHARACTERS = 1500


def advice(draft: Draft, arrival: Arrival) -> View:
    """What is added to the host's request for a summary, when a checkpoint is in the view."""
    asks = any(message.role == "user" for message in arrival.request.messages[arrival.loggable :])
    if asks and CHECKPOINT in map(tag_of, _notes(draft.active)):
        return [Note(_KEEP, count_tokens(_KEEP))]
    return []


def plan_flattened(arrival: Arrival, draft: Draft) -> Plan:
    """The host has written out all its history, however little of it the model was being sent."""
    log, turn, view = draft.log, draft.previous_turn, arrival.unlogged()
    with draft.ledger() as ledger:
        text = "\n".join(message.text for message in arrival.request.messages)
        end = end_of_written_history(log, ledger, text)
    notes = _notes(_revision_at(log, end) if end else log.revision(turn.revision))
    tokens, remedy = log.session.limits().room // 2, draft.inputs.remedy
    # Nothing may be left out that the log does not hold.
    refused_at = remedy.tokens if remedy and log.newest else None
    if notes or turn.host_tokens > turn.budget or refused_at:
        view = _with_longest_text_shortened(view, min(tokens, refused_at or tokens), log.newest)
    if notes:
        view += [*notes, Note(_KEEP, count_tokens(_KEEP))]
    if not end:
        return Plan(log, view)
    draft.update_session(summarized_through=max(end, log.session.summarized_through))
    return Plan(draft.log, view, changes=draft.changes)


def _revision_at(log: Log, number: int) -> Revision | None:
    """The one in force at a message. A later one could quote what the user has taken back."""
    branch = set(log.branch(number))
    earlier = reversed(log.current_revisions())
    return next((each for each in earlier if log.identities[each.tip] in branch), None)


def _with_longest_text_shortened(view: View, tokens: int, newest: int) -> View:
    texts = [
        (part.text, entry, index)
        for entry in view
        if isinstance(entry, Shown) and entry.logged.message.role == "user"
        for index, part in enumerate(entry.logged.message.parts)
        if isinstance(part, Text) and part.text
    ]
    if not texts:
        return view
    text, longest, index = max(texts, key=lambda each: len(each[0]))
    limit = max(len(text) * tokens // count_tokens(text), LEAST_CHARACTERS)
    short = shorten_text(text, limit, f"m1-m{newest}", min(_HEAD_CHARACTERS / limit, 0.5))
    patch = Patch(longest.logged.message.content_hash, {index: short}, 0)
    return [replace(longest, patch=patch) if entry is longest else entry for entry in view]


def _notes(revision: Revision | None) -> list[Note]:
    notes = [step for step in revision.recipe if isinstance(step, Note)] if revision else []
    return [note for note in notes if tag_of(note) != RECENT_STEPS]
