"""The Python API, with the real SDKs against the scripted provider."""

import asyncio
import copy
import json
import runpy
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import anthropic
import openai
import pytest

from tests.support.host import prose, sent_text
from tests.support.provider import Provider, Reply, ToolCall, serving
from tests.support.rig import cli, cli_json
from unabridged import Context

EXAMPLES = Path(__file__).parents[1] / "examples"
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
OPENING = [{"role": "user", "content": "Read them all."}]
FILES = 12


@pytest.fixture
def provider():
    provider = Provider()
    with serving(provider) as provider.url:
        yield provider


def script_reading(provider):
    """The model reads more than fits, and then looks up what it read first."""
    for number in range(FILES):
        Path(f"file-{number}").write_text(prose(1500, f"file-{number}") + f"\npump-{number} runs")
        provider.queue.append(Reply("", [ToolCall("read", {"path": f"file-{number}"})], "Next."))
    provider.queue += [
        Reply(calls=[ToolCall("ctx_grep", {"query": "pump-0"})]),
        Reply(calls=[ToolCall("ctx_expand", {"address": "m3"})]),
        Reply("All read."),
    ]


def run_example(name, monkeypatch, url, *more):
    for sdk, base in (("ANTHROPIC", url), ("OPENAI", f"{url}/v1")):
        monkeypatch.setenv(f"{sdk}_API_KEY", "dummy")
        monkeypatch.setenv(f"{sdk}_BASE_URL", base)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setattr(sys, "argv", [name, "test-model", "Read them all.", *more])
    runpy.run_path(str(EXAMPLES / f"{name}_agent.py"), run_name="__main__")


@pytest.mark.parametrize("name", ["anthropic", "openai", "langchain"])
def test_each_example_revises_and_recalls(start, monkeypatch, capsys, name):
    rig = start(budget="16k")
    script_reading(rig.provider)
    run_example(name, monkeypatch, rig.upstream, *[rig.url] * (name == "langchain"))
    assert capsys.readouterr().out == "All read.\n"
    *_, before, found, expanded = exchanges = rig.provider.exchanges
    assert [each.error for each in exchanges] == [None] * (FILES + 3)
    assert max(each.tokens for each in exchanges) <= 16_000
    assert "ctx_expand" in sent_text(before).partition("<checkpoint>")[2]
    assert "pump-0 runs" not in sent_text(before)
    assert "pump-0 runs" in sent_text(found)
    assert Path("file-0").read_text() in sent_text(expanded)
    rig.settle()
    report = cli_json("report")
    assert report["cost"]["reported"]["input_tokens"] == sum(each.tokens for each in exchanges)
    assert report["messages"] == 2 * len(exchanges)
    assert report["recall"]["calls"] == {"grep": 1, "expand": 1}


@pytest.mark.parametrize("name", ["anthropic", "openai"])
def test_the_examples_recover_from_an_overflow(provider, monkeypatch, capsys, name):
    provider.window = 10_500
    script_reading(provider)
    run_example(name, monkeypatch, provider.url)
    assert capsys.readouterr().out == "All read.\n"
    assert (
        sum(bool(each.error) for each in provider.exchanges) == cli_json("report")["overflows"] == 1
    )


def test_streamed_responses_with_the_sdks_objects_and_options(provider):
    script_reading(provider)
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="dummy", max_retries=0)
    items, read = list(OPENING), {"type": "function", "name": "read", "parameters": SCHEMA}
    with Context("responses", budget=12_000, session="mine") as context:
        while True:
            turn = context.prepare(
                {
                    "model": "test-model",
                    "input": iter(items),
                    "tools": [read, *context.tools()],
                    "store": False,
                    "temperature": openai.omit,
                    "timeout": openai.Timeout(30),
                    "extra_headers": {"x-team": "seeds"},
                    "extra_body": {"top_k": 3},
                }
            )
            with client.responses.stream(**turn.request) as stream:
                turn.observe(reply := stream.get_final_response())
            items += reply.output
            if (call := reply.output[-1]).type != "function_call":
                break
            if call.name == "read":
                output = Path(json.loads(call.arguments)["path"]).read_text()
            else:
                output = context.call_tool(call.name, call.arguments)
            items.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": output}
            )
    last = provider.exchanges[-1]
    assert "<checkpoint>" in sent_text(last)
    assert "pump-0 runs" in sent_text(last)
    assert (last.headers["x-team"], last.body["top_k"]) == ("seeds", 3)
    assert "parsed" not in last.raw.decode()
    assert cli_json("status", "--session", "mine")["messages"] == 2 * len(provider.exchanges)


def test_a_streamed_message_is_logged_once_with_its_thinking(provider):
    provider.queue += [Reply("Sown.", thinking="Hm."), Reply("Watered.")]
    client = anthropic.Anthropic(base_url=provider.url, api_key="dummy", max_retries=0)
    request = {"model": "test-model", "max_tokens": 900, "thinking": {"type": "adaptive"}}
    messages = []
    with Context("anthropic") as context:
        for words in ("Sow.", "Water."):
            messages.append({"role": "user", "content": words})
            turn = context.prepare(request | {"messages": messages})
            with client.messages.stream(**turn.request) as stream:
                turn.observe(reply := stream.get_final_message())
                turn.observe(reply)
            messages.append({"role": "assistant", "content": reply.content})
    assert provider.exchanges[-1].thinking_kept == 1
    report = cli_json("report")
    assert (report["messages"], len(report["requests"])) == (4, 2)


def long_request():
    steps = [
        {"role": role, "content": prose(900, f"{role}-{number}") if role == "assistant" else "On."}
        for number in range(20)
        for role in ("assistant", "user")
    ]
    return {"model": "test-model", "messages": [*OPENING, *steps], "extra_body": {"top_k": 3}}


def test_the_request_is_not_changed_and_a_session_is_taken_up_with_the_same_view():
    request = long_request()
    before = copy.deepcopy(request)
    with Context("chat", budget="12k") as context:
        first = context.prepare(request).request
    assert len(first["messages"]) < len(request["messages"])
    with Context("chat", budget="12k", session=context.session) as context:
        again = context.prepare(request).request
    assert again == first
    again["messages"][-1]["content"] = "Changed."
    assert request == before


@pytest.mark.parametrize("extra", [{}, {"parallel_tool_calls": True}])
def test_fields_that_the_engine_sets_reach_the_provider_through_the_sdk(provider, extra):
    request = long_request() | {"extra_body": {"n_cache_reuse": 16} | extra}
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="dummy", max_retries=0)
    provider.server = "llama.cpp"
    with Context("chat", budget="12k", layout="suffix", one_tool=True) as context:
        turn = context.prepare(request | {"tools": context.tools()})
    client.chat.completions.create(**turn.request)
    body = provider.exchanges[-1].body
    assert (body["n_cache_reuse"], body["parallel_tool_calls"]) == (16, False)
    assert request["extra_body"] == {"n_cache_reuse": 16} | extra


def test_a_tool_can_revise_the_view():
    request = long_request()
    with Context("chat", budget="64k") as context:
        assert context.prepare(request).request == request
        assert not context.call_tool("ctx_compact", "").startswith("Error")
        assert "<checkpoint>" in context.prepare(request).request["messages"][0]["content"]


def test_keywords_come_before_variables_and_those_before_the_projects_file(monkeypatch, tmp_path):
    def budget(**settings):
        with Context("chat", folder=tmp_path, **settings) as context:
            context.prepare({"model": "test-model", "messages": OPENING})
        return cli_json("status", "--session", context.session)["budget"]

    (tmp_path / ".unabridged.toml").write_text('budget = "30k"')
    assert budget() == 30_000
    monkeypatch.setenv("UNABRIDGED_BUDGET", "40k")
    assert (budget(budget=None), budget(budget=50_000)) == (40_000, 50_000)


def test_bad_input_is_named_and_the_models_mistakes_are_answered():
    for protocol, settings, words in [
        ("converse", {}, "protocol takes anthropic, chat, responses, gemini"),
        ("chat", {"budgit": "9k"}, "did you mean budget"),
        ("chat", {"budget": "lots"}, "budget takes"),
    ]:
        with pytest.raises(ValueError, match=words):
            Context(protocol, **settings)
    with Context("chat") as context:
        with pytest.raises(ValueError, match="needs 'messages'"):
            context.prepare({"input": OPENING})
        with pytest.raises(TypeError, match="cannot hold a bytes"):
            context.prepare({"messages": [{"role": "user", "content": b"hello"}]})
        turn = context.prepare({"messages": OPENING})
        with pytest.raises(TypeError, match="whole response"):
            turn.observe(iter([]))
        assert turn.recover(ConnectionError("reset")) is None
        for name, arguments, words in [
            ("ctx_grep", '{"query": "cut o', "not a JSON object"),
            ("ctx_grep", "[" * 100_000, "not a JSON object"),
            ("ctx_grep", {}, "query is missing"),
            ("ctx_expand", {"address": "m99"}, "m99"),
            ("ctx_forget", {}, "no tool named"),
        ]:
            assert words in context.call_tool(name, arguments).partition("Error: ")[2]
    context.close()
    with pytest.raises(ValueError, match="closed"):
        context.prepare({"messages": OPENING})


def test_a_history_that_the_provider_holds_goes_as_it_came(caplog):
    request = {"model": "test-model", "input": "Go on.", "previous_response_id": "resp_1"}
    with Context("responses") as context:
        turn = context.prepare(request)
        turn.observe({"output": []})
    assert turn.request == request
    assert "the provider holds its history" in caplog.text


def test_the_event_loop_runs_while_a_turn_waits_for_the_store(home):
    async def main(other):
        async with Context("chat", session="mine") as context:
            waiting = asyncio.create_task(context.aprepare({"messages": OPENING}))
            await asyncio.sleep(0.2)
            assert not waiting.done()
            other.rollback()
            await waiting

    with Context("chat") as context:
        context.prepare({"messages": OPENING})
    with closing(sqlite3.connect(home / "store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        asyncio.run(main(other))
    assert cli("expand", "m1", "--raw", "--session", "mine").stdout == "Read them all."


def test_closing_stops_the_summarizer_and_counts_its_call(provider):
    called, release = threading.Event(), threading.Event()
    provider.script = lambda _: called.set() or (release.wait(30) and Reply("Late."))
    threads = set(threading.enumerate())
    with Context(
        "chat", budget="12k", summarizer=("a", "b"), summarizer_url=provider.url
    ) as context:
        context.prepare(long_request()).observe({"choices": [{"message": {"content": "Done."}}]})
        assert called.wait(30)
    release.set()
    report = cli_json("report")
    assert report["summarizer"]["models"] == {"a": 1}
    assert report["summarizer"]["failures"] == {"stopped": 1}
    assert report["cost"]["own_calls"]["input_tokens"] > 0
    for thread in set(threading.enumerate()) - threads:
        if thread.name == "summarizers":
            thread.join(30)
            assert not thread.is_alive()


def test_importing_the_package_loads_nothing_else():
    code = "import sys, unabridged; print([m for m in sys.modules if m.startswith('unabridged')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['unabridged']\n"
