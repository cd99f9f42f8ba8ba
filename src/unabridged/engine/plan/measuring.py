"""What a request, its model and its provider contribute to the limits."""

from dataclasses import replace

from unabridged.core.budget.policy import Conditions, make_limits
from unabridged.core.model.view import STALE
from unabridged.core.text import short_count
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.draft import Draft
from unabridged.store.records import LastTurn, MirrorState, ModelFact, RequestTraits, runs

DAY = 24 * 3600
# A local server can come back with a larger window, so a stated one is soon tried again.
_LIVES = {"window": 7 * DAY, "stated_window": DAY, "factor": 30 * DAY}


def known_for_a_while(arrival: Arrival, fact: str, value: float, now: float) -> ModelFact:
    return ModelFact(
        arrival.target.upstream, arrival.request.model, fact, value, now + _LIVES[fact]
    )


def choose_system_section(draft: Draft, arrival: Arrival) -> None:
    present, wanted = draft.session.system_section, draft.inputs.system_section
    if not wanted or wanted == present:
        return
    # A new system prompt voids all bound thinking, which an open turn cannot do without.
    if arrival.manual_thinking and not arrival.is_human_turn:
        return
    draft.history = [
        replace(logged, made_under=STALE) if logged.message.has_bound_thinking else logged
        for logged in draft.history
    ]
    draft.update_session(system_section=replace(wanted, since=draft.log.newest))
    if wanted.mirror != present.mirror:
        draft.update_session(mirror=MirrorState())


def measure_request(draft: Draft, arrival: Arrival) -> None:
    request, session, conditions = arrival.request, draft.session, _conditions(draft, arrival)
    whole = arrival.overhead + sum([logged.tokens for logged in draft.history])
    limits = make_limits(draft.settings, conditions)
    last_turn = LastTurn(
        model=request.model,
        time=draft.now,
        path=runs([logged.number for logged in draft.history]),
        request=RequestTraits(
            request.format.name,
            bool(request.tool_names),
            arrival.manual_thinking,
            arrival.recall(session.id, draft.inputs.has_command),
            arrival.caller(session),
        ),
        settings=draft.inputs.values,
        conditions=conditions,
        budget=limits.budget,
        host_tokens=round(whole * conditions.factor),
    )
    draft.update_session(last_turn=last_turn)
    if limits.raised and not session.told.budget_raised:
        fixed, budget = short_count(limits.calibrated(limits.fixed)), short_count(limits.budget)
        draft.tell_user(
            f"the system prompt and tools take {fixed} tokens: budget raised to {budget}"
        )
        draft.update_told(budget_raised=True)


def _conditions(draft: Draft, arrival: Arrival) -> Conditions:
    settings, facts, last = draft.settings, draft.inputs.model_facts, draft.previous_turn
    window = settings.window or facts.get("stated_window", facts.get("window"))
    same_model = bool(last.time) and last.model == arrival.request.model
    known = last.conditions if same_model else Conditions(factor=facts.get("factor", 1.0))
    if settings.estimate_factor and not known.sample[1]:
        known = replace(known, factor=settings.estimate_factor)
    # What an overflow taught holds for a day, or until the user chooses another size.
    earlier = last.used_settings
    is_resized = (earlier.budget, earlier.window) != (settings.budget, settings.window)
    section = draft.session.system_section.tokens
    return replace(
        known,
        overhead=arrival.overhead + section,
        fixed=arrival.fixed + section,
        output_limit=arrival.request.output_limit,
        window=int(window) if window else None,
        window_stated=not settings.window and "stated_window" in facts,
        accepts=None if is_resized or known.accepts_until < draft.now else known.accepts,
    )
