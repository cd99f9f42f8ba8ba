"""A session's events and log, added up."""

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from unabridged.actions.caller import Caller
from unabridged.actions.report.cost import Charge, Prices, Size, compare
from unabridged.actions.report.paid import paid_once
from unabridged.actions.report.results import (
    DamageSignal,
    EditTried,
    Handovers,
    Heals,
    HostCompaction,
    ReaderUse,
    RecallUse,
    Report,
    RequestSize,
    RevisionMade,
    RevisionPutOff,
    Spread,
    SummarizerWork,
)
from unabridged.core.model.view import Revision
from unabridged.engine.catalog import look_up_prices
from unabridged.store import Store
from unabridged.store.events import (
    AskEvent,
    CapEvent,
    DamageEvent,
    EditEvent,
    EpochEvent,
    ErrorEvent,
    Event,
    HandoverEvent,
    HealEvent,
    ModelCallEvent,
    OverflowEvent,
    PutOffEvent,
    RequestEvent,
    SummaryEvent,
)
from unabridged.store.log import Log
from unabridged.store.records import Session
from unabridged.wire import FORMATS
from unabridged.wire.format import Format

E = TypeVar("E", bound=Event)


def gather(caller: Caller, log: Log, look_up: Prices = look_up_prices) -> Report:
    store, session = caller.store, log.session
    requests = store.events(session.id, RequestEvent)
    sizes = list(sizes_of(session, requests))
    reported = [charge for _, charge in paid_once(store, [(session, requests)])]
    asks = store.events(session.id, AskEvent)
    return Report(
        session=session.id,
        host=session.host or None,
        model=session.last_turn.model,
        window=session.last_turn.conditions.window,
        messages=len(log.messages),
        shortened=count_shortened(log),
        requests=request_sizes(sizes),
        revisions=revisions_made(sizes, log.revisions),
        put_off=[
            RevisionPutOff(request, each.tokens, each.reason)
            for request, each in _by_request(store, session.id, PutOffEvent)
        ],
        host_compactions=[
            HostCompaction(request) for request, _ in _by_request(store, session.id, EpochEvent)
        ],
        overflows=len(store.events(session.id, OverflowEvent)),
        errors=len(store.events(session.id, ErrorEvent)),
        cost=compare(sizes, reported, own_calls(store, session.id), look_up),
        summarizer=_summarizer(store, session.id),
        summaries=dict(Counter(summary.quality for summary in log.summaries)),
        handovers=_handovers(store.events(session.id, HandoverEvent)),
        heals=_heals(store.events(session.id, HealEvent)),
        recall=_recall(log),
        reader=ReaderUse(len(asks), sum(ask.answered for ask in asks)),
        edits=[
            EditTried(request, edit.accepted, edit.via, caller.shown(edit.text))
            for request, edit in _by_request(store, session.id, EditEvent)
        ],
        damage=[
            DamageSignal(e.kind, f"m{e.message}", f"r{e.revision}", caller.shown(e.subject))
            for e in store.events(session.id, DamageEvent)
        ],
    )


def request_sizes(sizes: Sequence[Size]) -> list[RequestSize]:
    return [RequestSize(s.tokens, s.host_tokens, s.revision, s.budget) for s in sizes]


def revisions_made(sizes: Sequence[Size], revisions: Sequence[Revision]) -> list[RevisionMade]:
    first = {size.revision: number for number, size in reversed(list(enumerate(sizes, 1)))}
    return [
        RevisionMade(
            address=f"r{revision.number}",
            request=first.get(revision.number),
            through=f"m{revision.through}" if revision.through else None,
            tokens_before=revision.tokens_before,
            tokens_after=revision.tokens_after,
            author=revision.author,
            reason=revision.reason,
        )
        for revision in revisions
    ]


def own_calls(store: Store, session: str) -> list[Charge]:
    return [
        Charge(call.model, call.time, call.usage)
        for call in store.events(session, ModelCallEvent)
        if call.input
    ]


def count_shortened(log: Log) -> int:
    """A patch that binds to no body is a notice, and shortens nothing."""
    return sum(bool(binds) for _, binds in log.patches)


def _by_request(store: Store, session: str, kind: type[E]) -> Iterator[tuple[int, E]]:
    """What happens while a request is prepared is stored before that request's own event."""
    request = 1
    for event in store.events(session, RequestEvent, kind):
        if isinstance(event, kind):
            yield request, event
        else:
            request += 1


def sizes_of(session: Session, requests: Iterable[RequestEvent]) -> Iterator[Size]:
    cache_seconds = FORMATS.get(session.last_turn.request.protocol, Format).cache_seconds
    last = None
    for request in requests:
        usage, model, time = request.usage, request.model, request.time
        # A host can ask for a longer-lived cache, which then shows in what the provider read.
        idle = last and time - last.time > cache_seconds and usage.cache_read <= usage.input / 2
        expired = bool(idle or (last and last.model != model))
        sizes = request.tokens, request.host_tokens, request.revision, request.budget
        yield (last := Size(*sizes, expired, model, time, usage))


def _summarizer(store: Store, session: str) -> SummarizerWork:
    calls, summaries = store.events(session, ModelCallEvent), store.events(session, SummaryEvent)
    return SummarizerWork(
        calls=len(calls),
        purposes=dict(Counter(call.purpose for call in calls)),
        models=dict(Counter(call.model for call in calls)),
        failures=dict(Counter(call.error for call in calls if call.failed)),
        fallbacks=sum(call.fallback for call in calls),
        seconds=_spread(call.seconds for call in calls),
        caps=dict(Counter(cap.work for cap in store.events(session, CapEvent))),
        outcomes=dict(Counter(each.outcome for each in summaries)),
        scores=_spread(each.score for each in summaries if each.score is not None),
    )


def _handovers(events: Sequence[HandoverEvent]) -> Handovers:
    kept = Counter(each.route for each in events if not each.problem)
    rejected = Counter(each.problem for each in events if each.problem)
    return Handovers(kept["request"], kept["tool"], dict(rejected))


def _heals(runs: Sequence[HealEvent]) -> Heals:
    return Heals(
        runs=len(runs),
        repaired=sum(run.repaired for run in runs),
        improved=sum(run.improved for run in runs),
        refused=sum(run.refused for run in runs),
        blocked=sum(run.blocked for run in runs),
    )


def _spread(values: Iterable[float]) -> Spread | None:
    if not (ordered := sorted(values)):
        return None
    return Spread(ordered[0], round(statistics.median(ordered), 2), ordered[-1])


def _recall(log: Log) -> RecallUse:
    """The model's look-ups, by the results that the log holds."""
    results = [row for row in log.messages.values() if row.recalled and row.role == "tool"]
    tools = (re.search(r"(grep|describe|expand|ask) $", row.tools) for row in results)
    return RecallUse(
        calls=dict(Counter(tool[1] if tool else "shell or script" for tool in tools)),
        tokens=sum(log.bodies[row.number][0].tokens for row in results),
    )
