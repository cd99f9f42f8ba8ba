"""Requests captured from real hosts, and real sessions sent request by request."""

import json
from itertools import cycle

import pytest

from tests.support.host import prose, sent_text
from tests.support.provider import Provider, Reply, ToolCall
from tests.support.shared import shared_paths
from unabridged.core.model.messages import full_text
from unabridged.core.model.rules import Rule
from unabridged.engine.saved.requests import count_requests
from unabridged.recall.originals import read_body
from unabridged.store.events import EpochEvent, RequestEvent

pytestmark = pytest.mark.shared

CAPTURES = shared_paths("captures/*/001.json")
SESSIONS = [
    path
    for host in ("claude-code", "codex", "current", "openai", "opencode", "pi")
    for path in shared_paths(f"transcripts/{host}/*")
    if not path.name.startswith("edge-")
]


def padded(value, result=False):
    """Captured sessions are tiny, so their results are made long enough to force revisions."""
    if isinstance(value, list):
        return [padded(each, result) for each in value]
    if isinstance(value, dict):
        kind = str(value.get("type"))
        result |= value.get("role") == "tool" or kind.endswith(("tool_result", "call_output"))
        return {
            key: each + prose(1700)
            if result and key in ("content", "output", "text") and isinstance(each, str)
            else padded(each, result)
            for key, each in value.items()
        }
    return value


def send_captures(rig, folder, change=lambda body: body):
    for path in sorted(folder.glob("*.json")):
        capture = json.loads(path.read_text())
        own = ("host", "content-length", "accept-encoding")
        headers = {
            name: text for name, text in capture["headers"].items() if name.lower() not in own
        }
        body = json.dumps(change(capture["body"])).encode()
        answer = rig.post(capture["path"], body, headers)
        exchange = rig.provider.exchanges[-1]
        assert (answer.status, exchange.error) == (200, None), path.name
        assert "x-unabridged-warning" not in answer.headers
        yield path.stem, body, exchange


@pytest.mark.parametrize("first", CAPTURES, ids=lambda path: path.parent.name)
def test_captures_go_through_unchanged_when_they_fit(start, first):
    rig = start(Provider(foreign_signatures=True))
    for name, body, exchange in send_captures(rig, first.parent):
        # The host compacts before its last two requests, which then get a checkpoint.
        assert exchange.raw == body if name < "011" else "<checkpoint>" in sent_text(exchange), name
    (session,) = rig.store.sessions()
    assert session.project == "/home/dev/demo"
    assert len(rig.store.events(session.id, EpochEvent)) == 1


@pytest.mark.parametrize("first", CAPTURES, ids=lambda path: path.parent.name)
def test_captures_are_revised_under_a_small_budget(start, first):
    rig = start(Provider(foreign_signatures=True), budget="2k")
    previous, revisions = None, 0
    for name, _, exchange in send_captures(rig, first.parent, padded):
        if not (sessions := rig.store.sessions()) or not exchange.body.get("tools", True):
            continue
        assert exchange.tokens <= sessions[0].last_turn.budget, name
        now = rig.store.counts(sessions[0].id)["revisions"]
        if (
            "003" <= name <= "007"
            and now == revisions
            and first.parent.name != "opencode2-anthropic"
        ):
            assert exchange.prefix[: len(previous.prefix)] == previous.prefix, name
        previous, revisions = exchange, now
    assert revisions
    assert any("<checkpoint>" in sent_text(exchange) for exchange in rig.provider.exchanges)


# Each session takes seconds, so it runs in Gemini's protocol and in one of the other three.
@pytest.mark.parametrize(
    ("path", "protocol"),
    [
        pytest.param(path, protocol, id=f"{path.name}-{protocol}")
        for path, other in zip(SESSIONS, cycle(("anthropic", "chat", "responses")))
        for protocol in (other, "gemini")
    ],
)
def test_a_real_session_keeps_every_promise(start, protocol, path):
    from unabridged.transcripts import read_transcript
    from unabridged.transcripts.repair import sendable

    transcript = sendable(read_transcript(path))
    # Some sessions have results out of order, which only ids can pair.
    rig = start(Provider(gemini_ids=True), budget="48k")
    host = rig.host(protocol)
    results, ids = [], {}
    for record in transcript.records:
        message = record.message
        if message.role == "assistant":
            calls = [
                ToolCall(call.name, call.fields or {"input": call.arguments}, call.id)
                for call in message.calls
            ]
            thinking = "".join(block.text or "Hidden." for block in message.thinking)
            assert host.send(Reply(message.text, calls, thinking)).tokens <= 48_000
            rig.provider.exchanges.clear()
            sent = len(results)
            for index, call in enumerate(calls):
                place = [each.name for each in calls[:index]].count(call.name)
                ids[call.id] = f"{call.name}:{place}" if protocol == "gemini" else call.id
        elif message.role == "tool":
            host.give(message.call_id, full_text(message), message.is_error)
            host.promises.typed.append(
                message.text if message.is_error or "answer" in message.text else ""
            )
            results.append((ids[message.call_id], full_text(message)))
        elif message.role == "user":
            host.say(full_text(message))
    log = rig.store.log("work")
    stored = (read_body(rig.store, "work", n, log.body(n).variant)[0] for n in log.messages)
    assert [(each.call_id, each.text) for each in stored if each.role == "tool"] == results[:sent]
    assert len(rig.store.events("work", RequestEvent)) >= count_requests(transcript) - 1


@pytest.mark.parametrize("first", CAPTURES, ids=lambda path: path.parent.name)
def test_a_rule_is_sent_once_before_and_after_each_hosts_compaction(start, first):
    rig = start(Provider(foreign_signatures=True), project_memory="on")
    rig.store.rules.add(Rule("/home/dev/demo", "Sow in rows.", 1.0))
    for name, _, exchange in send_captures(rig, first.parent):
        if name > "002" and name not in ("009", "010"):
            text = json.dumps(exchange.body).rpartition('"type": "compaction"')[2]
            assert text.count("Sow in rows.") == 1, name
