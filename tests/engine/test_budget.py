"""When the engine revises, and that requests stay inside the budget."""

import base64
import json
import random

import pytest

from tests.support.host import PATHS, prose, sent_text
from tests.support.provider import Provider, Raw, Reply, ToolCall
from tests.support.rig import cli, cli_json


def revisions(rig, session="work"):
    return rig.store.log(session).revisions


def test_a_long_tool_loop_is_revised_with_no_human_turn(start, protocol):
    """One prompt, then steps to twice the window."""
    rig = start(Provider(window=30_000), budget="24k")
    host = rig.host(protocol).say("Tidy the seed inventory. Never touch the schema.")
    last = host.work(40)[-1]
    assert {revision.reason for revision in revisions(rig)} == {"nearly full"}
    assert "Never touch the schema." in sent_text(last)
    assert "result-38\n" in sent_text(last)
    assert "result-2\n" not in sent_text(last)


def test_each_revision_frees_a_tenth_of_the_budget(start):
    rig = start(budget="20k")
    host = rig.host().say("Go.")
    for size in (300, 4000, 900, 4500, 100) * 6:
        host.work(1, size)
    assert len(revisions(rig)) > 2
    assert all(each.tokens_before - each.tokens_after >= 2000 for each in revisions(rig))


@pytest.mark.parametrize("moment", ["at a human turn", "cache expired"])
def test_past_swap_at_it_waits_for_a_cheap_moment(start, protocol, moment):
    rig = start(budget="20k")
    host = rig.host(protocol).say("Go.")
    while host.work(1, 500)[0].tokens < 14_200:
        pass
    assert not revisions(rig)
    if moment == "at a human turn":
        host.finish()
        host.say("Now the labels.")
    else:
        rig.provider.now += 3600
    host.work(1)
    assert [revision.reason for revision in revisions(rig)] == [f"filling up, {moment}"]


def test_a_retry_is_the_same_request_even_after_the_cache_has_expired(start, protocol):
    rig = start(budget="20k")
    host = rig.host(protocol).say("Go.")
    while host.work(1, 500)[0].tokens < 14_200:
        pass
    first = host.send()
    rig.provider.now += 3600
    assert host.send().raw == first.raw


def test_thresholds_can_be_tokens_and_can_differ_by_model(start, home):
    home.mkdir()
    (home / "config.toml").write_text('[models."small-*"]\nswap_at = "9k"\nrecut_at = "11k"\n')
    rig = start(budget="40k")
    for model in ("small-1", "large-1"):
        rig.host(session=model, model=model).say(f"Go, {model}.").work(12)
    assert max(each.tokens for each in rig.provider.exchanges[:12]) <= 11_000
    assert revisions(rig, "small-1")
    assert not revisions(rig, "large-1")


def test_tools_and_the_system_prompt_count(start, protocol):
    """Tools at 60% of the window, and messages that would take 45%."""
    rig = start(Provider(window=40_000), budget="window", window="40k")
    host = rig.host(protocol)
    host.fields["tools"] += [host.tool(f"t{n}", prose(1000, f"t{n}")) for n in range(23)]
    host.say("Go.").work(13)
    assert revisions(rig)
    assert all(exchange.error is None for exchange in rig.provider.exchanges)


def test_deferred_tools_do_not_count(start):
    rig = start(budget="16k")
    host = rig.host()
    host.fields["tools"] += [host.tool(f"t{n}", prose(300), defer_loading=True) for n in range(200)]
    host.say("Go.").work(4)
    assert not revisions(rig)
    assert cli_json("status")["budget"] == 16_000


def test_a_fixed_part_just_under_the_trigger_does_not_thrash(start, protocol):
    rig = start(budget="48k")
    rig.host(protocol, system=prose(38_500)).say("Go.").work(10, 300)
    assert not revisions(rig)


def test_a_budget_with_no_room_is_raised_and_the_user_is_told_once(start, protocol, caplog):
    rig = start(budget="10k")
    rig.host(protocol, system=prose(12_000)).say("Go.").work(14)
    status = cli_json("status")
    assert status["budget"] == pytest.approx(status["fixed_tokens"] + 8000, rel=0.01)
    assert caplog.text.count("budget raised") == 1
    assert "budget raised" in cli("status").stdout


def test_the_budget_is_never_raised_past_the_window(start):
    rig = start(budget="10k", window="16k")
    rig.host(system=prose(12_000)).say("Go.").work(8, 800)
    assert cli_json("status")["budget"] == 16_000


@pytest.mark.parametrize(
    ("model", "budget", "expected"),
    [
        ("never-heard-of-it", None, 128_000),
        ("gpt-4o", None, 128_000 - 4096),
        ("gpt-4o", "50%", (128_000 - 4096) // 2),
        ("gpt-4o", "1m", 1_000_000),
        ("anthropic/claude-sonnet-5.5", None, 200_000),
        ("claude-sonnet-5-5", "window", 1_000_000 - 4096),
    ],
)
def test_the_budget_follows_the_models_window(start, model, budget, expected):
    start(budget=budget).host(model=model).say("Hello.").finish()
    assert cli_json("status")["budget"] == expected


@pytest.mark.parametrize("scale", [0.7, 1.6])
def test_counts_are_calibrated_from_reported_usage(start, protocol, scale):
    rig = start(Provider(scale=scale), budget="30k")
    exchanges = rig.host(protocol, stream=True).say("Go.").work(32)
    assert 0.75 * 30_000 < max(exchange.tokens for exchange in exchanges) <= 30_000


def test_images_count_in_tokens_and_in_bytes(start):
    rig = start(budget="200k")
    host = rig.host()
    for turn in range(9):
        data = base64.b64encode(random.Random(turn).randbytes(3_000_000)).decode()
        source = {"type": "base64", "media_type": "image/png", "data": data}
        host.promises.typed.append("look")
        host.add("user", [{"type": "image", "source": source}, {"type": "text", "text": "look"}])
        last = host.finish(f"Seen {turn}.")
    assert max(len(exchange.raw) for exchange in rig.provider.exchanges) < 32_000_000
    assert 1 <= len(revisions(rig)) <= 2
    assert data in sent_text(last)
    stored = cli_json("expand", "m3", "--raw")["wire"][0]["content"][0]["source"]["data"]
    assert stored == host.history[2]["content"][0]["source"]["data"]


def test_many_small_images_do_not_bring_revision_after_revision(start):
    rig = start(budget="12k")
    host = rig.host("chat")
    for turn in range(9):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,AAA{turn}"}}
        host.promises.typed.append("look")
        host.add("user", [image, {"type": "text", "text": "look"}])
        host.finish(f"Seen {turn}.")
    assert len(revisions(rig)) == 1


def test_it_costs_less_than_going_direct(start, protocol):
    def cost(exchanges):
        return sum(e.cache_read * 0.1 + (e.tokens - e.cache_read) * 1.25 for e in exchanges)

    direct = start(mode="record", budget="1m").host(protocol, session="direct")
    proxied = start(budget="32k").host(protocol)
    assert cost(proxied.say("Go on.").work(60)) < 0.8 * cost(direct.say("Go.").work(60))


@pytest.mark.parametrize("server", ["openai", "deepseek", "gemini", "mistral", "llama.cpp"])
def test_an_overflow_teaches_the_window_and_is_retried(start, server):
    rig = start(Provider(server=server, window=20_000))
    rig.host("chat").say("Go.").work(30)
    rig.host("chat", session="second").say("Go again.").work(16)
    assert [exchange.status for exchange in rig.provider.exchanges].count(200) == 46
    assert len(rig.provider.exchanges) == 47


@pytest.mark.parametrize("in_stream", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_overflow_is_recovered_in_every_protocol(start, protocol, stream, in_stream):
    rig = start(Provider(window=20_000, overflow_in_stream=in_stream))
    host = rig.host(protocol, stream=stream).say("Go.")
    for _ in range(30):
        host.work(1)
        assert b"response.failed" not in host.answer.body
        assert host.answer.body.count(b"event: response.created") <= 1
    assert len(rig.provider.exchanges) == 31


def test_overflow_with_everything_in_the_last_step_shortens_that_step(start, protocol):
    rig = start(Provider(window=12_000))
    host = rig.host(protocol).say("Go.")
    host.step(prose(20_000, "big"))
    assert "the whole text is m" in sent_text(host.finish())


def test_an_overflow_that_cannot_be_helped_is_passed_on_without_a_retry(start):
    rig = start(Provider(window=5000))
    host = rig.host(system=prose(9000)).say("Go.")
    answer = rig.post(PATHS["anthropic"], host.body(), host.headers)
    assert (answer.status, answer.body) == (400, rig.provider.exchanges[0].chunks[0])
    assert len(rig.provider.exchanges) == 1
    assert not revisions(rig)


def test_a_call_too_large_for_the_budget_is_shortened_and_stays_json(start, protocol):
    host = start(budget="12k").host(protocol).say("Write it.")
    content = prose(30_000, "file")
    host.send(Reply(calls=[ToolCall("read", {"path": "big.txt", "content": content}, "call00001")]))
    host.give("call00001", "written")
    assert "big.txt" in sent_text(host.finish())
    assert content in cli("expand", "m3" if protocol == "chat" else "m2", "--raw").stdout


def test_a_step_of_a_hundred_results_fits(start, protocol):
    host = start(budget="9k").host(protocol).say("Read them all.")
    host.step(*(prose(900, f"file-{n}") for n in range(100)))
    assert host.finish().tokens <= 9000
    host.say("Again.").work(3)


@pytest.mark.parametrize("lifted_by", ["a day", "the user"])
def test_a_learned_limit_is_told_and_does_not_last(start, lifted_by):
    rig = start(Provider(window=12_000), budget="64k")
    host = rig.host("responses").say("Go.")
    host.work(10)
    assert cli_json("status")["budget"] < 12_000
    assert "too long" in cli("status").stdout
    rig.provider.window = None
    if lifted_by == "a day":
        rig.provider.now += 86_401
    else:
        cli("budget", "60k")
    host.work(1)
    assert cli_json("status")["budget"] >= 60_000


@pytest.mark.parametrize("name", ["chat", "responses"])
def test_an_overflow_in_a_200_body_is_retried(start, name):
    rig = start()
    host = rig.host(name).say("Go.")
    host.work(12)
    rig.provider.queue.append(Raw(200, b'{"error": {"code": "context_length_exceeded"}}'))
    assert "<checkpoint>" in sent_text(host.finish())


@pytest.mark.parametrize("figure", [100, 10_000, "12"])
def test_usage_that_never_moves_is_not_believed(start, figure):
    rig = start(budget="16k")
    host = rig.host("chat").say("Go.")
    reply = {"choices": [{"message": {"content": "ok"}}], "usage": {"prompt_tokens": figure}}
    for turn in range(16):
        rig.provider.queue.append(Raw(200, json.dumps(reply).encode()))
        rig.post(PATHS["chat"], host.body(), host.headers)
        host.add("assistant", "ok")
        host.say(prose(1500, str(turn)))
    assert max(exchange.tokens for exchange in rig.provider.exchanges) <= 16_000
    assert not cli_json("status")["notices"]


def test_only_as_many_images_go_as_must(start):
    host = start(budget="16k").host()
    images = [
        {"type": "image", "source": {"type": "url", "url": f"https://a.example/{n}"}}
        for n in range(12)
    ]
    host.add("user", [*images, {"type": "text", "text": "Compare these."}])
    content = host.finish().body["messages"][0]["content"]
    assert content[-7:-1] == images[-6:]
    assert "kept in m1" in content[0]["text"]
    assert content[-1]["text"] == "Compare these."
