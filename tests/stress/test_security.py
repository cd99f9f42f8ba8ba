"""The claims of docs/security.md that no test of a single part makes."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.summarize.models import honest
from tests.support.host import PATHS, sent_text
from tests.support.provider import Provider, Raw, serving
from tests.support.rig import cli, cli_json
from unabridged.cli.tracing import logging_to
from unabridged.core.secrets import mask_request
from unabridged.proxy.launch_folder import launch_folder

# No pattern masks it, so only never being written keeps it off the disk.
CANARY = "tulipsandrosesandlilies"
KEY = "sk-ant-" + "a1B2c3D4" * 5
ROUTES = "route notice commands command status summary tools tool has-model settings action"


def exchange_raw(rig, request):
    with socket.create_connection(("127.0.0.1", rig.port), 60) as connection:
        connection.sendall(request.encode())
        return int(connection.recv(99).split()[1])


def test_the_proxy_listens_on_loopback_alone(start, monkeypatch):
    bound, bind = [], socket.socket.bind
    rig = start()
    monkeypatch.setattr(socket.socket, "bind", lambda s, to: (bound.append(to[0]), bind(s, to)))
    rig.restart()
    assert bound == ["127.0.0.1"]


@pytest.mark.parametrize("path", ["/v1/models", "/_unabridged/tools"])
def test_no_route_serves_a_web_page_even_with_the_token(start, home, path):
    rig = start()
    own = {"Authorization": f"Bearer {next(home.glob('launches/*/token')).read_text()}"}
    names = ("localhost.a.example", "127.0.0.1.a.example:80", "localhost:1@a.example", "")
    pages = [{"Origin": "null"}, {"Origin": rig.url}, *({"Host": name} for name in names)]
    pages += [{"Sec-Fetch-Site": site} for site in ("cross-site", "same-site", "same-origin")]
    assert {rig.post(path, {}, own | page).status for page in pages} == {403}
    assert not rig.provider.exchanges
    assert rig.post(path, {}, own).status == 200


def test_each_control_route_needs_the_token(start):
    rig = start()
    for given in ({}, {"Authorization": "Bearer "}, {"Authorization": "Bearer é"}):
        assert {rig.post(f"/_unabridged/{r}", {}, given).status for r in ROUTES.split()} == {401}
    assert not rig.provider.exchanges


def test_only_a_configured_upstream_is_reached(start):
    rig = start()
    with serving(other := Provider()) as url:
        address = url.removeprefix("http://")
        for line in (f"GET {url}/", f"CONNECT {address}", f"GET //{address}/", f"GET /@{address}"):
            exchange_raw(rig, f"{line} HTTP/1.1\r\nHost: localhost\r\n\r\n")
        rig.post("/", {}, {"Host": address, "X-Forwarded-Host": address})
        rig.provider.queue.append(Raw(307, b"", {"location": url}))
        assert rig.post(PATHS["chat"], rig.host("chat").say("Go.").body()).status == 307
    assert not other.exchanges


@pytest.mark.parametrize("mode", ["auto", "mirror"])
def test_no_credential_reaches_any_file(start, home, tmp_path, monkeypatch, mode):
    monkeypatch.delenv("UNABRIDGED_SUMMARIZER")
    monkeypatch.setenv("UNABRIDGED_SUMMARIZER_KEY", CANARY)
    with (
        serving(writer := Provider(script=honest)) as url,
        (tmp_path / "trace").open("w") as trace,
        logging_to(trace, verbose=True),
    ):
        rig = start(
            budget="16k", mode=mode, dump_requests="on", summarizer_url=f"{url}/{CANARY}/v1"
        )
        rig.upstreams.add("", f"{rig.upstream}/{CANARY}")
        monkeypatch.setitem(PATHS, "anthropic", path := f"/v1/messages?key={CANARY}")
        server = {"type": "url", "name": "a", "authorization_token": CANARY}
        host = rig.host(mcp_servers=[server]).say("Go.")
        host.headers |= dict.fromkeys(("x-api-key", "Authorization", "Cookie", "x-own"), CANARY)
        host.work(12)
        cli("summarize")
        assert writer.exchanges[0].headers["authorization"] == f"Bearer {CANARY}"

        for status, words in ((401, "bad key"), (400, "prompt is too long for key"), (200, "no")):
            error = {"type": "error", "error": {"message": f"{words} {CANARY}"}}
            rig.provider.queue.append(Raw(status, json.dumps(error).encode()))
            rig.post(path, host.body(), host.headers)
        for bad in (f"x-api-key : {CANARY}", f"x-api-key: {CANARY}\0", f"x: {CANARY * 4000}"):
            assert exchange_raw(rig, f"GET /?key={CANARY} HTTP/1.1\r\n{bad}\r\n\r\n") == 400
        rig.post(path, b"not JSON", host.headers)
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            rig.upstreams.add("", f"http://127.0.0.1:{unused.getsockname()[1]}/{CANARY}")
            assert rig.post(path, host.body(), host.headers).status == 502
        rig.drain()
        rig.engine.jobs.close()
    for line in ("diagnose --save", "backup", "export a.jsonl", "export a.md", "config --json"):
        assert CANARY not in cli(*line.split()).output

    kinds = {"store.db", "backups", "diagnostics", "launches", "requests"}
    assert kinds <= {path.name for path in home.iterdir()}
    assert "could not be served" in (tmp_path / "trace").read_text()
    found = subprocess.run(["grep", "-rl", CANARY, tmp_path], capture_output=True, check=False)
    assert (found.returncode, found.stdout) == (1, b"")
    for path in (home, *home.rglob("*"), *Path.cwd().iterdir()):
        assert (path, path.stat().st_mode & 0o777) == (path, 0o700 if path.is_dir() else 0o600)


def test_credentials_in_a_body_can_be_masked():
    def body(value):
        return {
            "api_key": value,
            "mcp_servers": [{"name": "a", "authorization_token": value}],
            "tools": [{"type": "mcp", "authorization": value, "headers": value}, None],
            "messages": [{"role": "user", "content": "Go."}],
        }

    assert json.loads(mask_request(json.dumps(body(CANARY)).encode())) == body("[secret]")
    assert mask_request(plain := b'{ "tools":3 }') is plain


@pytest.mark.parametrize("login", [f"me:{CANARY}@", f":{CANARY}@", f"{CANARY}@"])
def test_a_url_with_a_login_is_refused_and_not_repeated(home, login):
    url = f"http://{login}127.0.0.1:1"
    for line in (["serve", "--upstream", url], ["config", "summarizer_url", url]):
        said = cli(*line, fails=True).output
        assert "no login" in said
        assert CANARY not in said
    assert not home.exists()


def test_the_folder_of_a_killed_proxy_goes_at_the_next_start(home):
    home.mkdir()
    script = f"""
import os, {launch_folder.__module__} as module
with module.launch_folder() as folder:
    (folder.path / "url").touch()
    os.kill(os.getpid(), 9)"""
    with launch_folder() as running:
        (running.path / "url").touch()
        subprocess.run([sys.executable, "-c", script], env=os.environ, check=False)
        assert len(list(home.glob("launches/*"))) == 2
        with launch_folder() as new:
            assert set(home.glob("launches/*")) == {running.path, new.path}


def test_a_secret_in_the_history_reaches_no_summarizer_and_stays_in_the_log(start, monkeypatch):
    monkeypatch.delenv("UNABRIDGED_SUMMARIZER")
    with serving(writer := Provider(script=honest)) as url:
        rig = start(budget="16k", summarizer_url=f"{url}/v1")
        host = rig.host().say(f"Deploy with {KEY}.")
        host.step(f"error: {KEY} is refused", text=f"I try {KEY}.", arguments={"path": KEY})
        assert sent_text(host.work(1)[0]).count(KEY) == 4
        host.work(10)
        cli("summarize")
        cli("ask", "Which key is refused?")
        rig.engine.jobs.close()
    assert b"[secret]" in b"".join(each.raw for each in writer.exchanges)
    assert not [each for each in writer.exchanges if KEY[:14].encode() in each.raw]
    assert cli("expand", "m3", "--raw").stdout == f"error: {KEY} is refused"


@pytest.mark.parametrize("name", ["../../../out", "a'; DROP TABLE bodies; --", "é\xff %s {0}"])
def test_a_sessions_name_is_no_path_and_no_sql(start, home, tmp_path, name):
    rig = start(mode="mirror", dump_requests="on")
    host = rig.host(session=name, model=name).say("Sow parsnips.")
    answer = rig.post(PATHS["anthropic"], host.body(), host.headers)
    assert (answer.status, "x-unabridged-warning" in answer.headers) == (200, False)
    assert cli_json("grep", "parsnips")["hits"]
    assert all(home in path.parents for path in tmp_path.rglob("*") if path.is_file())
    assert len([*home.glob("mirrors/*/*/*.md"), *home.glob("requests/*/*.json")]) == 2


def test_a_launcher_writes_none_of_its_environments_credentials(home, tmp_path):
    """The host looks while its launch folder still exists."""
    (host := tmp_path / "claude").write_text(
        '#!/bin/sh\n[ "$1" = --version ] && exit\nls "$UNABRIDGED_DATA"/launches/*\n'
        '! grep -rl "$ANTHROPIC_API_KEY" "$HOME"'
    )
    host.chmod(0o755)
    names = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "UNABRIDGED_SUMMARIZER_KEY")
    environment = dict.fromkeys(names, CANARY) | {
        "HTTPS_PROXY": f"http://me:{CANARY}@127.0.0.1:1",
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:1/{CANARY}",
        "PATH": os.environ["PATH"],
        "UNABRIDGED_HOME": home,
        **dict.fromkeys(("HOME", "TMPDIR"), tmp_path),
    }
    command = [sys.executable, "-m", "unabridged", "run", "--verbose", "--mode=mirror", "--", host]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, "mcp.json" in done.stdout) == (0, True)
    assert CANARY not in done.stderr
