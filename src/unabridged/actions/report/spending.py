"""What all sessions cost and saved, by day, project and model. It reads only their events."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from math import inf
from typing import Literal, NamedTuple

from unabridged.actions.caller import Caller
from unabridged.actions.report.cost import Charge, modelled, prices_of
from unabridged.actions.report.facts import own_calls, sizes_of
from unabridged.actions.report.paid import paid_once
from unabridged.actions.report.totals import Spending, Spent
from unabridged.recall.dates import local_time, period
from unabridged.recall.reach import projects_of
from unabridged.store.events import IMPORTED, RequestEvent
from unabridged.store.records import Session


class _Item(NamedTuple):
    kind: Literal["reply", "own call", "with the proxy", "without it"]
    """The last two are modelled, and count only towards the saving."""
    session: Session
    charge: Charge


def gather(caller: Caller, since: str | None) -> Spending:
    start = -inf if since is None else period("since", since, time.time())[0]
    store, sessions = caller.store, caller.readable()
    wanted = store.active_since(start)
    # A subagent's file can start with its parent's replies, dated anew.
    wanted |= {each.parent for each in sessions if each.id in wanted}
    requests = [(e, store.events(e.id, RequestEvent)) for e in sessions if e.id in wanted]
    items = [_Item("reply", *each) for each in paid_once(store, requests)]
    unreported = past_window = 0
    for session, events in requests:
        items += (_Item("own call", session, each) for each in own_calls(store, session.id))
        if relayed := [each for each in events if each.mode != IMPORTED and each.time >= start]:
            items += _savings(session, events)
            window = session.last_turn.conditions.window or inf
            unreported += sum(not each.usage.input for each in relayed)
            past_window += sum(each.host_tokens > window for each in relayed)
    items = [each for each in items if each.charge.time >= start]

    # A session that names no folder is a project of its own, but would make a poor row.
    named = projects_of(sessions, caller.scope)
    folders = {id: "" if name.startswith("session ") else name for id, name in named.items()}
    total, own = Spent(), Spent()
    days, projects, models = (defaultdict[str, Spent](Spent) for _ in range(3))
    for item, usd in zip(items, prices_of([each.charge for each in items]), strict=True):
        rows = days[_day(item.charge.time)], projects[folders[item.session.id]]
        for spent in (total, *rows, models[item.charge.model]):
            _add(spent, item, usd)
        if item.kind == "own call":
            _add(own, item, usd)
    for spent in (total, own, *days.values(), *projects.values(), *models.values()):
        _settle(spent)
    return Spending(
        since=None if since is None else local_time(max(start, 0)),
        sessions=len({each.session.id for each in items}),
        total=total,
        own_calls=own,
        days=dict(sorted(days.items())),
        projects=_dearest_first(projects),
        models=_dearest_first(models),
        unreported_requests=unreported,
        requests_past_window=past_window,
        has_saved_claude_code=any(
            session.host == "claude-code" and any(each.mode == IMPORTED for each in events)
            for session, events in requests
        ),
    )


def _savings(session: Session, requests: Sequence[RequestEvent]) -> Iterator[_Item]:
    sizes = list(sizes_of(session, requests))
    both = modelled(sizes, proxied=True), modelled(sizes, proxied=False)
    for request, sent, whole in zip(requests, *both, strict=True):
        if request.mode != IMPORTED and sent != whole:
            yield _Item("with the proxy", session, sent)
            yield _Item("without it", session, whole)


def _add(spent: Spent, item: _Item, usd: float | None) -> None:
    usage = item.charge.usage
    if item.kind in ("reply", "own call"):
        spent.requests += 1
        spent.input_tokens += usage.input
        spent.cache_read_tokens += usage.cache_read
        spent.cache_write_tokens += usage.cache_write
        spent.output_tokens += usage.output
        if usd is None:
            spent.unpriced_requests += 1
        else:
            spent.usd = (spent.usd or 0) + usd
    if item.kind != "reply":
        sign = 1 if item.kind == "without it" else -1
        spent.saved_tokens += sign * usage.input
        if usd is not None:
            spent.saved_usd = (spent.saved_usd or 0) + sign * usd


def _settle(spent: Spent) -> None:
    if spent.usd is not None:
        spent.usd = round(spent.usd, 6)
    if spent.saved_usd is not None or not spent.saved_tokens:
        spent.saved_usd = round(spent.saved_usd or 0.0, 6)


def _day(moment: float) -> str:
    """The user's own. Empty for a time that no calendar has."""
    with suppress(ValueError, OverflowError, OSError):
        return date.fromtimestamp(moment).isoformat()
    return ""


def _dearest_first(rows: Mapping[str, Spent]) -> dict[str, Spent]:
    return dict(sorted(rows.items(), key=lambda row: (-(row[1].usd or 0), -row[1].input_tokens)))
