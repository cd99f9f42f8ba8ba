"""A request that the provider refuses is tried again with another view, if one may cure that."""

import base64
import json
import random

import anthropic
import pytest

from tests.support.host import PATHS, PROTOCOLS, prose, sent_text
from tests.support.provider import Provider, Raw, Reply, ToolCall, serving
from tests.support.rig import cli, cli_json
from unabridged import Context
from unabridged.engine.recovery import MOST_TRIALS

HTML = {"content-type": "text/html"}
MANUAL = {"type": "enabled", "budget_tokens": 1024}


def error(status, message, **fields):
    return Raw(status, json.dumps({"error": {"message": message, **fields}}).encode())


def refused(rig):
    return [each for each in rig.provider.exchanges if each.error]


def post(host):
    return host.rig.post(PATHS[host.protocol], host.body(), host.headers)


def show_image(host, size, label):
    data = base64.b64encode(random.Random(label).randbytes(size * 3 // 4)).decode()
    url, text = f"data:image/png;base64,{data}", {"type": "text", "text": f"Look at {label}."}
    source = {"type": "base64", "media_type": "image/png", "data": data}
    content = {
        "anthropic": [{"type": "image", "source": source}, text],
        "chat": [{"type": "image_url", "image_url": {"url": url}}, text],
        "responses": [{"type": "input_image", "image_url": url}, text | {"type": "input_text"}],
    }
    host.promises.typed.append(text["text"])
    host.add("user", content[host.protocol])
    return data


# Thinking


@pytest.mark.parametrize(
    ("model", "reword", "refusals"),
    [
        ("deepseek-v4-pro", None, 0),
        ("house-model", None, 1),
        ("house-model", lambda _: error(400, "Param Incorrect"), 2),
    ],
)
def test_a_provider_that_wants_all_thinking_back_gets_it(start, model, reword, refusals):
    rig = start(Provider(binding="unchecked", needs_thinking=True, reword=reword), budget="12k")
    host = rig.host(model=model).say("Go.")
    host.work(9)
    rig.restart()
    last = host.work(5)[-1]
    assert "<checkpoint>" in sent_text(last)
    assert rig.post("/v1/messages/count_tokens", host.body(), host.headers).status == 200
    rig.host(session="second", model=model).say("Again.").work(8)
    assert len(refused(rig)) == refusals


def test_a_model_that_only_has_such_a_name_loses_its_thinking(start):
    rig = start(budget="12k")
    rig.host(model="kimi-by-name").say("Go.").work(15)
    assert len(refused(rig)) == 1


@pytest.mark.parametrize("thinking", [{"type": "adaptive"}, MANUAL])
@pytest.mark.parametrize("reword", [None, lambda _: Raw(400, b"")])
def test_a_session_resumed_after_forget_loses_its_thinking_and_no_more(start, thinking, reword):
    rig = start(Provider(reword=reword), budget="30k")
    host = rig.host(thinking=thinking).say("Go.")
    host.step(prose(9000, "big"), thinking="Read it.")
    host.work(2, 200)
    cli("forget", "--session", "work", "--apply")
    resumed = rig.host(thinking=thinking)
    resumed.history, resumed._steps, resumed.promises.typed = host.history, 9, ["Go."]
    first, *_, last = resumed.work(3, 200)
    assert "result-2\n" in sent_text(first)
    assert len(refused(rig)) == (2 if reword else 1)
    assert last.thinking_kept == 2
    assert cli_json("status")["budget"] == 30_000
    assert "thinking" in cli("status").stdout


@pytest.mark.parametrize("is_stored", [False, True])
def test_reasoning_that_can_no_longer_be_decrypted_is_left_out(start, is_stored):
    rig = start()
    host = rig.host("responses", store=is_stored).say("Go.")
    host.work(3, 200)
    for item in host.history:
        if "encrypted_content" in item:
            item["encrypted_content"] += "of another account"
    host.promises.host_changed_history()
    host.work(2, 200)
    rig.restart()
    last = host.work(1, 200)[-1]
    assert len(refused(rig)) == 1
    assert [item["type"] for item in last.body["input"][1:]].count("reasoning") == 2
    assert "result-0\n" in sent_text(last)


# Size


@pytest.mark.parametrize("answer", [Raw(413, b"<html>nginx</html>", HTML), Raw(400, b"")])
def test_screenshots_past_a_limit_in_bytes_go_oldest_first(start, protocol, answer):
    rig = start(Provider(most_bytes=1_000_000, reword=lambda _: answer))
    host = rig.host(protocol)
    for turn in range(8):
        data = show_image(host, 220_000, turn)
        text = sent_text(host.finish(f"Seen {turn}."))
        assert data in text
    assert len(refused(rig)) == (1 if answer.status == 413 else 2)
    assert all(f"Look at {turn}." in text for turn in range(8))
    first = 2 if protocol == "chat" else 1
    assert f"[image] left out for lack of room; it is kept in m{first}\n" in text
    assert "<checkpoint>" not in text
    assert "data" in json.dumps(cli_json("expand", f"m{first}", "--raw")["wire"])


def test_a_screenshot_that_takes_most_of_the_limit_is_still_seen(start):
    host = start(Provider(most_bytes=1_000_000)).host("chat")
    for turn in range(4):
        assert show_image(host, 600_000, turn) in sent_text(host.finish(f"Seen {turn}."))


@pytest.mark.parametrize(
    ("answer", "refusals"),
    [
        (error(400, "However, the model's context length is only 12000 tokens"), 1),
        (Raw(400, b'{"error": "loaded with context length of only 12000 tokens"}'), 1),
        (error(429, "Request too large on tokens per min: Limit 12000, Requested 13000."), 1),
        (Raw(413, b""), 1),
        (error(500, "Conversation too big"), 1),
        (Raw(400, b"<html>Bad Request</html>", HTML), 2),
        (Raw(403, b"<html><title>Blocked</title></html>", HTML), 2),
        (error(422, "输入超出上限"), 2),
        (error(429, "This would exceed your rate limit of 12,000 input tokens per minute."), 1),
        (error(402, "Prompt tokens limit exceeded: 12900 > 12000. Upgrade your account."), 1),
        (error(429, "Your tier takes 12k tokens a minute. Reduce input or output tokens."), 1),
        (error(503, "It does not fit in the 12000-token slot"), 1),
        (error(500, "decode failed: the KV cache is full"), 1),
        (error(403, "Requests over 64 KB are not permitted by policy"), 1),
    ],
)
def test_a_limit_in_any_words_is_learned_once(start, answer, refusals):
    rig = start(Provider(window=12_000, reword=lambda _: answer))
    rig.host("chat").say("Go.").work(17, 1000)
    assert len(refused(rig)) == refusals


def test_an_output_limit_that_would_leave_no_room_does_not_stop_the_session(start):
    rig = start(Provider(server="llama.cpp", window=16_000))
    rig.host("chat", system=prose(9000), max_tokens=32_000).say("Go.").work(10, 1000)
    assert len(refused(rig)) == 1


@pytest.mark.parametrize("words", ["maximum context length is 9000 tokens", "No."])
def test_an_error_inside_a_stream_is_tried_again(start, protocol, words):
    failure = {"error": {"code": 400, "message": words}}
    if protocol == "chat":
        failure["choices"] = [{"index": 0, "delta": {"content": ""}, "finish_reason": "error"}]
    stream = Raw(200, [b": PROCESSING\n\n", b"data: %b\n\n" % json.dumps(failure).encode()])
    rig = start(Provider(window=9000, reword=lambda _: stream))
    host = rig.host(protocol, stream=True).say("Go.")
    for _ in range(9):
        (exchange,) = host.work(1)
        assert host.answer.body.endswith(b"".join(exchange.chunks))
        assert words.encode() not in host.answer.body
    assert 1 <= len(refused(rig)) <= 2


def test_an_overflow_after_output_is_passed_on_and_the_next_request_is_smaller(start):
    rig = start()
    host = rig.host("chat", stream=True).say("Go.")
    before = host.work(8)[-1]
    events = ({"choices": [{"delta": {"content": "So"}}]}, {"error": "prompt is too long"})
    rig.provider.queue.append(Raw(200, [b"data: %b\n\n" % json.dumps(e).encode() for e in events]))
    assert b"too long" in post(host).body
    assert len(rig.provider.exchanges) == 9
    assert host.finish().tokens < before.tokens


@pytest.mark.parametrize("answer", [Raw(500, b""), Raw(403, b'{"message": "Forbidden"}')])
def test_a_bare_fault_is_put_down_to_size_when_the_host_tries_again(start, answer):
    rig = start(Provider(reword=lambda _: answer))
    host = rig.host("chat").say("Go.")
    rig.provider.window = host.work(8)[-1].tokens
    assert [post(host).status for _ in range(4)] == [answer.status, 200, 200, 200]


def test_a_fault_that_comes_twice_costs_no_cut(start):
    rig = start()
    host = rig.host("chat").say("Go.")
    host.work(8)
    rig.provider.queue += [Raw(502, b"")] * 2
    assert post(host).status == 502
    assert host.finish().raw == rig.provider.exchanges[8].raw


def test_a_limit_is_kept_when_the_smaller_request_meets_a_rate_limit(start):
    rig = start()
    host = rig.host().say("Go.")
    host.work(8)
    rig.provider.queue += [error(400, "prompt is too long"), Raw(429, b"later")]
    assert post(host).body == b"later"
    assert host.finish().raw == rig.provider.exchanges[-2].raw


@pytest.mark.parametrize("is_flattened", [False, True])
def test_the_hosts_own_compaction_is_not_stuck(start, protocol, is_flattened):
    rig = start()
    host = rig.host(protocol).say("Go.")
    host.work(10)
    rig.provider.window = 8000
    host.headers["X-Unabridged-Kind"] = "compaction"
    if is_flattened:
        host.history = [{"role": "user", "content": json.dumps(host.history)}]
    assert post(host).status == 200
    assert refused(rig)


# What no view cures


@pytest.mark.parametrize(
    ("status", "words", "most_sends"),
    [
        (400, "max_tokens: must be at least 1", 1),
        (429, "Rate limit reached: Limit 30000, Used 29000, Requested 9000", 1),
        (429, "Rate limit on tokens: Limit 7000, Used 5000, Requested 6000", 1),
        (429, "This would exceed your rate limit of 30,000 input tokens per minute", 1),
        (429, "Rate limit on tokens: limit 30000, requested 6000", 1),
        (400, "Input data may contain inappropriate content", 1),
        (529, "Overloaded", 1),
        (500, "Internal server error", 1),
        (401, "Bad key", 1),
        (403, "<html>Sign in</html>", 4),
        (400, "No.", 4),
        (400, "Invalid signature", 2),
        (400, "prompt is too long", MOST_TRIALS + 1),
        (400, "max_tokens is too large. The maximum context length is 4400 tokens", 3),
        (413, "", MOST_TRIALS + 1),
    ],
)
def test_the_host_gets_the_first_answer_and_nothing_is_learned(start, status, words, most_sends):
    rig = start(budget="20k", window="100k")
    host = rig.host().say("Go.")
    host.work(4)
    known = rig.store.model_facts(rig.upstream, "test-model", rig.provider.now)
    answers = [Raw(status, words.encode() + b" " * n, {"request-id": str(n)}) for n in range(20)]
    rig.provider.queue += answers
    answer = post(host)
    assert (answer.status, answer.body, answer.headers["request-id"]) == (
        status,
        words.encode(),
        "0",
    )
    assert len(rig.provider.exchanges) - 4 <= most_sends
    assert rig.store.model_facts(rig.upstream, "test-model", rig.provider.now) == known
    rig.provider.queue.clear()
    host.finish()
    assert rig.provider.exchanges[-1].raw == rig.provider.exchanges[4].raw
    assert (cli_json("status")["budget"], rig.store.log("work").revisions) == (20_000, [])


def test_an_error_that_does_not_come_again_costs_no_cut(start):
    rig = start()
    host = rig.host().say("Go.")
    host.work(6)
    rig.provider.queue.append(error(400, "Provider returned error"))
    assert host.finish().raw == rig.provider.exchanges[-2].raw


# Any provider

RULES = {
    "bound": {},
    "unchecked": {"binding": "unchecked"},
    "wanted back": {"binding": "unchecked", "needs_thinking": True},
}
FORMS = (None, Raw(400, b""), Raw(422, b"<html>No</html>", HTML), error(400, "Upstream error"))


@pytest.mark.parametrize("seed", range(12))
def test_no_host_is_refused_for_a_cause_that_a_view_can_cure(start, seed):
    """`Host` checks that each of its requests ends in a 200, and the other promises."""
    chooser = random.Random(seed)
    protocol = "anthropic" if seed % 2 else chooser.choice(PROTOCOLS)
    forms = {rule: chooser.choice(FORMS) for rule in ("overflow", "size", "thinking", "P1")}
    provider = Provider(
        window=chooser.randrange(7000, 16_000),
        most_bytes=chooser.choice([None, 40_000, 300_000]),
        scale=chooser.choice([0.8, 1, 1.3]),
        reword=lambda refusal: forms.get(refusal.rule),
        **[*RULES.values()][seed % 3],
    )
    rig = start(provider)
    model = chooser.choice(["house-model", "deepseek-v4"])
    host = rig.host(protocol, model=model, stream=chooser.random() < 0.5).say("Go.")
    host.promises.expects_to_fit = False
    for turn in range(16):
        if chooser.random() < 0.25:
            host.finish()
            show_image(host, chooser.choice([20_000, 130_000]), turn)
        host.work(1, chooser.choice([200, 1500, 1500, 5000]))
    assert 0 < len(refused(rig)) < len(provider.exchanges) / 2


@pytest.mark.parametrize("rule", RULES)
def test_a_long_session_is_resumed_on_a_small_server_that_never_says_why(start, rule):
    rig = start(Provider(**RULES[rule]), mode="record")
    host = rig.host().say("Go.")
    host.work(12, 5000)
    rig.restart(mode="auto")
    rig.provider.window, rig.provider.reword = 7000, lambda _: Raw(400, b"")
    resumed = rig.host(session="resumed", model="house-model")
    resumed.history, resumed._steps, resumed.promises.typed = host.history, 20, ["Go."]
    assert resumed.work(4)[-1].thinking_kept


# The Python API


@pytest.mark.parametrize("reword", [None, lambda _: Raw(400, b"")])
def test_a_context_recovers_in_the_same_way(reword):
    provider = Provider(binding="unchecked", needs_thinking=True, window=9000, reword=reword)
    messages = [{"role": "user", "content": "Go."}]
    with serving(provider) as url, Context("anthropic") as context:
        client = anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)
        for step in range(12):
            provider.queue.append(Reply("", [ToolCall("read", {}, f"call{step:05}")], "Next."))
            turn = context.prepare({"model": "house", "max_tokens": 99, "messages": messages})
            while True:
                try:
                    turn.observe(reply := client.messages.create(**turn.request))
                    break
                except anthropic.APIStatusError as refusal:
                    turn = turn.recover(refusal)
            result = {
                "type": "tool_result",
                "tool_use_id": f"call{step:05}",
                "content": prose(1500),
            }
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": [result]})
        client.close()
    assert sum(bool(each.error) for each in provider.exchanges) == (3 if reword else 2)
