"""The scripted provider is the oracle for other tests, so its own behaviour is pinned here."""

import gzip
import http.client
import json
import threading
import zlib
from contextlib import closing

import anthropic
import openai
import pytest

from tests.support.provider import Provider, Raw, Reply, ToolCall, serving
from tests.support.provider.examples import (
    CHAT,
    HOUR,
    MARK,
    MESSAGES,
    RESPONSES,
    RULES,
    assistant,
    result,
    system,
    text,
    use,
    user,
)
from tests.support.provider.wire import zstd
from tests.support.shared import shared_paths

LONG = "word " * 1500
PATHS = [MESSAGES, CHAT, RESPONSES]
STEP = Reply("Reading it.", [ToolCall("read", {"path": "ü.py"})], "First look at the file.")
BINDING_BETA = {"Anthropic-Beta": "x, thinking-binding-controls-2026-08-01"}


def send(provider, path, history, headers=None, **fields):
    body = {"model": "m", "input" if "/responses" in path else "messages": history, **fields}
    return provider.handle(path, headers or {}, json.dumps(body).encode())


def rule_of(exchange):
    assert (exchange.status == 200) == (exchange.error is None)
    return exchange.error and exchange.error.partition(":")[0]


def answer_of(exchange):
    return json.loads(exchange.chunks[0])


def results_for(path, items):
    last = items[-1]
    if path == MESSAGES:
        return [user(result(last["content"][-1]["id"]))]
    if path == CHAT:
        return [{"role": "tool", "tool_call_id": last["tool_calls"][0]["id"], "content": "done"}]
    return [{"type": last["type"] + "_output", "call_id": last["call_id"], "output": "done"}]


def converse(provider, path, steps, reply=STEP, history=None, **fields):
    history = list(history or [user("task")])
    for _ in range(steps):
        provider.queue.append(reply)
        exchange = send(provider, path, history, **fields)
        assert exchange.error is None
        history += exchange.items + results_for(path, exchange.items)
    return history


def without_thinking(history, *steps):
    history = list(history)
    for step in steps:
        history[1 + 2 * step] = assistant(*history[1 + 2 * step]["content"][1:])
    return history


@pytest.mark.parametrize("case", RULES, ids=lambda case: f"{case.rule}-{case.name}")
def test_a_broken_rule_is_refused_and_its_valid_twin_passes(case):
    provider = Provider(server=case.server)
    provider.queue.append(Reply("kept"))
    assert rule_of(send(provider, case.path, **case.broken)) == case.rule
    assert provider.queue
    assert rule_of(send(provider, case.path, **case.valid)) is None


@pytest.mark.parametrize(
    ("path", "size", "rule", "status"),
    [(MESSAGES, 32e6, "size", 413), (CHAT, 11e6, "H5", 400), (RESPONSES, 11e6, "R10", 400)],
)
def test_byte_limits(path, size, rule, status):
    exchange = send(Provider(), path, [user("a" * int(size))])
    assert (rule_of(exchange), exchange.status) == (rule, status)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("body", [b"{", b"[]", b"{}", b'{"messages": [3], "input": [3]}'])
def test_malformed_bodies_are_refused(path, body):
    assert rule_of(Provider().handle(path, {}, body)) == "shape"


@pytest.mark.parametrize(
    ("binding", "rule", "kept", "dropped", "billed"),
    [
        ("error", "P1", 0, 0, None),
        ("drop", None, 1, 2, False),
        ("allow", None, 1, 2, True),
        ("unchecked", None, 3, 0, True),
    ],
)
def test_binding_modes(binding, rule, kept, dropped, billed):
    provider = Provider(binding=binding)
    history = converse(provider, MESSAGES, 3)
    intact = send(provider, MESSAGES, history)
    assert (intact.thinking_kept, intact.thinking_dropped) == (3, 0)
    history[2]["content"][0]["content"] = "cut"
    edited = send(provider, MESSAGES, history)
    assert (rule_of(edited), edited.thinking_kept, edited.thinking_dropped) == (rule, kept, dropped)
    if rule:
        assert "bound to a different conversation" in answer_of(edited)["error"]["message"]
    else:
        assert (edited.tokens == intact.tokens) == billed
        later = send(provider, MESSAGES, converse(provider, MESSAGES, 2, history=history))
        assert (later.thinking_kept, later.thinking_dropped) == (kept + 2, dropped)


def test_the_requests_own_binding_wins():
    provider = Provider()
    history = [user("another task"), *converse(provider, MESSAGES, 1)[1:]]
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    exchange = send(provider, MESSAGES, history, BINDING_BETA, thinking=thinking)
    [change] = answer_of(exchange)["input_transformations"]
    assert (change["type"], change["path"]) == ("thinking_dropped", "messages.1.content.0")


@pytest.mark.parametrize(
    ("omitted", "rule"), [([0], None), ([2], None), ([0, 1, 2], None), ([1], "P2")]
)
def test_thinking_is_an_unbroken_chain(omitted, rule):
    provider = Provider()
    history = without_thinking(converse(provider, MESSAGES, 3), *omitted)
    assert rule_of(send(provider, MESSAGES, history)) == rule


def test_restoring_omitted_thinking_fails_what_was_made_meanwhile():
    provider = Provider()
    first = converse(provider, MESSAGES, 1)
    later = converse(provider, MESSAGES, 1, history=without_thinking(first, 0))
    assert rule_of(send(provider, MESSAGES, first + later[3:])) == "P2"


def test_what_counts_as_a_changed_prefix():
    provider = Provider()
    tools = [{"name": "a"}, {"name": "b"}]
    history = converse(provider, MESSAGES, 1, tools=tools, system="s")
    history[0] = user(text(" task\n", **MARK))
    same = {"tools": [*tools[::-1], {"name": "c", "defer_loading": True}], "system": [text("s")]}
    assert send(provider, MESSAGES, history, **same, model="other").thinking_kept == 1
    assert rule_of(send(provider, MESSAGES, history, tools=tools[:1], system="s")) == "P1"
    assert rule_of(send(provider, MESSAGES, history, tools=tools, system="t")) == "P1"


@pytest.mark.parametrize("keep", [[0], [1], [1, 0]])
def test_adjacent_thinking_goes_together(keep):
    provider = Provider()
    reply = Reply("", STEP.calls, "one", blocks=[{"type": "thinking", "thinking": "two"}])
    history = converse(provider, MESSAGES, 1, reply)
    assert send(provider, MESSAGES, history).thinking_kept == 2
    blocks = history[1]["content"]
    history[1] = assistant(*(blocks[i] for i in keep), blocks[2])
    assert rule_of(send(provider, MESSAGES, history)) == "T1"
    assert rule_of(send(provider, MESSAGES, [*history, assistant("a"), user("b")])) == "P2"


@pytest.mark.parametrize(
    ("redacted", "step", "field", "rule"),
    [
        (False, 1, "thinking", "T1"),
        (False, 0, "thinking", "T2"),
        (False, 0, "signature", "T2"),
        (True, 0, "data", "T3"),
    ],
)
def test_altered_thinking_never_passes(redacted, step, field, rule):
    provider = Provider(binding="drop", foreign_signatures=True)
    history = converse(provider, MESSAGES, 2, Reply("", STEP.calls, "hm", redacted))
    history[1 + 2 * step]["content"][0][field] += "x"
    assert rule_of(send(provider, MESSAGES, history)) == rule


@pytest.mark.parametrize(("path", "rule"), [(MESSAGES, "T2"), (CHAT, "gemini"), (RESPONSES, "R6")])
def test_another_providers_signatures_are_foreign(path, rule):
    history = converse(Provider(server="gemini"), path, 2)
    assert rule_of(send(Provider(server="gemini"), path, history)) == rule
    assert (
        send(Provider(server="gemini", foreign_signatures=True), path, history).thinking_kept == 2
    )


def test_manual_thinking_opens_the_turn_or_is_switched_off():
    manual = {"type": "enabled", "budget_tokens": 1024}
    provider = Provider(strict_t4=False, script=lambda exchange: STEP)
    history = converse(provider, MESSAGES, 2, Reply(calls=STEP.calls), thinking=manual)
    assert send(provider, MESSAGES, history, thinking=manual).thinking_kept == 1
    stripped = send(provider, MESSAGES, without_thinking(history, 0), thinking=manual)
    assert [block["type"] for block in stripped.items[0]["content"]] == ["text", "tool_use"]


def test_thinking_survives_the_servers_own_summary():
    provider = Provider()
    history = converse(provider, MESSAGES, 2)
    provider.queue.append(Reply(blocks=[{"type": "compaction", "content": "s", "signature": "x"}]))
    summary = send(provider, MESSAGES, history[:3], compaction={"type": "summarize"}).items
    assert send(provider, MESSAGES, summary + history[3:]).thinking_kept == 1


def test_what_precedes_a_threshold_compaction_is_not_counted():
    tail = [assistant({"type": "compaction", "content": "summary"}), user("next")]
    assert send(Provider(), MESSAGES, [user(LONG), *tail]).tokens == 8


def test_reasoning_items_are_checked_against_what_was_issued():
    provider = Provider()
    task, reasoning, message, call, output, other, *_ = converse(provider, RESPONSES, 2)

    def rule(*items, **fields):
        return rule_of(send(provider, RESPONSES, [task, *items, call, output], **fields))

    assert rule(reasoning, message) is None
    assert rule(reasoning) == rule(reasoning, store=False) == "R3"
    assert rule({**reasoning, "id": None}, store=False) == "R3"
    assert rule({**reasoning, "id": None}, {**message, "id": None}, store=False) is None
    assert rule(message) == "R4"
    assert rule(message, store=False) is None
    assert rule({**reasoning, "encrypted_content": other["encrypted_content"]}, message) == "R6"
    reference = {"type": "item_reference", "id": reasoning["id"]}
    assert rule(reference, message) is None
    assert rule(reference, message, store=False) == "R7"


def test_a_chained_request_answers_the_previous_responses_calls():
    provider = Provider()
    provider.queue.append(STEP)
    first = send(provider, RESPONSES, LONG)
    chain = {"previous_response_id": answer_of(first)["id"]}
    assert send(provider, RESPONSES, results_for(RESPONSES, first.items), **chain).tokens > 1500
    assert rule_of(send(provider, RESPONSES, "more", **chain)) == "R1"
    assert rule_of(send(provider, RESPONSES, "more", **chain, conversation="c")) == "R8"


@pytest.mark.parametrize(
    ("path", "end"), [(RESPONSES + "/compact", []), (RESPONSES, [{"type": "compaction_trigger"}])]
)
def test_compacted_output_is_accepted_back(path, end):
    provider = Provider()
    items = send(provider, path, converse(provider, RESPONSES, 1) + end).items
    assert items[-1]["type"] == "compaction"
    assert rule_of(send(provider, RESPONSES, [*items, user("next")])) is None


@pytest.mark.parametrize("server", ["deepseek", "gemini", "mistral", "qwen", "alternating"])
def test_each_chat_server_accepts_its_own_replies(server):
    converse(Provider(server=server), CHAT, 3, Reply(calls=STEP.calls), tools=[{"name": "read"}])


@pytest.mark.parametrize("path", PATHS)
def test_a_growing_conversation_extends_its_prefix_and_reads_the_cache(path):
    provider = Provider()
    converse(provider, path, 2, history=[user(LONG)], **MARK)
    first, second = provider.exchanges
    assert (first.cache_read, first.cache_write) == (0, first.tokens)
    assert (second.cache_read, second.cache_write) == (first.tokens, second.tokens - first.tokens)
    assert second.prefix[:3] == first.prefix


@pytest.mark.parametrize("path", PATHS)
def test_a_common_prefix_is_no_hit_without_an_entry(path):
    provider = Provider()
    for ending in "ab":
        assert not send(
            provider, path, [user(LONG), assistant("x"), user(ending)], **MARK
        ).cache_read


@pytest.mark.parametrize("path", PATHS)
def test_the_cache_has_a_minimum_and_a_lookback(path):
    def read(first, added):
        provider = Provider()
        send(provider, path, [user(first)], **MARK)
        history = [user(first), *[assistant("a"), user("b")] * added]
        return send(provider, path, history, **MARK).cache_read

    reach = 10 if path == MESSAGES else 20
    assert read(LONG, reach)
    assert not read(LONG, reach + 1)
    assert not read("short", 1)


@pytest.mark.parametrize(
    ("path", "mark", "ttl"), [(MESSAGES, MARK, 300), (MESSAGES, HOUR, 3600), (CHAT, {}, 1800)]
)
def test_entries_are_renewed_by_use_and_expire(path, mark, ttl):
    provider = Provider()
    hits = []
    for wait in (0, ttl - 1, ttl - 1, ttl + 1):
        provider.now += wait
        hits.append(bool(send(provider, path, [user(LONG)], **mark).cache_read))
    assert hits == [False, True, True, False]


def test_anthropic_caches_only_at_markers_and_under_equal_settings():
    provider = Provider()
    assert not send(provider, MESSAGES, [user(LONG)]).cache_write
    head = {"system": [text(LONG, **MARK)], **MARK}
    whole = send(provider, MESSAGES, [user("q")], **head).tokens
    calls = [str(n) for n in range(30)]
    parallel = [user("q"), assistant(*map(use, calls)), user(*map(result, calls))]
    assert send(provider, MESSAGES, parallel, **head).cache_read == whole
    changed = send(provider, MESSAGES, [user("q")], **head, tool_choice={"type": "none"})
    assert changed.cache_read == whole - 4


def test_prefix_ignores_what_the_provider_ignores():
    def prefix(*history, **fields):
        return send(Provider(), MESSAGES, history, **fields).prefix

    plain = prefix(user("a"), user("b"))
    assert plain == prefix(user({"text": "a", "type": "text"}, text("b", **MARK)))
    assert plain != prefix(user("a"), user("b "))
    assert plain[1] != prefix(user("a"), user("b"), system="s")[1]
    assert prefix(user("a"), system("b")) != plain


def test_a_deferred_tool_counts_from_where_it_is_referenced():
    tools = [{"name": "read"}, {"name": "big", "description": LONG, "defer_loading": True}]
    before = send(Provider(), MESSAGES, [user("q")], tools=tools)
    found = result("a", [{"type": "tool_reference", "tool_name": "big"}])
    after = send(Provider(), MESSAGES, [user("q"), assistant(use("a")), user(found)], tools=tools)
    assert before.tokens < 20 < 1500 < after.tokens
    assert after.prefix[:3] == before.prefix


@pytest.mark.parametrize("path", PATHS)
def test_tokens(path):
    image = {"type": {MESSAGES: "image", CHAT: "image_url"}.get(path, "input_image")}
    assert send(Provider(), path, [user("hello world")]).tokens == 5
    assert send(Provider(scale=2), path, [user("hello world")]).tokens == 10
    assert send(Provider(), path, [user(image)]).tokens == 1603
    assert send(Provider(), path, [user("\ud83d")]).tokens == 4


@pytest.mark.parametrize(
    "path", [MESSAGES + "/count_tokens?beta=true", RESPONSES + "/input_tokens"]
)
def test_counting_has_no_window_and_takes_no_reply(path):
    provider = Provider(window=1)
    provider.queue.append(STEP)
    assert answer_of(send(provider, path, [user("hello world")]))["input_tokens"] == 5
    assert provider.queue


@pytest.mark.parametrize(
    ("path", "server", "wording"),
    [
        (MESSAGES, "openai", b"prompt is too long: 5 tokens > 4 maximum"),
        (RESPONSES, "openai", b"context_length_exceeded"),
        (CHAT, "openai", b"context_length_exceeded"),
        (CHAT, "deepseek", b"5 in the messages"),
        (CHAT, "gemini", b'[{"error"'),
        (CHAT, "mistral", b"with 4 maximum context length"),
        (CHAT, "qwen", b"BadRequestError"),
        (CHAT, "llama.cpp", b'"n_ctx":4'),
    ],
)
def test_overflow(path, server, wording):
    assert send(Provider(window=5, server=server), path, [user("hello world")]).status == 200
    exchange = send(Provider(window=4, server=server), path, [user("hello world")])
    assert rule_of(exchange) == "overflow"
    assert wording in exchange.chunks[0]


def test_overflow_inside_a_stream():
    exchange = send(Provider(window=1, overflow_in_stream=True), RESPONSES, "hi", stream=True)
    assert (exchange.status, exchange.error[:9]) == (200, "overflow:")
    events = [chunk.split()[1] for chunk in exchange.chunks]
    assert events == [b"response.created", b"response.failed"]


def test_chat_streams_usage_only_on_request():
    assert b"usage" not in b"".join(send(Provider(), CHAT, [user("q")], stream=True).chunks)


def test_raw_answers_and_other_routes():
    provider = Provider()
    provider.queue.append(Raw(529, b"busy", {"Retry-After": "1"}))
    raw = provider.handle(MESSAGES, {}, b"not json")
    assert (raw.status, raw.chunks, raw.response_headers["retry-after"]) == (529, [b"busy"], "1")
    other = provider.handle("/v1/models?a=1", {}, b"", "GET")
    assert (other.protocol, answer_of(other)) == (None, {"method": "GET", "path": "/v1/models?a=1"})


@pytest.fixture(params=[None, "gzip"])
def live(request):
    provider = Provider()
    provider.compress = request.param
    with serving(provider) as url:
        yield provider, url


def test_the_anthropic_sdk_streams_a_conversation(live):
    provider, url = live
    provider.queue += [STEP, Reply("", STEP.calls, redacted=True)]
    history, request = [user(LONG)], {"model": "m", "max_tokens": 100, **MARK}
    with anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0) as client:
        for _ in range(2):
            with client.messages.stream(messages=history, **request) as stream:
                message = stream.get_final_message()
            exchange, usage = provider.exchanges[-1], message.usage
            blocks = [block.model_dump(exclude_none=True) for block in message.content]
            assert [assistant(*blocks)] == exchange.items
            cached = usage.cache_creation_input_tokens + usage.cache_read_input_tokens
            assert usage.input_tokens + cached == exchange.tokens
            history += [assistant(*message.content), *results_for(MESSAGES, exchange.items)]
        assert client.messages.create(messages=history, **request).content[0].text == "ok"
        assert provider.exchanges[-1].thinking_kept == 2
        with pytest.raises(anthropic.BadRequestError, match="without `tool_result`"):
            client.messages.create(messages=history[:-1] + history[:1], **request)


def test_the_openai_sdk_streams_a_chat(live):
    provider, url = live
    provider.server = "gemini"
    provider.queue.append(STEP)
    with openai.OpenAI(base_url=url + "/v1", api_key="dummy", max_retries=0) as client:
        chat, options = client.chat.completions, {"include_usage": True}
        with chat.stream(model="m", messages=[user("q")], stream_options=options) as stream:
            completion = stream.get_final_completion()
        message = completion.choices[0].message
        assert (message.content, message.reasoning_content) == (STEP.text, STEP.thinking)
        assert completion.usage.prompt_tokens == 4
        history = [user("q"), message, *results_for(CHAT, provider.exchanges[0].items)]
        assert chat.create(model="m", messages=history).choices[0].message.content == "ok"


def test_the_openai_sdk_streams_responses(live):
    provider, url = live
    provider.queue += [STEP, Reply(calls=[ToolCall("exec", "ls -l", namespace="functions")])]
    history, deltas = [user("q")], []
    with openai.OpenAI(base_url=url + "/v1", api_key="dummy", max_retries=0) as client:
        for _ in range(2):
            with client.responses.stream(model="m", input=history, store=False) as stream:
                deltas += [event.delta for event in stream if event.type.endswith(".delta")]
                response = stream.get_final_response()
            assert response.usage.input_tokens == provider.exchanges[-1].tokens
            items = [item.model_dump(exclude_none=True) for item in response.output]
            assert items == provider.exchanges[-1].items
            history += items + results_for(RESPONSES, items)
        assert client.responses.create(model="m", input=history).output_text == "ok"
    assert "".join(deltas) == STEP.thinking + STEP.text + '{"path":"ü.py"}ls -l'


def connect(url):
    return closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60))


@pytest.mark.parametrize(("encoding", "codec"), [("gzip", gzip), ("zstd", zstd)])
def test_compressed_requests_are_recorded_as_received(encoding, codec):
    provider = Provider()
    raw = codec.compress(b'{"input": "q"}')
    with serving(provider) as url, connect(url) as connection:
        connection.request("POST", RESPONSES, raw, {"Content-Encoding": encoding})
        assert connection.getresponse().status == 200
    assert (provider.exchanges[0].raw, provider.exchanges[0].body) == (raw, {"input": "q"})


def test_the_gate_paces_a_stream_and_notices_a_hang_up(live):
    provider, url = live
    provider.gate = threading.Semaphore(0)
    decode = zlib.decompressobj(31).decompress if provider.compress else bytes
    with connect(url) as connection:
        connection.request("POST", RESPONSES, b'{"input": "q", "stream": true}')
        response = connection.getresponse()
        [exchange] = provider.exchanges
        assert decode(response.read1()) == exchange.chunks[0]
        provider.gate.release()
        assert decode(response.read1()) == exchange.chunks[1]
        assert not exchange.cancelled
    assert exchange.cancelled.wait(60)


def test_a_failing_script_fails_the_test():
    provider = Provider(script=lambda exchange: 1 / 0)
    with pytest.raises(ZeroDivisionError), serving(provider) as url, connect(url) as connection:
        connection.request("POST", RESPONSES, b'{"input": "q"}')
        assert connection.getresponse().status == 500


@pytest.mark.shared
@pytest.mark.parametrize(
    "file", shared_paths("captures/*/*.json"), ids=lambda file: f"{file.parent.name}/{file.stem}"
)
def test_real_hosts_requests_are_accepted(file):
    capture = json.loads(file.read_text())
    body = json.dumps(capture["body"]).encode()
    exchange = Provider(foreign_signatures=True).handle(capture["path"], capture["headers"], body)
    assert (exchange.error, exchange.status) == (None, 200)
    assert exchange.tokens
