"""What a request, its model and its provider contribute to the limits."""

from dataclasses import replace

from unabridged.core.budget.policy import Conditions, make_limits
from unabridged.core.model.view import STALE
from unabridged.core.text import short_count
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.inputs import Remedy
from unabridged.store.records import LastTurn, MirrorState, ModelFact, RequestTraits, runs

DAY = 24 * 3600
# Other facts last a day, since a local server can come back with other limits.
_LIVES = {"window": 7 * DAY, "factor": 30 * DAY, "keeps_thinking": 30 * DAY}
# A limit that we only guessed at may have been a passing fault.
_GUESS_SECONDS = 3600


def known_for_a_while(arrival: Arrival, fact: str, value: float, now: float) -> ModelFact:
    return ModelFact(
        arrival.target.upstream, arrival.request.model, fact, value, now + _LIVES.get(fact, DAY)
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
    keeps_thinking = _keeps_thinking(draft, arrival)
    if remedy := draft.inputs.remedy:
        conditions = _remedied(draft, arrival, conditions, remedy)
    before = draft.previous_turn
    binds_thinking = before.request.binds_thinking and before.model == request.model
    binds_thinking |= remedy is not None and remedy.thinking == "dropped"
    habits = keeps_thinking, binds_thinking
    if any(habits) or before.request.keeps_thinking or before.request.binds_thinking:
        draft.history = [
            each
            if (each.keeps_thinking, each.binds_thinking) == habits
            else replace(each, keeps_thinking=keeps_thinking, binds_thinking=binds_thinking)
            for each in draft.history
        ]
    whole = arrival.overhead + sum([logged.tokens for logged in draft.history])
    limits = make_limits(draft.settings, conditions)
    last_turn = LastTurn(
        model=request.model,
        time=draft.now,
        path=runs([logged.number for logged in draft.history]),
        request=RequestTraits(
            request.format.name,
            bool(request.tool_names),
            arrival.manual_thinking and not keeps_thinking,
            arrival.recall(session.id, draft.inputs.has_command),
            arrival.caller(session),
            keeps_thinking,
            binds_thinking,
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
    stated = [facts[name] for name in ("stated_window", "listed_window") if name in facts]
    # Bedrock takes betas in the body.
    betas = arrival.headers.get("anthropic-beta") or arrival.request.fields.get("anthropic_beta")
    is_long = "context-1m" in str(betas)
    window = settings.window or min(
        stated, default=1_000_000 if is_long else facts.get("window", 0)
    )
    same_model = bool(last.time) and last.model == arrival.request.model
    known = last.conditions if same_model else Conditions(factor=facts.get("factor", 1.0))
    if settings.estimate_factor and not known.sample[1]:
        known = replace(known, factor=settings.estimate_factor)
    # What a refusal taught holds for a while, or until the user chooses another size.
    earlier = last.used_settings
    is_resized = (earlier.budget, earlier.window) != (settings.budget, settings.window)
    if is_resized or known.accepts_until < draft.now:
        known = replace(known, accepts=None, accepts_bytes=None)
    section = draft.session.system_section.tokens
    return replace(
        known,
        overhead=arrival.overhead + section,
        fixed=arrival.fixed + section,
        output_limit=arrival.request.output_limit,
        window=int(window) if window else None,
        window_stated=not settings.window and bool(stated),
        accepts_bytes=known.accepts_bytes or int(facts.get("bytes", 0)) or None,
    )


def _keeps_thinking(draft: Draft, arrival: Arrival) -> bool:
    last, remedy = draft.previous_turn, draft.inputs.remedy
    did_keep = last.model == arrival.request.model and last.request.keeps_thinking
    usual = draft.inputs.model_facts.get(
        "keeps_thinking", did_keep or arrival.habits.keeps_thinking
    )
    keeps = remedy.thinking == "kept" if remedy and remedy.thinking != "as it was" else bool(usual)
    if keeps != usual:
        draft.changes.model_facts.append(
            known_for_a_while(arrival, "keeps_thinking", float(keeps), draft.now)
        )
    if keeps and not usual:
        draft.tell_user("the provider wants all earlier thinking back, and now gets it")
    return keeps


def _remedied(draft: Draft, arrival: Arrival, known: Conditions, remedy: Remedy) -> Conditions:
    if not remedy.tokens:
        return known
    # What the provider has said holds for its other sessions too.
    said = {"stated_window": remedy.window, "factor": remedy.factor, "bytes": remedy.bytes}
    for fact, value in said.items():
        if value and not remedy.is_size_a_guess:
            draft.changes.model_facts.append(known_for_a_while(arrival, fact, value, draft.now))
    most_bytes = remedy.bytes or known.accepts_bytes
    remedied = replace(
        known,
        factor=remedy.factor or known.factor,
        accepts=remedy.tokens,
        accepts_bytes=most_bytes,
        accepts_until=draft.now + (_GUESS_SECONDS if remedy.is_size_a_guess else DAY),
        largest_accepted=min(known.largest_accepted, remedy.tokens),
        largest_bytes=min(known.largest_bytes, most_bytes or known.largest_bytes),
    )
    size = f"{short_count(make_limits(draft.settings, remedied).budget)} tokens"
    size += f" and {remedy.bytes:,} bytes" if remedy.bytes else ""
    if remedy.is_size_a_guess:
        draft.tell_user(
            f"the provider took only a smaller request: the budget is {size} for an hour"
        )
    else:
        draft.tell_user(f"the provider found a request too long: the budget is {size} for a day")
    return remedied
