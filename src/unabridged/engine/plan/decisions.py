"""The stages that decide whether to revise: first what was proposed, then what the policy asks."""

import contextlib

from unabridged.core.budget.policy import Moment, reason_to_revise
from unabridged.core.editing.edits import Refusal
from unabridged.core.text import filled, short_count
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.adopting import adopt, adopt_edit, refuse_edit
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.reviser import NotYet, Reviser
from unabridged.store.events import PutOffEvent
from unabridged.store.log import Changes
from unabridged.store.records import Proposal


def pass_on_notices(draft: Draft) -> None:
    """A tool runs in another process, which cannot reach the user's host."""
    for number, proposal in draft.log.proposals.items():
        if proposal.kind == "tell":
            draft.tell_user(proposal.focus)
            draft.add(Changes(draft.session, settled=[number]))


def settle_proposals(draft: Draft) -> None:
    """In the order made. One that has to wait holds up those after it."""
    for number, proposal in draft.log.proposals.items():
        if proposal.kind != "prompt":
            try:
                _carry_out(draft, proposal)
            except NotYet:
                return
        elif draft.unsent:
            draft.for_the_model.append(_compact_prompt(draft, proposal.focus))
        else:
            continue
        draft.add(Changes(draft.session, settled=[number]))


def _carry_out(draft: Draft, proposal: Proposal) -> None:
    undone = draft.active
    try:
        outcome = Reviser(draft).proposed(proposal)
    except Refusal as refusal:
        if proposal.kind == "edit":
            refuse_edit(draft, refusal, "tool")
        else:
            draft.tell_user(str(refusal))
        return
    if proposal.kind == "edit":
        adopt_edit(draft, outcome, "tool")
    else:
        adopt(draft, outcome)
    if outcome.revision.restores and undone and undone.author == "model":
        text = f"The user's {proposal.kind} has taken back your edit r{undone.number}."
        draft.for_the_model.append(text)


def _compact_prompt(draft: Draft, instructions: str) -> str:
    template = draft.inputs.compact_prompt
    if instructions and "{{instructions}}" not in template:
        template += "\n{{instructions}}"
    return filled(
        template,
        mirror=draft.session.system_section.mirror,
        current=short_count(draft.provider_tokens),
        budget=short_count(draft.limits.budget),
        instructions=instructions,
    )


def revise_if_due(draft: Draft, arrival: Arrival) -> None:
    limits = draft.limits
    load = limits.load(draft.view)
    # In manual mode only a provider's refusal brings a cut, so that the session is never stuck.
    waits = draft.settings.mode == "manual" and not draft.inputs.remedy
    if waits or limits.hopeless or load <= limits.swap:
        draft.trace(f"policy: the view stays, at {draft.provider_tokens} of {limits.budget} tokens")
        return
    moment = _moment(draft, arrival)
    if not (reason := reason_to_revise(load, limits, moment)):
        if not moment.hold:
            _put_off(draft, "waiting for a human turn or an expired cache")
        elif draft.settings.mode == "auto":
            _put_off(draft, "held during a retry, or after an undo")
    elif not (outcome := Reviser(draft).automatic(reason)):
        _put_off(draft, "it would free too little")
    else:
        adopt(draft, outcome)
        if outcome.revision.reason == "withheld":
            recall = draft.this_turn.request.recall
            fetch = f" {recall} fetches any by its address." if recall else ""
            draft.for_the_model.append(f"To make room, old tool results were taken out.{fetch}")


def drop_refused_thinking(draft: Draft) -> None:
    remedy = draft.inputs.remedy
    if remedy and remedy.thinking == "dropped" and (outcome := Reviser(draft).without_thinking()):
        adopt(draft, outcome)
        draft.tell_user("the provider refused the model's earlier thinking, which is now left out")


def _moment(draft: Draft, arrival: Arrival) -> Moment:
    turn, previous, request = draft.this_turn, draft.previous_turn, arrival.request
    idle = turn.time - previous.time
    is_retry = turn.path == previous.path
    was_restored = bool(draft.active and draft.active.restores)
    return Moment(
        human_turn=arrival.is_human_turn,
        cache_expired=turn.model != previous.model
        or (idle > request.format.cache_seconds and idle > request.cache_seconds()),
        hold=arrival.kind != "turn" or draft.settings.mode == "mirror" or is_retry or was_restored,
    )


def _put_off(draft: Draft, reason: str) -> None:
    draft.trace(f"policy: a revision is put off: {reason}")
    if reason != draft.session.told.put_off:
        revision = draft.active.number if draft.active else 0
        draft.record(PutOffEvent(revision, draft.provider_tokens, draft.session.tip, reason))
        draft.update_told(put_off=reason)


def say_if_over_budget(draft: Draft) -> None:
    previous, budget = draft.previous_turn, draft.limits.budget
    has_passed = draft.provider_tokens > budget and previous.tokens <= previous.budget
    if has_passed and draft.settings.mode != "manual":
        size, limit = short_count(draft.provider_tokens), short_count(budget)
        draft.tell_user(f"what cannot be cut takes {size} tokens, over the limit of {limit}")


def restore_whole_history(draft: Draft) -> None:
    with contextlib.suppress(NotYet):
        if outcome := Reviser(draft).whole_history():
            adopt(draft, outcome)


def record_new_system_section(draft: Draft) -> None:
    """It changes what the model has seen, which only a revision may."""
    source = draft.inputs.source
    # A fork has seen what the session that it came from had.
    before = source.log if source and not source.is_handoff else draft.inputs.log
    seen = before.session.system_section.text
    has_changed = draft.session.system_section.text != seen
    if has_changed and (draft.previous_turn.time or seen) and not draft.has_revised:
        adopt(draft, Reviser(draft).under_a_new_system_section())
