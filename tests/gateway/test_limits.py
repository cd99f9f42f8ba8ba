"""What one user may take of a replica."""

import gzip
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.support.gateway import eventually
from unabridged.actions import recall
from unabridged.engine import catalog
from unabridged.proxy.limits import Limits

MB, PATH = 2**20, "/v1/messages"


def gauge(replica, name):
    page = replica.get("/_unabridged/metrics").body.decode()
    return float(page.split(f"\nunabridged_{name} ")[1].split()[0])


@pytest.fixture
def stall():
    """Starts an upload that lacks its last byte, and waits until the replica holds the rest."""
    with ExitStack() as stack:

        def start(user, size):
            replica = user.gateway.replicas[0]
            held = gauge(replica, "body_bytes") + size
            link = stack.enter_context(closing(replica.connect()))
            link.request("POST", PATH, b" " * size, user.headers | {"Content-Length": size + 1})
            eventually(lambda: gauge(replica, "body_bytes") == held)
            return link

        yield start


def test_a_body_past_the_limit_is_refused_however_it_comes(open_gateway):
    gateway = open_gateway(limits=Limits(body=MB))
    ann, large = gateway.user("ann"), b" " * (MB + 1)
    answers = [
        ann.post(PATH, b"", {"Content-Length": str(MB + 1)}),
        ann.post(PATH, iter([large])),
        ann.post(PATH, {"messages": [{"role": "user", "content": "\n"}] * 10_000}),
        ann.post(PATH, {"messages": [], "metadata": [{}] * 200_000}),
        ann.post("/model/m/count-tokens", {"input": [{}] * 200_000}),
        ann.post(PATH, gzip.compress(large), {"Content-Encoding": "gzip"}),
    ]
    for answer in answers:
        assert (answer.status, answer.json()["error"]["type"]) == (413, "request_too_large")
    assert ann.post(PATH, {}, {f"X-{n}": "x" * 30_000 for n in range(3)}).status == 431
    assert ann.post("/_unabridged/mcp", large).status == 413
    assert gateway.provider.exchanges == []
    assert gauge(gateway.replicas[0], "body_bytes") == 0


def test_a_user_past_their_requests_waits_and_others_do_not(open_gateway, stall):
    gateway = open_gateway(limits=Limits(requests=2))
    ann, bob = gateway.user("ann"), gateway.user("bob")
    links = [stall(ann, 1), stall(ann, 1)]
    answer = ann.post(PATH, {})
    assert (answer.status, answer.headers["retry-after"]) == (429, "1")
    assert answer.json()["error"]["type"] == "rate_limit_error"
    bob.host().say("Sow.").finish()
    links[0].close()
    eventually(lambda: gauge(gateway.replicas[0], "requests_in_flight") == 1)
    ann.host().say("Sow.").finish()


def test_bodies_in_memory_are_bounded_for_each_user_and_for_all(open_gateway, stall):
    gateway = open_gateway(limits=Limits(user_bytes=2 * MB, all_bytes=3 * MB))
    ann, bob = gateway.user("ann"), gateway.user("bob")
    stall(ann, 2 * MB - 5000)
    assert ann.post(PATH, b" " * 10_000).status == 429
    assert ann.post(PATH, gzip.compress(b" " * 10_000), {"Content-Encoding": "gzip"}).status == 429
    bob.host().say("Sow.").finish()
    answer = bob.post(PATH, b" " * (MB + 10_000))
    assert (answer.status, answer.headers["retry-after"]) == (503, "1")


def test_a_slow_upload_is_ended(open_gateway):
    gateway = open_gateway(limits=Limits(upload_seconds=0.05))
    ann = gateway.user("ann")
    ann.settles = False
    assert ann.post(PATH, b"{", {"Content-Length": "10"}).status == 408
    assert gauge(gateway.replicas[0], "body_bytes") == 0


def test_slow_turns_hold_up_only_their_user_and_count_after_a_hang_up(open_gateway):
    gateway = open_gateway(limits=Limits(threads=4))
    ann, bob, replica = gateway.user("ann"), gateway.user("bob"), gateway.replicas[0]
    prepare, started, may_end = replica.engine.prepare, [], threading.Event()

    def slowly(scope, *given):
        if scope.user == "ann":
            started.append(scope)
            may_end.wait(60)
        return prepare(scope, *given)

    replica.engine.prepare = slowly
    links = [replica.connect() for _ in range(6)]
    for link in links:
        link.request("POST", PATH, json.dumps(ann.host().say("Sow.").body()), ann.headers)
    eventually(lambda: len(started) == 2 and gauge(replica, "requests_in_flight") == 6)
    for link in links:
        link.close()
    eventually(lambda: gauge(replica, "requests_in_flight") == 2)
    bob.host().say("Sow.").finish()
    assert (len(started), gauge(replica, "requests_in_flight")) == (2, 2)
    may_end.set()
    eventually(lambda: gauge(replica, "requests_in_flight") == 0)


def test_work_after_a_large_turn_counts_and_holds_up_only_its_user(open_gateway):
    gateway = open_gateway(limits=Limits(threads=4, large_body=50_000))
    ann, bob, replica = gateway.user("ann"), gateway.user("bob"), gateway.replicas[0]
    started, may_end = [], threading.Event()

    def slowly(turn, reply):
        if turn.scope.user == "ann":
            started.append(turn.session.id)
            may_end.wait(60)

    replica.engine.keep_up = slowly
    ann.host(session="first").say("beans " * 10_000).finish()
    eventually(lambda: started and gauge(replica, "requests_in_flight") == 0)
    assert gauge(replica, "body_bytes") > 60_000
    link, second = replica.connect(), ann.host(session="second").say("peas " * 12_000)
    link.request("POST", PATH, json.dumps(second.body()), ann.headers | second.headers)
    eventually(lambda: gauge(replica, "body_bytes") > 120_000)
    bob.host().say("kale " * 12_000).finish()
    assert not ann.store.session("second")
    may_end.set()
    eventually(lambda: ann.store.session("second"))
    link.close()
    eventually(lambda: gauge(replica, "body_bytes") == 0)


def test_new_model_names_are_looked_up_one_at_a_time_and_few_are_kept(monkeypatch):
    asked, alone = [], threading.Lock()

    def apart(question, model):
        assert alone.acquire(blocking=False)
        asked.append(model)
        time.sleep(0)
        alone.release()
        return 9000

    monkeypatch.setattr(catalog, "_apart", apart)
    monkeypatch.setattr(catalog, "_windows", catalog.Recent(1000))
    names = [f"model-{number // 2}" for number in range(3000)]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(catalog.look_up_window, names)) == {9000}
    assert len(catalog._windows) == 1000 < len(asked) < len(names)


def test_heavy_searches_hold_up_no_turn_and_no_other_user(open_gateway, monkeypatch):
    gateway = open_gateway()
    ann, bob = gateway.user("ann"), gateway.user("bob")
    host = ann.host().say("Sow the beans.")
    host.finish()
    bob.host().say("Sow the peas.").finish()
    grep, started, may_end = recall.grep, [], threading.Event()

    def slowly(store, query, *given, **how):
        if query == "beans":
            started.append(query)
            may_end.wait(60)
        return grep(store, query, *given, **how)

    monkeypatch.setattr(recall, "grep", slowly)
    with ThreadPoolExecutor(10) as pool:
        searches = [pool.submit(ann.tool, "grep", query="beans") for _ in range(10)]
        eventually(lambda: gauge(gateway.replicas[0], "requests_in_flight") == 10)
        eventually(lambda: len(started) == 2)
        host.say("Water them.").finish()
        assert "Sow the peas." in bob.tool("grep", query="peas")
        assert len(started) == 2
        may_end.set()
    assert all("Sow the beans." in each.result() for each in searches)
