"""What goes through unchanged, and how it is relayed."""

import gzip
import json
import socket
import threading
from contextlib import closing

import pytest

from tests.support.host import PATHS, sent_text
from tests.support.provider import Raw, Reply
from tests.support.rig import cli, cli_json
from unabridged.core.settings.table import SettingError
from unabridged.proxy import server
from unabridged.proxy.upstreams import Upstreams
from unabridged.wire import codings
from unabridged.wire.codings import zstd

COMPRESSORS = {"gzip": gzip.compress, "zstd": zstd.compress}


def test_an_unrevised_request_and_its_answer_go_through_byte_for_byte(start):
    rig = start()
    body = b'{ "messages" : [ {"content":"h\\u00e9\xc3\xa9", "role":"user"} ],\r\n"x":1e400 }'
    headers = {"x-api-key": "dummy", "anthropic-beta": "a,b", "X-Unabridged-Session": "s"}
    rig.provider.queue.append(Raw(200, b'{"odd":  true}', {"anthropic-ratelimit-left": "3"}))
    answer = rig.post("/v1/messages?beta=true&q=%2F+a", body, headers)
    (exchange,) = rig.provider.exchanges
    assert (exchange.raw, exchange.path) == (body, "/v1/messages?beta=true&q=%2F+a")
    own = {"host", "content-length", "accept-encoding"}
    assert {k: v for k, v in exchange.headers.items() if k not in own} == {
        "x-api-key": "dummy",
        "anthropic-beta": "a,b",
    }
    assert (answer.body, answer.headers["anthropic-ratelimit-left"]) == (b'{"odd":  true}', "3")


@pytest.mark.parametrize("status", [302, 400, 401, 429, 500, 529])
def test_errors_go_through_in_the_providers_words(start, protocol, status):
    rig = start()
    headers = {"retry-after": "7", "x-should-retry": "true", "location": "/elsewhere"}
    rig.provider.queue.append(Raw(status, b"Too many tokens, please wait", headers))
    answer = rig.post(PATHS[protocol], rig.host(protocol).say("Go.").body())
    assert (answer.status, answer.body) == (status, b"Too many tokens, please wait")
    assert headers.items() <= answer.headers.items()
    assert len(rig.provider.exchanges) == 1


@pytest.mark.parametrize("method", ["GET", "POST", "DELETE"])
@pytest.mark.parametrize("path", ["/", "/v1/models?limit=1", "/v1/threads/t/messages", "//a/../b"])
def test_other_routes_go_through(start, method, path):
    rig = start()
    assert rig.post(path, None, method=method).status in (200, 400)
    assert (rig.provider.exchanges[0].method, rig.provider.exchanges[0].path) == (method, path)
    assert not rig.store.sessions()


def test_each_event_is_passed_on_before_the_next_is_sent(start, protocol):
    rig = start()
    rig.provider.gate = threading.Semaphore(0)
    with closing(rig.connect()) as connection:
        body = rig.host(protocol, stream=True).say("Go.").body()
        connection.request("POST", PATHS[protocol], json.dumps(body))
        response = connection.getresponse()
        for chunk in rig.provider.exchanges[0].chunks:
            assert response.read(len(chunk)) == chunk
            rig.provider.gate.release()
        assert response.read() == b""


def test_a_host_that_hangs_up_cancels_the_upstream_request(start, protocol):
    rig = start()
    rig.provider.gate = threading.Semaphore(0)
    with closing(rig.connect()) as connection:
        body = rig.host(protocol, stream=True).say("Go.").body()
        connection.request("POST", PATHS[protocol], json.dumps(body))
        with connection.getresponse() as response:
            response.read(1)
    assert rig.provider.exchanges[0].cancelled.wait(60)
    assert "assistant" not in [row["role"] for row in cli_json("describe", "m1-m9")["messages"]]


def test_a_stream_cut_at_every_byte_is_still_read(start, protocol):
    rig = start()
    body = rig.host(protocol, stream=True).say("Go.").body()
    rig.provider.queue.append(Reply("Ünïcödé\u2028line", thinking="Hm."))
    whole = b"".join(rig.provider.handle(PATHS[protocol], {}, json.dumps(body).encode()).chunks)
    whole = whole.replace(b"\n", b"\r\n")
    rig.provider.queue.append(Raw(200, [bytes([byte]) for byte in whole]))
    assert rig.post(PATHS[protocol], body).body == whole
    assert cli_json("grep", "Ünïcödé")["hits"][0]["excerpt"] == "Ünïcödé\u2028line"


@pytest.mark.parametrize("coding", COMPRESSORS)
def test_compressed_requests_get_the_view_or_keep_their_bytes(start, protocol, coding):
    rig = start(budget="12k")
    host = rig.host(protocol).say("Go.")
    headers = host.headers | {"Content-Encoding": coding}
    small = COMPRESSORS[coding](json.dumps(host.body()).encode())
    rig.post(PATHS[protocol], small, headers)
    assert rig.provider.exchanges[0].raw == small
    host.work(9)
    plain = host.send()
    rig.post(PATHS[protocol], COMPRESSORS[coding](json.dumps(host.body()).encode()), headers)
    assert rig.provider.exchanges[-1].body == plain.body


@pytest.mark.parametrize("stream", [False, True])
def test_a_compressed_reply_is_relayed_as_it_is_and_logged(start, protocol, stream):
    rig = start()
    rig.provider.compress = "gzip"
    rig.provider.queue.append(Reply("radishes"))
    body = rig.host(protocol, stream=stream).say("Go.").body()
    answer = rig.post(PATHS[protocol], body, {"Accept-Encoding": "gzip"})
    assert gzip.decompress(answer.body) == b"".join(rig.provider.exchanges[0].chunks)
    assert cli_json("grep", "radishes")["hits"]


@pytest.mark.parametrize(
    ("name", "path"),
    [("anthropic", "/v1/messages/count_tokens"), ("responses", "/v1/responses/input_tokens")],
)
def test_token_counts_are_of_the_view(start, name, path):
    rig = start(budget="12k")
    host = rig.host(name, session=None).say("Go.")
    host.work(9)
    turn = host.send()
    assert rig.post(path, host.body()).json()["input_tokens"] == turn.tokens


def test_a_websocket_upgrade_gets_426(start):
    rig = start()
    headers = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    assert rig.post("/v1/responses", None, headers, "GET").status == 426
    assert not rig.provider.exchanges


@pytest.mark.parametrize(
    "fields",
    [{"previous_response_id": "resp_1"}, {"conversation": "conv_1"}],
)
def test_a_history_that_the_provider_holds_goes_untouched(start, fields):
    rig = start(budget="9k")
    output = {"type": "function_call_output", "call_id": "c1", "output": "word " * 50_000}
    body = json.dumps({"model": "m", "input": [output], **fields}).encode()
    rig.post(PATHS["responses"], body)
    assert rig.provider.exchanges[0].raw == body
    assert not rig.store.sessions()


def test_a_responses_input_given_as_a_string_is_kept_in_budget(start):
    rig = start(budget="9k")
    assert rig.post(PATHS["responses"], {"model": "m", "input": "word " * 50_000}).status == 200
    assert rig.provider.exchanges[0].tokens < 9000


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b'{"messages": [{"role": "user", "content": "cut',
        b'{"messages": [{"role": "user", "content": "\xff"}], "input": "\xff"}',
        b'{"messages": [{"role": "user", "content": "a"},], "input": [1,]}',
        b"[1, 2]",
        b'{"messages": 3, "input": 3}',
        b'{"messages": [], "input": []}',
        b'{"messages": [null], "input": [null]}',
        b'{"messages": [{"role": "user", "content": 5}], "input": [{"type": 5}]}',
        b'{"messages": [{"role": 1, "content": "a"}], "input": [{"role": [], "content": "a"}]}',
    ],
)
def test_a_body_that_cannot_be_read_goes_upstream_untouched(start, protocol, body):
    rig = start()
    rig.provider.queue.append(Raw(400, b"the provider's verdict"))
    assert rig.post(PATHS[protocol], body).body == b"the provider's verdict"
    assert rig.provider.exchanges[0].raw == body


def test_a_lone_surrogate_passes_in_kept_and_in_shortened_text(start, protocol):
    host = start(budget="12k").host(protocol).say("Go \ud83d on.")
    host.step("\ud83d head\n" + "word " * 20_000)
    assert "\ud83d head" in sent_text(host.work(1)[0])
    assert "Go \ud83d on." in sent_text(host.work(9)[-1])
    assert "head" in cli("grep", "head").stdout


def test_absurd_nesting_is_refused_in_the_protocols_own_format(start, protocol):
    rig = start()
    answer = rig.post(PATHS[protocol], b'{"x":' + b"[" * 2_000_000)
    assert answer.status == 400
    assert "nested too deeply" in answer.json()["error"]["message"]
    assert ("type" in answer.json()) == (protocol == "anthropic")


def test_a_body_over_256_mb_is_refused_before_it_is_read(start):
    with closing(start().connect()) as connection:
        connection.putrequest("POST", PATHS["anthropic"])
        connection.putheader("Content-Length", str(256 * 2**20 + 1))
        connection.endheaders(b"{")
        response = connection.getresponse()
        assert response.status == 413
        assert json.load(response)["error"]["type"] == "request_too_large"


@pytest.mark.parametrize("coding", [*COMPRESSORS, "chunked"])
def test_the_limit_also_holds_after_decompression_and_with_no_length(start, monkeypatch, coding):
    for module in (server, codings):
        monkeypatch.setattr(module, "MAX_BODY_BYTES", 10_000)
    rig = start()
    body = b" " * 10_001
    if coding == "chunked":
        answer = rig.post(PATHS["chat"], iter([body]))
    else:
        answer = rig.post(PATHS["chat"], COMPRESSORS[coding](body), {"Content-Encoding": coding})
    assert answer.status == 413
    assert not rig.provider.exchanges


def test_an_upstream_that_is_down_gives_502_and_no_key(start, protocol, caplog):
    rig = start()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        rig.upstreams.add("", f"http://127.0.0.1:{unused.getsockname()[1]}")
        answer = rig.post(f"{PATHS[protocol]}?key=hunter2", rig.host(protocol).say("Go.").body())
    assert answer.status == 502
    assert "no answer from http://127.0.0.1" in answer.json()["error"]["message"]
    assert "hunter2" not in caplog.text + answer.body.decode()


@pytest.mark.parametrize("headers", [{"Origin": "https://a.example"}, {"Host": "a.example:80"}])
def test_a_web_page_cannot_call_the_proxy(start, headers):
    rig = start()
    assert rig.post(PATHS["chat"], {}, headers).status == 403
    assert not rig.provider.exchanges


def test_credentials_never_reach_the_disk_and_files_are_private(start, home):
    host = start(budget="12k").host().say("Go.")
    host.headers |= {"x-api-key": "dummy-key-1234", "Authorization": "Bearer dummy-key-1234"}
    host.work(9)
    assert home.stat().st_mode & 0o777 == 0o700
    for path in home.rglob("*"):
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600)
        assert path.is_dir() or b"dummy-key-1234" not in path.read_bytes()


def test_a_named_upstream_is_served_under_its_name_and_none_is_guessed(start):
    rig = start()
    rig.upstreams.urls = {"local": f"{rig.upstream}/base"}
    body = rig.host("chat").say("Go.").body()
    assert rig.post("/local/v1/chat/completions", body).status == 200
    assert rig.post("/v1/chat/completions", body).status == 404
    assert [each.path for each in rig.provider.exchanges] == ["/base/v1/chat/completions"]


def test_an_upstream_pasted_with_its_v1_is_not_doubled():
    upstreams = Upstreams.parse(["https://a.example/v1/"])
    assert upstreams.resolve("/v1/responses").url == "https://a.example/v1/responses"
    assert upstreams.resolve("/responses").url == "https://a.example/v1/responses"


@pytest.mark.parametrize(
    "given",
    [
        ["a.example"],
        ["ftp://a.example"],
        ["https://u:p@a.example"],
        ["http://a:b"],
        ["http://a"] * 2,
    ],
)
def test_a_bad_upstream_is_refused(given):
    with pytest.raises(SettingError, match="upstream"):
        Upstreams.parse(given)


def test_upkeep_follows_each_whole_reply_once(start, protocol, monkeypatch):
    rig, kept_up = start(), []
    monkeypatch.setattr(rig.engine, "keep_up", lambda turn, reply: kept_up.append(reply))
    for stream in (True, False):
        rig.host(protocol, stream=stream).say(f"Go, {stream}.").send()
    rig.provider.queue.append(Raw(429, b"later"))
    rig.post(PATHS[protocol], rig.host(protocol).say("Go on.").body())
    rig.drain()
    assert [reply.entries[0].message.role for reply in kept_up] == ["assistant"] * 2
