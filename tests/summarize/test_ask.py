import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.host import every_protocol, prose, sent_text
from tests.support.provider import Provider, Reply, ToolCall
from tests.support.rig import cli, cli_json
from unabridged.actions.ask import ReaderReport
from unabridged.actions.caller import Caller
from unabridged.actions.proxies import run_in_a_proxy
from unabridged.present.calls import call_tool

QUESTION = "Which port does the greenhouse pump use?"


def session(rig, protocol="anthropic"):
    rig.host(protocol, session="other").say("The other session's secret plan.").finish()
    host = rig.host(protocol).say("Set up the greenhouse.")
    host.step(f"pump listens on port 7431\n{prose(9000)}")
    host.finish()
    rig.drain()
    rig.provider.exchanges.clear()


@every_protocol
def test_the_reader_has_three_tools_and_one_session_and_leaves_nothing(start, protocol):
    rig = start(Provider())
    session(rig, protocol)
    calls = [
        ToolCall("grep", {"query": "pump"}),
        ToolCall("expand", {"address": "other:m1"}),
        ToolCall("grep", {"query": "plan", "scope": "all"}),
        ToolCall("compact", {}),
    ]
    rig.provider.queue += [Reply(calls=calls, thinking="Look."), Reply("Port 7431 (m3).")]
    assert "Port 7431 (m3)." in cli("ask", QUESTION, "--session", "work").stdout
    first, second = rig.provider.exchanges
    tools = first.body["tools"][0].get("functionDeclarations", first.body["tools"])
    names = [tool.get("function", tool)["name"] for tool in tools]
    assert (names, second.error) == (["grep", "describe", "expand"], None)
    text = sent_text(second)
    assert "port 7431" in text
    assert text.count("only this session can be read") == 2
    assert "No such tool" in text
    assert len(rig.store.sessions()) == 2


@pytest.mark.parametrize("tokens", [500, 3000, 10_000])
def test_the_token_budget_holds_against_a_reader_that_never_stops(start, tokens):
    rig = start(Provider(script=lambda _: Reply(calls=[ToolCall("expand", {"address": "m3"})])))
    session(rig)
    result = cli_json("ask", QUESTION, "--session", "work", "--tokens", tokens)
    assert sum(each.tokens for each in rig.provider.exchanges) <= tokens
    assert result["findings"] is None
    assert result["hits"][0]["address"] in ("m1", "m3")


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--address", "s9"), "has no s9"), (("--tokens", "499"), "from 500 to 40000")],
)
def test_bad_arguments_are_refused_before_any_call(start, options, message):
    rig = start()
    session(rig)
    assert message in cli("ask", QUESTION, "--session", "work", *options, fails=True).stderr
    assert not rig.provider.exchanges


def test_with_no_model_it_gives_the_best_excerpts_and_says_so(start):
    session(start(summarizer="none"))
    text = cli("ask", QUESTION, "--session", "work").stdout
    assert text.startswith("No answer (no model is available). These are the best excerpts.")
    assert "port 7431" in text


def test_a_budget_too_small_for_tools_sends_the_excerpts_with_the_question(start):
    rig = start(Provider(script=lambda _: Reply("Port 7431 (m3).")))
    session(rig)
    assert cli_json("ask", QUESTION, "--session", "work", "--tokens", 500)["findings"]
    (exchange,) = rig.provider.exchanges
    assert ("port 7431" in sent_text(exchange), exchange.tokens <= 500) == (True, True)


def test_readers_that_wait_for_a_model_hold_up_no_turn(start, writer):
    entered, release = threading.Semaphore(0), threading.Event()
    writer.script = lambda _: release.wait(60) and Reply("Found.")
    rig = start(summarizer_url=writer.url)
    session(rig)
    wait = rig.engine.jobs.wait
    rig.engine.jobs.wait = lambda work: entered.release() or wait(work)
    with ThreadPoolExecutor(12) as pool:
        arguments = {"question": QUESTION, "address": None, "tokens": 5000}
        asks = [
            pool.submit(run_in_a_proxy, "ask", "work", arguments, {}, ReaderReport)
            for _ in range(12)
        ]
        assert all(entered.acquire(timeout=60) for _ in asks)
        rig.host(session="other").say("Still there?").finish()
        assert not any(ask.done() for ask in asks)
        release.set()


def test_no_lone_surrogate_reaches_the_readers_provider(start):
    rig = start(Provider())
    session(rig)
    rig.provider.queue += [Reply(calls=[ToolCall("grep", {"query": "pump"})]), Reply("Port 7431.")]
    assert cli_json("ask", f"{QUESTION} \ud83d", "--session", "work")["findings"] == "Port 7431."
    for exchange in rig.provider.exchanges:
        assert f"{QUESTION} \ufffd" in sent_text(exchange)


@pytest.mark.parametrize("question", ["Why?", "Which airline loses luggage at the Lisbon port?"])
def test_with_nothing_relevant_it_says_so_and_calls_no_model(start, question):
    rig = start(Provider())
    session(rig)
    text = cli("ask", question, "--session", "work").stdout
    assert text == "Nothing found bears on the question; try other words or a wider scope.\n"
    assert not rig.provider.exchanges


def three_sessions(rig):
    for name, folder in (("sibling", "here"), ("far", "far"), ("work", "here")):
        host = rig.host(session=name, system=f"Working directory: /srv/{folder}")
        host.say(f"The greenhouse pump uses port {name}7431.").finish()
    rig.drain()


@pytest.mark.parametrize(
    ("scope", "reached"),
    [("session", {"work"}), ("project", {"work", "sibling"}), ("all", {"work", "sibling", "far"})],
)
def test_the_reader_reaches_the_sessions_of_its_scope_and_no_others(start, scope, reached):
    rig = start(Provider())
    three_sessions(rig)
    calls = [ToolCall("grep", {"query": "pump"}), ToolCall("expand", {"address": "far:m1"})]
    rig.provider.queue += [Reply(calls=calls), Reply("Found.")]
    assert cli_json("ask", QUESTION, "--session", "work", "--scope", scope)["findings"] == "Found."
    assert set(re.findall(r"(\w+)7431", sent_text(rig.provider.exchanges[-1]))) == reached


def test_the_models_tool_stays_in_its_project(start):
    rig = start(Provider())
    three_sessions(rig)
    calls = [ToolCall("grep", {"query": "pump", "scope": "all"})]
    rig.provider.queue += [Reply(calls=calls), Reply("Found.")]
    model = Caller(rig.store, rig.scope, "work", is_model=True, in_host=True)
    answer = call_tool(model, "ask", {"question": QUESTION, "scope": "all"})
    assert "Found.\n[Note: only this project's sessions" in answer
    read = sent_text(rig.provider.exchanges[-1])
    assert set(re.findall(r"(\w+)7431", read)) == {"work", "sibling"}


def test_a_folder_with_no_session_gets_excerpts_of_all(start, tmp_path, monkeypatch):
    three_sessions(start(summarizer="none"))
    monkeypatch.chdir(tmp_path)
    hits = cli_json("ask", QUESTION, "--scope", "all")["hits"]
    assert {hit["address"] for hit in hits} == {"work:m1", "sibling:m1", "far:m1"}


def test_the_reader_is_stopped_after_ask_timeout(start):
    released = threading.Event()
    rig = start(Provider(script=lambda exchange: released.wait(60) and Reply("Late.")))
    session(rig)
    answer = cli_json("ask", QUESTION, "--session", "work", "--ask-timeout", "1")
    released.set()
    assert answer["problem"] == "the reader ran out of time"
