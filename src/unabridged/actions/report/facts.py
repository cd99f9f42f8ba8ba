"""A session's events and log, added up."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields

from unabridged.actions.action import Caller
from unabridged.actions.report.cost import Charge, Prices, Size, compare
from unabridged.core.model.messages import Json
from unabridged.core.model.view import Revision
from unabridged.engine.catalog import look_up_prices
from unabridged.store import Store
from unabridged.store.log import Log
from unabridged.store.rows import Event
from unabridged.wire import FORMATS
from unabridged.wire.format import Format, Usage

_KINDS = (
    *("request", "put_off", "epoch", "overflow", "error", "edit", "damage"),
    *("model_call", "summary", "cap", "heal", "ask"),
)
_HEALED = ("repaired", "improved", "refused", "blocked")


def gather(caller: Caller, log: Log, look_up: Prices = look_up_prices) -> Json:
    session = log.session
    events = list(caller.store.events(session.id, _KINDS))
    of: dict[str, list[Json]] = defaultdict(list)
    for event in events:
        # What happens while a request is prepared is stored before that request's own event.
        of[event.kind].append(event.detail | {"request": len(of["request"]) + 1})
    protocol = FORMATS.get(session.last_turn.request.protocol, Format)
    sizes = list(_sizes((e for e in events if e.kind == "request"), protocol.cache_seconds))
    return {
        "session": session.id,
        "host": session.host or None,
        "model": session.last_turn.model,
        "window": session.last_turn.conditions.window,
        "messages": len(log.messages),
        "shortened": count_shortened(log),
        **history(sizes, log.revisions),
        "put_off": _picked(of["put_off"], "request", "tokens", "reason"),
        "host_compactions": _picked(of["epoch"], "request"),
        "overflows": len(of["overflow"]),
        "errors": len(of["error"]),
        "cost": compare(sizes, own_calls(caller.store, session.id), look_up),
        "summarizer": _summarizer(of),
        "summaries": dict(Counter(summary.quality for summary in log.summaries)),
        "heals": {"runs": len(of["heal"])}
        | {outcome: sum(heal[outcome] for heal in of["heal"]) for outcome in _HEALED},
        "recall": _recall(log),
        "reader": {"questions": len(of["ask"]), "answered": sum(a["answered"] for a in of["ask"])},
        "edits": [
            edit | {"text": caller.shown(edit["text"])}
            for edit in _picked(of["edit"], "request", "accepted", "via", "text")
        ],
        "damage": [
            {
                "kind": signal["kind"],
                "address": f"m{signal['message']}",
                "revision": f"r{signal['revision']}",
                "subject": caller.shown(signal["subject"]),
            }
            for signal in of["damage"]
        ],
    }


def history(sizes: Sequence[Size], revisions: Sequence[Revision]) -> Json:
    """The requests, and each revision with the first of them that it shaped."""
    first = {size.revision: number for number, size in reversed(list(enumerate(sizes, 1)))}
    return {
        "requests": _picked(map(vars, sizes), "tokens", "host_tokens", "revision", "budget"),
        "revisions": [
            {
                "address": f"r{revision.number}",
                "request": first.get(revision.number),
                "through": f"m{revision.through}" if revision.through else None,
                "tokens_before": revision.tokens_before,
                "tokens_after": revision.tokens_after,
                "author": revision.author,
                "reason": revision.reason,
            }
            for revision in revisions
        ],
    }


def own_calls(store: Store, session: str) -> list[Charge]:
    return [
        Charge(call["model"], time, Usage(*(call[each.name] for each in fields(Usage))))
        for _, call, time in store.events(session, ["model_call"])
        if call["input"]
    ]


def count_shortened(log: Log) -> int:
    """A patch that binds to no body is a notice, and shortens nothing."""
    return sum(bool(binds) for _, binds in log.patches)


def _picked(details: Iterable[Json], *names: str) -> list[Json]:
    return [{name: detail[name] for name in names} for detail in details]


def _sizes(requests: Iterable[Event], cache_seconds: int) -> Iterator[Size]:
    last = None
    for _, detail, time in requests:
        usage, model = Usage(**detail["usage"]), detail["model"]
        # A host can ask for a longer-lived cache, which then shows in what the provider read.
        idle = last and time - last.time > cache_seconds and usage.cache_read <= usage.input / 2
        expired = bool(idle or (last and last.model != model))
        sizes = detail["tokens"], detail["host_tokens"], detail["revision"], detail["budget"]
        yield (last := Size(*sizes, expired, model, time, usage))


def _summarizer(of: dict[str, list[Json]]) -> Json:
    calls = of["model_call"]
    scores = (each["score"] for each in of["summary"] if each["score"] is not None)
    return {
        "calls": len(calls),
        "purposes": dict(Counter(call["purpose"] for call in calls)),
        "models": dict(Counter(call["model"] for call in calls)),
        "failures": dict(Counter(call["error"] for call in calls if call["failed"])),
        "fallbacks": sum(call["fallback"] for call in calls),
        "seconds": _spread(call["seconds"] for call in calls),
        "caps": dict(Counter(cap["work"] for cap in of["cap"])),
        "outcomes": dict(Counter(each["outcome"] for each in of["summary"])),
        "scores": _spread(scores),
    }


def _spread(values: Iterable[float]) -> Json | None:
    if not (ordered := sorted(values)):
        return None
    return {
        "least": ordered[0],
        "median": round(statistics.median(ordered), 2),
        "most": ordered[-1],
    }


def _recall(log: Log) -> Json:
    """The model's look-ups, by the results that the log holds."""
    results = [row for row in log.messages.values() if row.recalled and row.role == "tool"]
    tools = (re.search(r"(grep|describe|expand|ask) $", row.tools) for row in results)
    return {
        "calls": dict(Counter(tool[1] if tool else "shell or script" for tool in tools)),
        "tokens": sum(log.bodies[row.number][0].tokens for row in results),
    }
