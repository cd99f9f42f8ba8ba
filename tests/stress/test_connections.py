"""Upstreams that fail, hosts that hang up, and faults of our own on the way."""

import http.client
import json
import socket
import struct
import threading
import time
from contextlib import closing, contextmanager

import pytest

from tests.support.host import PATHS, sent_text
from tests.support.provider import Raw, Reply
from tests.support.rig import cli, cli_json
from unabridged.engine import engine, turn
from unabridged.engine.plan import decisions
from unabridged.proxy import relay
from unabridged.wire.reply import ReplyReader

STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
ERRORS = {
    "anthropic": [b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error"}}\n\n'],
    "chat": [b'data: {"error":{"message":"overloaded"}}\n\n', b"data: [DONE]\n\n"],
    "responses": [b'data: {"type":"response.failed","response":{"error":{"code":"busy"}}}\n\n'],
}


def fail(*_):
    raise ZeroDivisionError


def events(host):
    """A whole reply, which has not gone through the proxy."""
    host.rig.provider.queue.append(Reply("radishes and turnips"))
    return host.rig.provider.handle(
        PATHS[host.protocol], {}, json.dumps(host.body()).encode()
    ).chunks


def replies(rig):
    return [row for row in rig.store.log("work").messages.values() if row.role == "assistant"]


def sent(host):
    connection = host.rig.connect()
    connection.request("POST", PATHS[host.protocol], json.dumps(host.body()), host.headers)
    return closing(connection)


@contextmanager
def by_hand(host):
    """The host's connection, and the socket on which its request has reached the upstream."""
    rig = host.rig
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        rig.upstreams.add("", f"http://127.0.0.1:{listener.getsockname()[1]}")
        with sent(host) as connection, listener.accept()[0] as upstream:
            upstream.settimeout(60)
            with upstream.makefile("rb") as reader:
                reader.readline()
                reader.read(int(http.client.parse_headers(reader)["Content-Length"]))
            rig.upstreams.add("", rig.upstream)
            yield connection, upstream


def chunked(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def reset(upstream):
    upstream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    upstream.close()


@pytest.mark.parametrize("end", [reset, socket.socket.close])
def test_a_stream_that_breaks_off_breaks_off_for_the_host(start, protocol, end, caplog):
    host = start().host(protocol, stream=True).say("Go.")
    part = b"".join(events(host)[:2])
    with by_hand(host) as (connection, upstream):
        upstream.sendall(STREAM + chunked(part))
        with connection.getresponse() as response:
            assert response.read(len(part)) == part
            end(upstream)
            with pytest.raises(http.client.IncompleteRead):
                response.read()
    assert not replies(host.rig)
    host.finish()
    assert "the provider broke off its reply" in caplog.text


@pytest.mark.parametrize(
    "answer", [b"", b"not HTTP\r\n\r\n", b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"con']
)
def test_an_answer_that_breaks_off_before_any_was_passed_on_is_a_502(start, answer):
    with by_hand(start().host().say("Go.")) as (connection, upstream):
        upstream.sendall(answer)
        upstream.close()
        response = connection.getresponse()
        assert (response.status, json.load(response)["type"]) == (502, "error")


@pytest.mark.parametrize("begun", [b"", STREAM, STREAM + chunked(b"data: {")])
def test_a_stall_holds_up_no_retry_and_ends_when_the_host_gives_up(start, begun, caplog):
    host = start().host(stream=True).say("Go.")
    with by_hand(host) as (connection, upstream):
        upstream.sendall(begun)
        host.work(2)
        connection.close()
        assert upstream.recv(1) == b""
    host.finish()
    assert not caplog.text


@pytest.mark.parametrize("after", [0, 3])
def test_an_error_inside_a_200_is_passed_on_and_is_no_reply(start, protocol, after):
    rig = start()
    host = rig.host(protocol, stream=True).say("Go.")
    rig.provider.queue.append(Raw(200, chunks := events(host)[:after] + ERRORS[protocol]))
    assert rig.post(PATHS[protocol], host.body(), host.headers).body == b"".join(chunks)
    assert not replies(rig)
    host.finish()


@pytest.mark.parametrize("body", [b"", b"<html>Sign in</html>", b'{"error": {"message": "busy"}}'])
def test_a_200_that_is_no_reply_is_passed_on(start, protocol, body):
    rig = start()
    host = rig.host(protocol).say("Go.")
    rig.provider.queue.append(Raw(200, body))
    assert rig.post(PATHS[protocol], host.body(), host.headers).body == body
    assert not replies(rig)


def test_a_host_that_hangs_up_halfway_through_its_request_is_no_fault(start, caplog):
    rig = start()
    with closing(rig.connect()) as connection:
        connection.request("POST", PATHS["anthropic"], b'{"mess', {"Content-Length": "999"})
        while not rig.upstreams.requests:
            time.sleep(0.01)
    rig.host().say("Go.").finish()
    assert (len(rig.provider.exchanges), caplog.text) == (1, "")


def test_a_host_that_hangs_up_on_the_engine_finds_its_session_again(start, monkeypatch):
    rig, begun, gone = start(), threading.Event(), threading.Event()
    monkeypatch.setattr(
        decisions, "record_new_system_section", lambda _: (begun.set(), gone.wait(60))
    )
    host = rig.host(session=None).say("Go.")
    with sent(host):
        begun.wait(60)
    # Each of these takes the proxy's loop past what came before it.
    rig.post("/", None, method="GET")
    gone.set()
    rig.drain()
    rig.post("/", None, method="GET")
    host.finish()
    assert len(rig.store.sessions()) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_host_with_no_session_header_may_be_back_before_its_reply_is_logged(
    start, monkeypatch, protocol, stream
):
    rig, is_back, order = start(), threading.Event(), []
    record_reply, prepare = rig.engine.record_reply, rig.engine.prepare

    def slowly(*arguments):
        is_back.wait(60)
        record_reply(*arguments)
        order.append("logged")

    monkeypatch.setattr(rig, "settle", lambda: None)
    monkeypatch.setattr(rig.engine, "record_reply", slowly)
    host = rig.host(protocol, session=None, stream=stream).say("Go.")
    host.finish("Sown.")
    monkeypatch.setattr(rig.engine, "prepare", lambda *a: order.append("next") or prepare(*a))
    with sent(host.say("Go on.")) as connection:
        while rig.upstreams.requests < 2:
            time.sleep(0.01)
        # This takes the proxy's loop past the arrival of the request.
        rig.post("/", None, method="GET")
        is_back.set()
        assert connection.getresponse().read()
    assert order[:2] == ["logged", "next"]
    assert len(rig.store.sessions()) == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("stage", ["feed", "reply"])
def test_a_fault_in_reading_a_reply_costs_the_host_nothing(
    start, monkeypatch, caplog, stream, stage
):
    host = start().host(stream=stream).say("Go.")
    with monkeypatch.context() as patch:
        patch.setattr(ReplyReader, stage, fail)
        host.finish("Sown.")
    assert caplog.text.count("internal ZeroDivisionError") == 1
    host.say("Go on.").finish()
    assert cli_json("grep", "Sown")["hits"]


def test_a_fault_in_reading_an_error_passes_it_on(start, monkeypatch):
    rig = start()
    monkeypatch.setattr(relay, "read_complaint", fail)
    rig.provider.queue.append(Raw(400, b"the provider's verdict"))
    assert rig.post(PATHS["chat"], rig.host("chat").say("Go.").body()).status == 400


@pytest.mark.parametrize("stage", ["split", "splice"])
def test_a_fault_with_no_view_to_fall_back_on_forwards_the_request(start, monkeypatch, stage):
    host = start(budget="12k").host(thinking={"type": "disabled"}).say("Go.")
    for _ in range(9):
        host.step("word " * 1500)
    assert cli("expand", "m3").stdout
    monkeypatch.setattr(engine, stage, fail)
    monkeypatch.setattr(turn, "splice", fail)
    answer = host.rig.post(PATHS["anthropic"], host.body(), host.headers)
    assert answer.status == 200
    assert "internal ZeroDivisionError" in answer.headers["x-unabridged-warning"]
    assert "<checkpoint>" not in sent_text(host.rig.provider.exchanges[-1])


def test_a_fault_in_the_relay_is_an_error_in_the_protocols_format(start, protocol, monkeypatch):
    rig = start()
    monkeypatch.setattr(relay, "stream_decoder", fail)
    answer = rig.post(PATHS[protocol], rig.host(protocol).say("Go.").body())
    assert answer.status == 500
    assert "internal ZeroDivisionError" in answer.json()["error"]["message"]


def test_a_fault_after_the_200_has_left_never_looks_like_a_whole_reply(start, monkeypatch, caplog):
    host, write = start().host(stream=True).say("Go."), relay.Relay._write

    async def only_the_head(self, answer, data):
        fail(await write(self, answer, b""))

    with monkeypatch.context() as patch, pytest.raises(http.client.IncompleteRead):
        patch.setattr(relay.Relay, "_write", only_the_head)
        host.rig.post(PATHS["anthropic"], host.body(), host.headers)
    host.finish()
    assert "internal ZeroDivisionError; the reply was cut off" in caplog.text
