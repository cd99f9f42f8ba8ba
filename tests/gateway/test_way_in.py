"""Tokens, health, metrics, addresses and the end of a replica."""

import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import _Replica, eventually
from tests.support.postgres import PASSWORD
from tests.support.provider import Reply
from tests.support.rig import cli
from unabridged.cli.serve import needs_tokens
from unabridged.proxy import peers, tokens
from unabridged.store import StoreError, open_store
from unabridged.store.sql.tokens import SqlTokens

HEALTH, PING = "/_unabridged/health", {"id": 1, "method": "ping"}
CONTROL = ("action", "command", "notices", "route", "settings", "status", "stop", "tool")


def ping(replica, headers):
    return replica.post("/_unabridged/mcp", PING, headers).status


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(tokens, "_FRESH_SECONDS", 0.01)
    monkeypatch.setattr(tokens, "_LEAST_GAP_SECONDS", 0.01)


@pytest.fixture
def outage(monkeypatch):
    """While it is set, no token can be read."""
    is_down, read = threading.Event(), SqlTokens.all

    def failing(self):
        if is_down.is_set():
            raise StoreError("the database is down")
        return read(self)

    monkeypatch.setattr(SqlTokens, "all", failing)
    return is_down


def test_replicas_take_a_session_in_turn(either_store, open_gateway):
    gateway = open_gateway(store=either_store, replicas=2, budget="20k")
    ann = gateway.user("ann")
    host = ann.host().say("Sow the beans.")
    host.headers["Host"] = "gateway.example.com"
    host.work(14)
    gateway.replicas[0].kill()
    host.finish()
    assert ann.store.counts("work")["revisions"]
    assert "Sow the beans." in ann.tool("expand", address="m1")
    assert not gateway.store.sessions()
    assert ann.headers["X-Unabridged-Token"] not in repr(
        [e.headers for e in gateway.provider.exchanges]
    )


def test_with_no_good_token_a_request_is_refused_before_its_body(quick, open_gateway):
    gateway = open_gateway()
    good = gateway.user("ann").headers["X-Unabridged-Token"]
    paths = ("/v1/messages", "/v1/models", "/_unabridged/mcp", "/_unabridged/managed/v1/messages")
    for path in paths:
        for token in (None, "", good[:-1], "\xff"):
            with closing(gateway.replicas[0].connect()) as link:
                given = {} if token is None else {"X-Unabridged-Token": token}
                link.request("POST", path, None, {"Content-Length": "1000"} | given)
                assert (answer := link.getresponse()).status == 401
                assert "X-Unabridged-Token" in json.load(answer)["error"]["message"]
    assert gateway.provider.exchanges == []


def test_a_new_token_works_at_once_and_a_revoked_one_stops(either_store, quick, open_gateway):
    gateway = open_gateway(store=either_store, replicas=2)
    ann = gateway.user("ann")
    assert [ping(each, ann.headers) for each in gateway.replicas] == [200, 200]
    gateway.store.tokens.revoke("ann")
    eventually(lambda: [ping(each, ann.headers) for each in gateway.replicas] == [401, 401])


def test_many_bad_tokens_share_few_queries(open_gateway, monkeypatch):
    replica, readings = open_gateway().replicas[0], []
    monkeypatch.setattr(SqlTokens, "all", lambda self: readings.append(time.monotonic()) or [])
    with ThreadPoolExecutor(40) as pool:
        statuses = pool.map(lambda n: ping(replica, {"X-Unabridged-Token": f"bad{n}"}), range(80))
        assert set(statuses) == {401}
    assert len(readings) <= 1 + (readings[-1] - readings[0]) / tokens._LEAST_GAP_SECONDS


def test_known_tokens_outlast_the_database_and_the_replica_stays_ready(quick, outage, open_gateway):
    gateway = open_gateway(replicas=0)
    unused = gateway.user("ann")
    replica = gateway.add_replica()
    outage.set()
    eventually(lambda: replica.get(HEALTH).json()["database"] == "down")
    assert replica.get(HEALTH).status == 200
    assert ping(replica, unused.headers) == 200
    assert ping(replica, {"X-Unabridged-Token": "bad"}) == 401


def test_a_replica_that_never_read_the_tokens_is_alive_but_not_ready(quick, outage, open_gateway):
    outage.set()
    gateway = open_gateway()
    ann, replica = gateway.user("ann"), gateway.replicas[0]
    assert (replica.get(HEALTH).status, replica.get(f"{HEALTH}?alive").status) == (503, 200)
    assert ping(replica, ann.headers) == 503
    outage.clear()
    assert ping(replica, ann.headers) == 200
    assert replica.get(HEALTH).json()["ready"]


def test_of_the_control_routes_only_the_tools_are_served(open_gateway):
    ann = open_gateway().user("ann")
    assert {ann.post(f"/_unabridged/{name}", {"line": "config"}).status for name in CONTROL} == {
        404
    }
    assert "no tool named" in ann.tool("config", name_="summarizer_url")
    assert ann.post("/_unabridged/mcp", b"", method="GET").status == 405
    for bad in (b"", b"[1]", b"\xff", b"[" * 50_000):
        assert ann.post("/_unabridged/mcp", bad).status == 400


def test_metrics_count_requests_and_name_nothing(open_gateway):
    gateway = open_gateway()
    gateway.user("annabel").host(session="quince").say("Sow the medlars.").finish()
    gateway.replicas[0].post("/medlars", {})
    page = gateway.replicas[0].get("/_unabridged/metrics").body.decode()
    values = {
        (each.name, *each.labels.values()): each.value
        for family in text_string_to_metric_families(page)
        for each in family.samples
    }
    assert values["unabridged_requests_total", "model", "200"] == 1
    assert values["unabridged_requests_total", "model", "401"] == 1
    assert values["unabridged_turns_total",] == values["unabridged_prepare_seconds_count",] == 1
    assert values["unabridged_requests_in_flight",] == 0
    assert not any(word in page for word in ("annabel", "quince", "medlars", "test-model"))


def test_sigterm_lets_a_stream_and_an_upload_finish(either_store, open_gateway):
    gateway = open_gateway(store=either_store, process=True)
    ann, replica, provider = gateway.user("ann"), gateway.replicas[0], gateway.provider
    host = ann.host(stream=True).say("Sow the beans.")
    provider.queue += [Reply("They are sown."), Reply("So are the peas.")]
    provider.gate = threading.Semaphore(0)
    body = json.dumps(host.body()).encode()
    stream, upload, probe = links = [replica.connect() for _ in range(3)]
    stream.request("POST", host.path, body, host.headers | ann.headers)
    answer = stream.getresponse()
    upload.request("POST", host.path, body[:9], ann.headers | {"Content-Length": str(len(body))})
    eventually(lambda: b"in_flight 2" in replica.get("/_unabridged/metrics").body)

    def status():
        probe.request("GET", HEALTH)
        return json.load(probe.getresponse())["status"]

    assert status() == "ok"
    replica.terminate()
    eventually(lambda: status() == "draining")
    with pytest.raises(ConnectionRefusedError):
        replica.get(HEALTH)
    provider.gate = None
    assert b"message_stop" in answer.read()
    upload.send(body[9:])
    assert b"message_stop" in upload.getresponse().read()
    assert replica.process.wait(60) == 0
    assert ann.store.content("work", 2, 1).text == "They are sown."
    for link in links:
        link.close()


@pytest.mark.parametrize(
    ("address", "needs"),
    [("127.0.0.1", False), ("127.8.0.1", False), ("::1", False)]
    + [(each, True) for each in ("0.0.0.0", "::", "192.0.2.7", "2001:db8::7")],
)
def test_any_address_but_loopback_needs_tokens(home, address, needs):
    class Listener:
        def getsockname(self):
            return address, 8787

    assert needs_tokens(home, Listener()) == needs


def test_local_users_are_told_apart_over_ipv6_too():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    assert peers.can_be_told("::1")


def test_a_host_that_is_no_address_gets_one_line():
    said = cli("serve", "--host", "a..b", "--upstream", "http://127.0.0.1:9", fails=True).output
    assert "--host takes an address" in said


@pytest.mark.postgres
def test_a_user_is_not_told_where_the_database_is(postgres_server, postgres_url, open_gateway):
    ann = open_gateway(store=postgres_url).user("ann")
    host = ann.host().say("Sow the beans.")
    host.finish()
    postgres_server.stop()
    ann.provider.queue.append(Reply("Watered."))
    answer = ann.post(host.path, host.say("Water them.").body(), host.headers)
    assert answer.headers["x-unabridged-warning"] == "the request went with the last good view"
    assert ann.tool("grep", query="beans") == "the gateway cannot use its database just now"
    postgres_server.start()


@pytest.mark.postgres
def test_a_replica_that_starts_in_an_outage_waits_for_its_database(postgres_server, postgres_url):
    replica = _Replica()
    with socket.create_server(("127.0.0.1", 0)) as free:
        replica.port = free.getsockname()[1]
    flags = ["serve", f"--port={replica.port}", "--upstream", replica.url]
    postgres_server.stop()
    command = [sys.executable, "-m", "unabridged", *flags, "--store", postgres_url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            said = process.stderr.readline().decode()
            assert "waiting for it" in said and PASSWORD not in said
            assert (replica.get(HEALTH).status, replica.get(f"{HEALTH}?alive").status) == (503, 200)
            assert ping(replica, {"X-Unabridged-Token": "any"}) == 503
            postgres_server.start()
            assert b"->" in process.stdout.readline()
            assert replica.get(HEALTH).json()["ready"]
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.postgres
def test_what_waiting_cannot_cure_stops_a_replica(postgres_server, postgres_url):
    def said(url):
        flags = ["--port=0", "--upstream=http://127.0.0.1:9", f"--store={url}"]
        command = [sys.executable, "-m", "unabridged", "serve", *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 1
        return done.stderr

    assert "authentication failed" in said(postgres_url.replace(PASSWORD, "wrong"))
    open_store(postgres_url).close()
    newer = "INSERT INTO unabridged.formats VALUES (99)"
    postgres_server.sql(newer, postgres_url.rpartition("/")[2])
    assert "upgrade unabridged" in said(postgres_url)


@pytest.mark.postgres
def test_a_failed_search_leaves_the_index_as_it_was(postgres_url, open_gateway, monkeypatch):
    ann = open_gateway(store=postgres_url).user("ann")
    for name in ("work", "other"):
        ann.host(session=name).say(f"Sow the {name} beans.").finish()
        assert "beans" in ann.tool("grep", name, query="beans")

    def failing(*given):
        raise StoreError("out of memory", "other")

    monkeypatch.setattr(type(ann.store.search), "passages", failing)
    assert "cannot use its database" in ann.tool("grep", query="beans")
    assert not list(ann.store.search.unindexed(["other"], 1000))
