"""The service's life, through real processes and sockets."""

import http.server
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import pytest
from cryptography import x509

import unabridged
from tests.support.provider import Provider, serving
from tests.support.service import holders, post, processes, project, prompt
from unabridged.service import (
    Service,
    ServiceError,
    choose_port,
    ensure,
    is_running,
    process,
    set_up,
    take_down,
)
from unabridged.service.certificate import make_certificate
from unabridged.service.units import add_unit


@pytest.fixture
def service(home):
    """Set up, but not started."""
    home.mkdir()
    (home / "config.toml").write_text('summarizer = "none"\nwindow = "200k"\n')
    choose_port(made := Service.here())
    made.save()
    yield made
    take_down(made)
    assert not processes(made)


def call(service, route, body, folder=""):
    headers = {"Authorization": f"Bearer {service.token}", "X-Unabridged-Project": quote(folder)}
    return post(f"{service.control_url}/{route}", body, headers)[1]


@contextmanager
def mock_at(port, answer):
    """A server that keeps what it is sent. Yields its URL and those requests."""
    heard = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(f"{self.headers}{self.rfile.read(int(self.headers['Content-Length']))}")
            if (body := answer()) is not None:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", heard
        finally:
            server.shutdown()


def test_racing_starters_leave_one_copy_and_a_prompt_works_after_a_kill(service, tmp_path, store):
    starters_variables = os.environ | {"UNABRIDGED_MODE": "off", "ANTHROPIC_API_KEY": "a-key"}
    starters = [subprocess.Popen(service.command(), env=starters_variables) for _ in range(4)]
    assert [each.wait() for each in starters] == [0] * 4
    [first] = processes(service)
    if sys.platform == "linux":
        assert b"a-key" not in Path(f"/proc/{first}/environ").read_bytes()
    with serving(provider := Provider()) as upstream:
        url = call(service, "route", {"url": upstream})["url"]
        assert prompt(url, "before", user_agent="claude-cli/2") == 200
        assert list(service.last_requests()) == ["claude-code"]

        # With no check in between, as in the middle of a turn.
        os.kill(first, signal.SIGKILL)
        while first in processes(service):
            pass
        assert prompt(url, "after") == 200
        status, refusal = post(f"{service.base_url}/{'0' * 32}/v1/messages", {})
    assert (status, len(provider.exchanges)) == (404, 2)
    assert url.rpartition("/")[2] not in str(refusal)
    assert {session.id for session in store.sessions()} == {"before", "after"}
    assert len(processes(service)) == 1
    assert {file.stat().st_mode & 0o077 for file in service.folder.rglob("*")} == {0}


def test_the_standby_is_replaced_when_killed_and_ends_with_the_service(service):
    ensure(service)
    first = holders(service)
    os.kill(first[1], signal.SIGKILL)
    while len(second := holders(service)) < 2 or second == first:
        time.sleep(0.05)
    assert second[0] == first[0]
    take_down(service)
    assert not Path(f"/proc/{second[1]}").exists()
    socket.create_server(("127.0.0.1", service.port)).close()


def test_the_port_also_takes_tls_and_the_trusted_file_follows_the_users(
    service, tmp_path, monkeypatch
):
    authorities = []
    for name in ("old", "new"):
        make_certificate(company := Service(tmp_path / name))
        authorities.append((company.folder / "authority.pem").read_text())
    (own := tmp_path / "own.pem").write_text(authorities[0])
    monkeypatch.setenv("SSL_CERT_FILE", str(own))
    set_up(service)
    # As when one of Codex's commands runs `install`.
    monkeypatch.setenv("SSL_CERT_FILE", str(service.trusted_file))
    set_up(service)
    assert service.trusted_file.read_text().count("BEGIN") == 2
    own.write_text(authorities[1])
    os.kill(processes(service)[0], signal.SIGKILL)
    ensure(service)
    while authorities[0] in (trusted := service.trusted_file.read_text()):
        time.sleep(0.01)
    assert authorities[1] in trusted
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.load_verify_locations(service.trusted_file)
    with (
        socket.create_connection(("127.0.0.1", service.port)) as silent,
        trust.wrap_socket(
            socket.create_connection(silent.getpeername()), server_hostname="127.0.0.1"
        ) as link,
    ):
        link.sendall(b"GET /_unabridged/health HTTP/1.0\r\n\r\n")
        assert link.recv(100).startswith(b"HTTP/1.0 200")
    # The key that is kept belongs to no authority, so it can sign nothing that a host would trust.
    kept = x509.load_pem_x509_certificate(service.key_file.read_bytes()).public_key()
    assert kept not in [c.public_key() for c in x509.load_pem_x509_certificates(trusted.encode())]
    assert service.key_file.stat().st_mode & 0o077 == 0


def test_each_host_has_the_settings_notices_and_tools_of_its_own_session(service, tmp_path):
    sound = project(tmp_path / "sound", 'budget = "30k"\ncommands = false')
    broken = project(tmp_path / "broken", "budget = 64k")
    ensure(service)

    def notices(session):
        return [each["text"] for each in call(service, "notices", {"session": session})["notices"]]

    with serving(Provider()) as upstream:
        url = service.route(upstream)
        assert prompt(url, "a", named=sound, text="Plant pears.") == 200
        assert "commands" in call(service, "commands", {}, str(broken))
        assert prompt(url, "b", stated=broken) == prompt(url, "b", stated=broken) == 200
    assert prompt(service.route(upstream), "c", named=sound, x_api_key="a-key") == 502

    assert notices("a") == []
    [problem], [failure] = notices("b"), notices("c")
    assert str(broken) in problem
    assert "no answer from" in failure
    assert notices("b") == []
    assert "30k" in call(service, "command", {"session": "a", "line": "config budget"})["text"]
    assert "commands" not in call(service, "commands", {}, str(sound))
    grep = {"name": "grep", "arguments": {"query": "pears"}, "_meta": {"threadId": "a"}}
    found = call(service, "mcp", {"id": 1, "method": "tools/call", "params": grep})
    assert "Plant pears." in found["result"]["content"][0]["text"]
    log = service.log_file.read_text()
    assert "no answer from" in log
    assert "a-key" not in log


def test_an_upgrade_replaces_the_service_and_lets_a_request_finish(service, tmp_path, monkeypatch):
    package = shutil.copytree(Path(unabridged.__file__).parent, tmp_path / "site/unabridged")
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    service.save()
    subprocess.run(service.command(), check=True)
    [old] = processes(service)
    arrived, may_answer = threading.Event(), threading.Event()

    def slowly():
        arrived.set()
        may_answer.wait(120)
        return {"whole": True}

    with mock_at(0, slowly) as (upstream, _), ThreadPoolExecutor() as pool:
        in_flight = pool.submit(post, f"{service.route(upstream)}/anything", {})
        arrived.wait(120)
        with (package / "core/text.py").open("a") as source:
            source.write("# A newer version.\n")
        upgrade = subprocess.Popen(service.command())
        while upgrade.poll() is None:
            with pytest.raises(OSError, match="in use"):
                socket.create_server(("127.0.0.1", service.port))
            time.sleep(0.005)
        copies = processes(service)
        may_answer.set()
        assert (upgrade.returncode, len(copies)) == (0, 2)
        assert in_flight.result() == (200, {"whole": True})
    while old in (copies := processes(service)):
        pass
    subprocess.run(service.command(), check=True)
    assert processes(service) == copies


@pytest.mark.parametrize("answer", [{"proof": "0" * 64, "version": ""}, ["nonsense"], None])
def test_a_squatter_gets_no_secret_and_the_user_is_told_what_to_run(service, answer):
    old_url, old_token = service.route("https://api.example.com"), service.token
    secret = json.loads((service.folder / "state.json").read_text())["secret"]
    with mock_at(service.port, lambda: answer) as (_, heard):
        done = subprocess.run(service.command(), capture_output=True, text=True)
        assert not is_running(service)
        choose_port(moved := Service.here())
        take_down(service)
    assert done.returncode == 2
    assert f"port {service.port} is held" in done.stderr
    assert "`unabridged install`" in done.stderr
    assert heard
    assert not any(each in str(heard) for each in (old_token, secret, old_url.rpartition("/")[2]))
    assert moved.port != service.port
    assert moved.token != old_token


def test_a_squatter_that_answers_byte_by_byte_cannot_outlast_a_hosts_hook(service, monkeypatch):
    monkeypatch.setattr(process, "PATIENCE_SECONDS", 0.2)

    def drip(listener):
        with listener.accept()[0] as link, suppress(OSError):
            while link.send(b" "):
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", service.port)) as listener:
        threading.Thread(target=drip, args=(listener,), daemon=True).start()
        with pytest.raises(ServiceError, match="does not answer as the service"):
            ensure(service)


def test_setting_up_again_moves_away_from_a_squatter_and_old_routes_are_no_way_in(service):
    with serving(Provider()) as upstream, mock_at(service.port, dict):
        old_name = (old_url := service.route(upstream)).rpartition("/")[2]
        set_up(service)
        assert prompt(service.route(old_url), "work") == 200
        assert prompt(f"{service.base_url}/{old_name}", "work") == 404


def test_a_new_unit_finds_the_port_free_and_the_service_runs_afterwards(
    service, tmp_path, monkeypatch
):
    bind = f"import socket; socket.create_server(('127.0.0.1', {service.port}))"
    fake = tmp_path / "systemctl"
    fake.write_text(f'#!/bin/sh\n[ "$2" != start ] || exec "{sys.executable}" -c "{bind}"\n')
    fake.chmod(0o700)
    ensure(service)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path))
        assert add_unit(service)
    assert is_running(service)


def test_a_service_that_can_no_longer_start_lets_its_callers_go_and_says_why(service, home):
    ensure(service)
    while len(running := holders(service)) < 2:
        time.sleep(0.01)
    for each in home.glob("store.db*"):
        each.unlink()
    (home / "store.db").write_text("This is no database. " * 100)
    os.kill(running[0], signal.SIGKILL)
    while running[0] in processes(service):
        pass
    with pytest.raises(OSError, match=r"reset|refused|closed"):
        post(f"{service.control_url}/health", {})
    with pytest.raises(ServiceError, match=r"cannot start: .*store\.db.*`unabridged uninstall`"):
        ensure(service)


def test_nothing_starts_once_it_has_been_taken_down(service):
    take_down(service)
    with pytest.raises(ServiceError, match="not set up"):
        ensure(Service.here())
    assert subprocess.run(service.daemon_command).returncode == 0
    socket.create_server(("127.0.0.1", service.port)).close()


def test_the_check_before_a_prompt_loads_no_library_and_little_of_ours():
    code = "import sys, unabridged.service.__main__; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert not {"platformdirs", "unabridged.config", "http.client", "asyncio"} & set(loaded.split())


def test_it_briefs_unasked_but_only_where_the_project_is_known(service, tmp_path):
    ensure(service)
    with serving(provider := Provider()) as upstream:
        url = call(service, "route", {"url": upstream})["url"]
        for session, folder in (("a", ""), ("b", tmp_path), ("c", ""), ("d", tmp_path)):
            assert prompt(url, session, stated=folder, text="Thin the carrots.") == 200
    briefed = [b"<project-briefing" in exchange.raw for exchange in provider.exchanges]
    assert briefed == [False, False, False, True]
