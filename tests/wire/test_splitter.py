"""Splitting a body: it agrees with json.loads, and parses only what is new."""

import json
from collections import Counter

import pytest

from benchmarks.speed_hosts import HOSTS
from benchmarks.speed_session import steps
from tests.fuzz.splitter import check_chain
from unabridged.wire import FORMATS
from unabridged.wire.request import split
from unabridged.wire.scanner import Scanner


def test_edited_and_damaged_requests_read_as_json_loads_reads_them():
    outcomes = sum(map(check_chain, range(40)), Counter())
    assert min(outcomes[kind] for kind in ("refused", "parsed", "reused")) > 40


@pytest.mark.parametrize("early_change", [False, True])
def test_only_what_is_new_is_parsed(protocol, early_change, monkeypatch):
    host, session = HOSTS[protocol](), steps()
    for _ in range(20):
        host.add(next(session))
    previous = split(FORMATS[protocol], host.body())
    host.add(next(session))
    body = host.body().replace(
        b"Audit this", b"Audit all of this" if early_change else b"Audit this"
    )
    parsed, value = [], Scanner.value
    monkeypatch.setattr(Scanner, "value", lambda self: parsed.append(value(self)) or parsed[-1])
    request = split(FORMATS[protocol], body, previous)
    # The reply and its result; for Anthropic, also the message that the cache mark has left.
    new = {"anthropic": 3, "chat": 2, "responses": 4}[protocol]
    history = json.loads(body)[request.format.history_key]
    assert [each for each in parsed if each in history][early_change:] == history[-new:]
    assert request.fields["tools"] is previous.fields["tools"]
    assert request.tool_definitions() == previous.tool_definitions()
    before_the_change = 0 if protocol == "anthropic" else 1
    kept = len(previous.entries) - (protocol == "anthropic")
    assert request.unchanged == (before_the_change if early_change else kept)


@pytest.mark.parametrize("place", ["system", "messages", None])
def test_a_long_lived_cache_mark_counts_wherever_it_stands(place):
    mark = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    quoted = {"type": "text", "text": json.dumps(mark)}
    system, content = (
        [quoted | mark if place == own else quoted] for own in ("system", "messages")
    )
    body = json.dumps({"messages": [{"role": "user", "content": content}], "system": system})
    assert split(FORMATS["anthropic"], body.encode()).cache_seconds() == (3600 if place else 300)
