"""A provider behind a company's certificate and its proxy, all on loopback."""

import asyncio
import base64
import datetime
import os
import socket
import ssl
import threading
from contextlib import closing, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.provider import Raw
from tests.support.rig import cli
from unabridged.wire.outbound import open_client
from unabridged.wire.proxy_variables import outbound_proxy

PASSWORD = "hunter2-canary"
BODY = {"model": "m", "messages": [{"role": "user", "content": "Sow."}]}


@pytest.fixture(autouse=True)
def plain_network(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_CERTS", "_CERT_FILE")):
            monkeypatch.delenv(name)


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=Company"), datetime.timedelta(1)
    hosts = x509.SubjectAlternativeName([x509.DNSName("provider.test"), x509.DNSName("localhost")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(hosts, False).sign(key, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (tmp_path / "key.pem").write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    (tmp_path / "company.pem").write_bytes(signed.public_bytes(pem))
    return tmp_path / "company.pem"


@pytest.fixture
def network(start, certificate):
    """A rig whose provider is also behind TLS at `secure`, and behind a proxy at `gate`."""
    rig, context = start(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    rig.tunnels, servers = [], []

    def pump(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    def join(near, port):
        with closing(near), socket.create_connection(("127.0.0.1", port)) as far:
            threading.Thread(target=pump, args=(far, near), daemon=True).start()
            pump(near, far)

    class Secure(StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                port = int(rig.upstream.rpartition(":")[2])
                join(context.wrap_socket(self.request, server_side=True), port)

    class Gate(StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(self.rfile.readline, b"\r\n"))
            rig.tunnels.append(head.split()[1].decode())
            if base64.b64encode(f"me:{PASSWORD}".encode()) not in head:
                self.wfile.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
                return
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            join(self.request, rig.secure)

    for handler in (Secure, Gate):
        servers.append(server := ThreadingTCPServer(("127.0.0.1", 0), handler))
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    rig.secure, rig.gate = (server.server_address[1] for server in servers)
    yield rig
    for server in servers:
        server.shutdown()
        server.server_close()


def ask(rig, upstream):
    plain, rig.upstream = rig.upstream, upstream
    rig.restart()
    rig.upstream = plain
    return rig.post("/v1/chat/completions", BODY)


@pytest.mark.parametrize("name", ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE"])
def test_a_companys_certificate_is_trusted_and_loopback_is_direct(
    network, certificate, monkeypatch, name
):
    monkeypatch.setenv(name, str(certificate))
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{network.gate}")
    assert (ask(network, f"https://localhost:{network.secure}").status, network.tunnels) == (
        200,
        [],
    )


@pytest.mark.parametrize("file", ["missing.pem", "key.pem", "."])
def test_a_certificate_failure_names_cause_and_cure(network, tmp_path, monkeypatch, file):
    monkeypatch.setenv("CODEX_CA_CERTIFICATE", str(tmp_path / file))
    answer = ask(network, f"https://localhost:{network.secure}")
    assert answer.status == 502
    for part in ("self-signed", "CODEX_CA_CERTIFICATE names", "PEM file in NODE_EXTRA_CA_CERTS"):
        assert part in answer.json()["error"]["message"]


def test_an_unreadable_file_is_named_and_stops_nothing(network, certificate, monkeypatch, caplog):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate.with_name("gone.pem")))
    monkeypatch.setenv("CODEX_CA_CERTIFICATE", str(certificate))
    assert ask(network, f"https://localhost:{network.secure}").status == 200
    assert "gone.pem, which cannot be read (No such file" in caplog.text


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "all_proxy", "HTTP_PROXY"])
def test_a_request_goes_through_the_proxy(network, certificate, monkeypatch, name):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate))
    monkeypatch.setenv(name, f"me:{PASSWORD}@127.0.0.1:{network.gate}")
    assert ask(network, "https://provider.test").status == 200
    assert network.tunnels == ["provider.test:443"]
    assert "proxy-authorization" not in network.provider.exchanges[-1].headers


def test_a_trusted_certificate_of_another_name_is_refused(network, certificate, monkeypatch):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate))
    monkeypatch.setenv("HTTPS_PROXY", f"me:{PASSWORD}@127.0.0.1:{network.gate}")
    assert b"Hostname mismatch" in ask(network, "https://other.test").body
    assert not network.provider.exchanges


@pytest.mark.parametrize(
    ("proxy", "said"),
    [
        ("http://you:{password}@127.0.0.1:{gate}", "answered 407; check its user and password"),
        ("http://me:{password}@127.0.0.1:{closed}", "cannot be reached"),
        ("http://me:a/{password}@127.0.0.1:{gate}", "percent-encoded"),
        ("socks5://me:{password}@127.0.0.1:{gate}", "SOCKS is not supported"),
    ],
)
def test_a_proxys_failure_is_explained_without_its_password(
    network, monkeypatch, caplog, proxy, said
):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        ports = {"gate": network.gate, "closed": unheard.getsockname()[1]}
        monkeypatch.setenv("HTTPS_PROXY", proxy.format(password=PASSWORD, **ports))
        text = ask(network, "https://provider.test").body.decode()
    assert said in text
    assert PASSWORD not in text + caplog.text


def test_our_own_calls_take_the_same_way_and_show_the_reason(network, certificate, monkeypatch):
    network.host().say("Sow.").work(12, tokens=2000)
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate))
    monkeypatch.setenv("ALL_PROXY", f"http://me:{PASSWORD}@127.0.0.1:{network.gate}")
    monkeypatch.setenv("UNABRIDGED_SUMMARIZER_KEY", "plainkey")
    network.provider.script = lambda _: Raw(401, b'{"error": "plainkey has no\x1b credit"}')
    flags = "--summarizer", "m", "--summarizer-url", "https://provider.test/v1"
    said = cli("checkpoint", *flags).stderr
    assert ("has no\\x1b credit" in said, "plainkey" in said) == (True, False)
    assert network.tunnels == ["provider.test:443"]


@pytest.mark.parametrize(
    ("excluded", "url", "is_direct"),
    [
        ("a.test b.test", "https://api.b.test", True),
        ("a.test, *.B.test", "https://api.b.test", True),
        ("a.test,*", "https://b.test", True),
        ("b.test:443", "https://b.test", True),
        ("b.test:8443", "https://b.test", False),
        ("b.test", "https://ab.test", False),
        ("192.0.2.0/24", "http://192.0.2.7:8000", True),
        ("192.0.2.0/24", "http://198.51.100.7", False),
        ("[2001:db8::1]:8000", "http://[2001:db8::1]:8000", True),
        ("", "http://127.0.1.1:8000", True),
        ("", "http://127.0.0.1.test", False),
    ],
)
def test_no_proxy_is_read_as_the_hosts_read_it(monkeypatch, excluded, url, is_direct):
    monkeypatch.setenv("HTTP_PROXY", "gate.test:3128")
    monkeypatch.setenv("ALL_PROXY", "socks5://gate.test:1080")
    monkeypatch.setenv("NO_PROXY", excluded)
    assert outbound_proxy(url) == (None if is_direct else "http://gate.test:3128")


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"])
def test_an_empty_variable_does_not_hide_its_upper_case_twin(monkeypatch, variable):
    monkeypatch.setenv(variable.lower(), "")
    monkeypatch.setenv(variable, "gate.test:3128")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("NO_PROXY", "near.test")
    assert outbound_proxy("https://far.test") == "http://gate.test:3128"
    assert outbound_proxy("https://near.test") is None


def test_a_connection_is_kept_alive(start):
    rig = start()
    rig.provider.gate = threading.Semaphore(0)
    rig.provider.queue.append(Raw(200, [b"a", b"b"]))

    async def option():
        async with open_client() as client, client.get(rig.upstream) as response:
            opened = response.connection.transport.get_extra_info("socket")
            return opened.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

    assert asyncio.run(option())
