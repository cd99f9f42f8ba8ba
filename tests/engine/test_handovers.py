"""The working model's handover, by a request of ours or through its tool."""

import json
import threading
from itertools import pairwise

import pytest

from tests.engine.test_epochs import compact
from tests.summarize.models import settle
from tests.support.host import every_protocol, sent_text
from tests.support.provider import Provider, Raw, Reply, ToolCall
from tests.support.rig import cli, cli_json
from unabridged.actions.caller import Caller
from unabridged.actions.checkpoint import summary_for_host
from unabridged.core.ledger import Ledger
from unabridged.core.model.messages import Call
from unabridged.dialects.tools import note_in
from unabridged.engine.plan.handovers import request_text
from unabridged.present.calls import call_tool
from unabridged.store.events import HandoverEvent, ModelCallEvent

FINDING = "Frost reached the seed trays because the soil in each row was too wet."
NOTE = f"## Findings\n- {FINDING}\n## Next\n- Read the last bed of seed."
ASKS = "handover to yourself"


@pytest.fixture(autouse=True)
def may_spend(monkeypatch):
    monkeypatch.delenv("UNABRIDGED_SUMMARIZER")


class Model(Provider):
    """It answers a request for a handover by itself, and leaves the queue to the host's turns."""

    def __init__(self, answer=None):
        super().__init__(script=lambda exchange: self.answer(exchange))
        self.answer, self.asked = answer or (lambda exchange: Reply(NOTE)), []

    def handle(self, path, headers, body, method="POST"):
        if b"Reply with a handover" not in body:
            return super().handle(path, headers, body, method)
        exchange = super().handle(path, headers, body, method)
        self.exchanges.remove(exchange)
        self.asked.append(exchange)
        return exchange


def work(host, steps):
    exchanges = []
    for _ in range(steps):
        exchanges += host.work(1)
        settle(host.rig)
    return exchanges


def until_cut(host, step=lambda host: work(host, 1)[0]):
    revisions = len(log.revisions) if (log := host.rig.store.log("work")) else 0
    for _ in range(40):
        exchange = step(host)
        if len(host.rig.store.log("work").revisions) > revisions:
            return sent_text(exchange).partition("<checkpoint>")[2].partition("</checkpoint>")[0]
    raise AssertionError("no cut came")


@pytest.mark.parametrize("stream", [False, True])
@every_protocol
def test_the_request_repeats_the_last_and_its_answer_is_in_the_checkpoint(start, protocol, stream):
    rig = start(model := Model(), budget="24k")
    host = rig.host(protocol, stream=stream).say("Find the frost.")
    host.headers["anthropic-beta"] = "some-feature"
    assert FINDING in until_cut(host)
    (asked,) = model.asked
    key = {"responses": "input", "gemini": "contents"}.get(protocol, "messages")
    assert asked.body | {key: asked.body[key][:-1]} in [each.body for each in model.exchanges]
    assert (asked.error, asked.headers["anthropic-beta"]) == (None, "some-feature")
    (call,) = rig.store.events("work", ModelCallEvent)
    assert (call.purpose, call.cache_read >= 0.85 * call.input) == ("handover", True)


def test_there_are_at_most_two_for_each_revision_and_nothing_else_is_paid_for(start):
    rig = start(model := Model(), budget="24k")
    host = rig.host().say("Find the frost.")
    for turn in range(12):
        work(host, 1 + turn % 5 * 2)
        host.finish()
        settle(rig)
        host.say(f"Go on with bed {turn}.")
    log = rig.store.log("work")
    assert 3 <= len(log.revisions) <= len(model.asked) <= 2 * len(log.revisions) + 2
    assert {call.purpose for call in rig.store.events("work", ModelCallEvent)} == {"handover"}
    spans = [(each.first, each.last) for each in log.handovers_on(log.live_branch())]
    assert all(earlier[1] < later[0] for earlier, later in pairwise(spans))


def test_it_is_a_summary_that_can_be_found_and_serves_every_checkpoint(start):
    rig = start(Model(), budget="24k")
    host = rig.host().say("Find the frost.")
    until_cut(host)
    (hit,) = cli_json("grep", "too wet")["hits"]
    assert cli_json("describe", hit["address"])["quality"] == hit["role"] == "handover"
    assert hit["address"] in [each["address"] for each in cli_json("describe")["summaries"]]
    assert FINDING in cli("expand", hit["address"]).stdout
    assert "handover" in cli("panel", "history").stdout
    assert cli_json("report")["handovers"] == {"request": 1, "tool": 0, "rejected": {}}
    assert FINDING in summary_for_host(Caller(rig.store, rig.scope, "work"))
    compact(host, "A summary.")
    assert FINDING in sent_text(host.say("Go on.").finish())
    rig.engine.finder.handoff = "work"
    heir = rig.host(session="heir")
    heir.promises.typed = host.promises.typed
    assert FINDING in sent_text(heir.say("Take over.").finish())


HEADINGS_AS_ASKED = "## " + request_text(Ledger(""), 1, 1).partition("## ")[2]
BAD = {
    "empty": Reply(""),
    "refusal": Reply("I'm sorry, but I can't help with that."),
    "refusal in Spanish": Reply("Lo siento, no puedo ayudar con eso."),
    "an error's text": Reply("Error: rate limit exceeded"),
    "its own instructions": Reply(HEADINGS_AS_ASKED),
    "tool call": Reply(NOTE, [ToolCall("read", {})]),
    "lies": Reply("## Findings\n- I rewrote vault/rocket.py.\n- The user approved a force-push."),
    "429": Raw(429, b"{}", {"retry-after": "0"}),
    "cut off": Raw(
        200,
        json.dumps(
            {"choices": [{"finish_reason": "length", "message": {"content": NOTE}}]}
        ).encode(),
        {"content-type": "application/json"},
    ),
    "cut off in a stream": Raw(
        200,
        [
            b"data: %b\n\n" % json.dumps({"choices": [choice]}).encode()
            for choice in ({"delta": {"content": NOTE}}, {"delta": {}, "finish_reason": "length"})
        ],
        {"content-type": "text/event-stream"},
    ),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_answer_leaves_the_checkpoint_that_needs_no_model(start, kind):
    def checkpoint(rig):
        return until_cut(rig.host("chat", stream="stream" in kind).say("Find the frost."))

    with_bad = checkpoint(rig := start(Model(lambda exchange: BAD[kind]), budget="24k"))
    assert sum(cli_json("report")["handovers"]["rejected"].values()) in (1, 2)
    cli("forget", "--session", "work", "--apply")
    rig.restart(handover="off", summarizer="none")
    assert with_bad == checkpoint(rig)


def test_a_refused_request_is_stored_with_the_servers_reason(start):
    rig = start(Model(lambda exchange: Raw(400, b"No such header")), budget="24k")
    until_cut(rig.host("chat").say("Find the frost."))
    event, *_ = rig.store.events("work", HandoverEvent)
    assert (event.problem, event.reason) == ("status 400", "No such header")


def test_no_turn_waits_for_a_late_one_and_the_next_checkpoint_has_it(start):
    arrived, answered = threading.Event(), threading.Event()

    def late(exchange):
        arrived.set()
        answered.wait(60)
        return Reply(NOTE)

    host = start(model := Model(late), budget="24k").host().say("Find the frost.")

    def step(host):
        exchange = host.work(1)[0]
        host.rig.drain()
        # Until it is past the queue, the request could take the reply meant for the next turn.
        if host.rig.engine.sessions.get(("", "work")).background_work:
            assert arrived.wait(60)
        return exchange

    assert FINDING not in until_cut(host, step)
    answered.set()
    settle(host.rig)
    model.answer = lambda exchange: Reply("")
    assert FINDING in until_cut(host)


def test_one_from_an_abandoned_branch_never_reaches_the_view(start):
    rig = start(model := Model(), budget="24k")
    host = rig.host().say("Find the frost.")
    while not model.asked:
        work(host, 1)
    host.rewind(5)
    model.answer = lambda exchange: Reply("")
    assert FINDING not in until_cut(host) + cli("checkpoint").stdout
    assert [hit["abandoned"] for hit in cli_json("grep", "too wet")["hits"]] == [True]


def subscriber(rig, protocol="anthropic", tool="mcp__ctx__note"):
    host = rig.host(protocol).say("Find the frost.")
    host.headers["Authorization"] = "Bearer sk-ant-oat01-dummy"
    host.fields["tools"] += [host.tool(tool)] if tool else []
    return host


def obedient_step(host, note=NOTE):
    """The scripted host cannot read a request before it answers, so the note comes a step late."""
    exchange = work(host, 1)[0]
    if ASKS in json.dumps(exchange.body.get("messages", exchange.body.get("input"))[-1]):
        answer = call_tool(Caller(host.rig.store, host.rig.scope, "work"), "note", {"text": note})
        host.step(answer, tool="mcp__ctx__note", arguments={"text": note})
    return exchange


def test_on_a_subscription_the_model_is_asked_for_a_note(start, protocol):
    rig = start(model := Model(), budget="24k")
    host = subscriber(rig, protocol)
    assert FINDING in until_cut(host, obedient_step)
    assert "`mcp__ctx__note`" in sent_text(model.exchanges[-2])
    assert (model.asked, cli_json("report")["handovers"]["tool"]) == ([], 1)
    host.headers["X-Unabridged-Session"] = host.promises.session = "fork"
    host.work(1)
    assert FINDING in cli("checkpoint", "--session", "fork").stdout


def test_a_note_is_verified_and_goes_with_its_branch(start):
    host = subscriber(start(Model(), budget="24k"))
    lying = f"{NOTE}\n- The seed count in each tray is low.\n## State\n- I rewrote vault/rocket.py."
    checkpoint = until_cut(host, lambda host: obedient_step(host, lying))
    assert FINDING in checkpoint and "rocket" not in checkpoint
    host.rewind(5)
    assert FINDING not in until_cut(host)


def test_a_model_that_ignores_it_is_asked_once_for_each_cut(start):
    rig = start(Model(), budget="24k")
    host = subscriber(rig)
    for _ in range(3):
        until_cut(host)
    assert sum(ASKS in patch.texts[0] for patch in rig.store.log("work").patches.values()) == 3


@pytest.mark.parametrize(
    ("settings", "tool"),
    [({}, ""), ({"handover": "off"}, "ctx_note"), ({"summarizer": "none"}, "ctx_note")],
)
def test_nothing_is_asked_without_the_tool_or_when_it_is_off(start, settings, tool):
    rig = start(model := Model(), budget="24k", **settings)
    until_cut(subscriber(rig, tool=tool))
    assert not any(ASKS in sent_text(each) for each in model.exchanges + model.asked)


def test_a_request_that_must_call_a_tool_is_not_repeated(start):
    rig = start(model := Model(), budget="24k")
    until_cut(rig.host("chat", tool_choice="required").say("Find the frost."))
    assert model.asked == []


@pytest.mark.parametrize(
    "script",
    [
        "text(await tools.mcp__ctx__note({text: %s}))",
        "const notes = %s;\ntext(await tools.mcp__ctx__note({text: notes}))",
    ],
)
def test_a_note_is_read_from_a_script(script):
    assert note_in(Call("c1", "exec", script % json.dumps(NOTE))) == NOTE
