"""A connection that fails: the request goes again only if the server cannot have read it."""

import http.client
import json
import socket
import ssl
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.proxy.test_recovery import post, show_image
from tests.proxy.test_way_out import certificate  # noqa: F401
from unabridged.proxy import sending

REPLY = json.dumps({"choices": [{"message": {"role": "assistant", "content": "ok"}}]}).encode()


class Upstream:
    """`course` takes a request's number on its connection and its length, and says what to do."""

    def __init__(self, course):
        self.course, self.read, self.connections = course, [], []

    def serve(self, connection):
        with connection, connection.makefile("rb", 0) as reader, suppress(OSError):
            for number in range(99):
                if not (line := reader.readline()):
                    return
                length = int(http.client.parse_headers(reader).get("Content-Length", 0))
                action = self.course(number, length) if line.startswith(b"POST") else "answer"
                if action == "close unread":
                    # Closing with bytes unread resets the connection.
                    connection.recv(1, socket.MSG_PEEK)
                    return
                if length:
                    self.read.append(connection.makefile("rb").read(length))
                if action == "close":
                    if isinstance(connection, ssl.SSLSocket):
                        # It says goodbye, and waits for no answer.
                        connection.setblocking(False)
                        connection.unwrap()
                    return
                head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(REPLY)
                connection.sendall(head + REPLY)


@contextmanager
def upstream_of(rig, course, tls=None):
    upstream = Upstream(course)

    def accept():
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                connection = tls.wrap_socket(connection, server_side=True) if tls else connection
                upstream.connections.append(connection)
                threading.Thread(target=upstream.serve, args=[connection], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = "https://localhost" if tls else "http://127.0.0.1"
        rig.upstreams.add("", f"{origin}:{listener.getsockname()[1]}")
        threading.Thread(target=accept, daemon=True).start()
        yield upstream
        listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def host(start, monkeypatch):
    # A loaded machine can take its time over a reset.
    monkeypatch.setattr(sending, "_PROMPT_SECONDS", 60)
    return start().host("chat").say("Go.")


@pytest.fixture(params=["plain", "encrypted"])
def tls(request, certificate, monkeypatch):  # noqa: F811
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    return context if request.param == "encrypted" else None


def test_a_kept_connection_that_is_closed_with_the_request_unread_is_replaced(host):
    with upstream_of(
        host.rig, lambda number, _: "close unread" if number else "answer"
    ) as upstream:
        assert [post(host).body for _ in range(3)] == [REPLY] * 3
    assert len(upstream.read) == 3


def test_so_is_one_that_the_server_closed_just_before_the_request_left(host, monkeypatch, tls):
    if tls and sys.platform != "linux":
        pytest.skip("only Linux says what the server has acknowledged")
    write = sending._Upload.write_with_length

    async def too_late(*arguments):
        monkeypatch.setattr(sending._Upload, "write_with_length", write)
        upstream.connections[0].shutdown(socket.SHUT_RDWR)
        await write(*arguments)

    with upstream_of(host.rig, lambda *_: "answer", tls) as upstream:
        post(host)
        monkeypatch.setattr(sending._Upload, "write_with_length", too_late)
        assert post(host).body == REPLY
    assert len(upstream.read) == 2


@pytest.mark.parametrize("served_first", [0, 1])
def test_a_request_that_was_read_whole_is_never_sent_again(host, served_first, tls):
    show_image(host, 300_000, "it")
    with upstream_of(
        host.rig, lambda n, _: "answer" if n < served_first else "close", tls
    ) as upstream:
        assert [post(host).status for _ in range(served_first + 1)][-1] == 502
    assert len(upstream.read) == served_first + 1


def test_a_server_that_hangs_up_on_large_uploads_gets_smaller_ones(host):
    def course(_, length):
        return "close unread" if length > 1_000_000 else "answer"

    with upstream_of(host.rig, course) as upstream:
        for turn in range(7):
            data = show_image(host, 220_000, turn)
            assert post(host).body == REPLY
            assert data.encode() in upstream.read[-1]
            host.add("assistant", "ok")


def test_a_server_that_hangs_up_on_everything_is_a_502_and_teaches_nothing(host):
    show_image(host, 300_000, "it")
    with upstream_of(host.rig, lambda *_: "close unread"):
        answer = post(host)
    assert answer.status == 502
    assert "closed during the upload" in answer.json()["error"]["message"]
    assert not host.rig.store.log("work").revisions
