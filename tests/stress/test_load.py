"""Small versions of benchmarks/stress.py, and requests that overlap."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

from benchmarks import stress
from tests.support.host import PATHS, prose, sent_text
from tests.support.provider import Reply
from tests.support.rig import cli_json


def test_a_crowd_and_a_cold_history_are_all_served_and_logged(home):
    result = asyncio.run(stress.crowd(home, sessions=8, cold=100_000, seconds=0.1))
    assert (result["faults"], result["lost"], result["sound"]) == (0, 0, True)


def test_kills_at_random_points_lose_nothing_and_change_no_view(home):
    result = asyncio.run(stress.kills(home, times=2))
    assert (result["faults"], result["lost"], result["sound"]) == (0, 0, True)
    assert (result["compared"], result["views_changed"]) == (2 * len(stress.HOSTS), 0)


def test_launchers_commands_and_the_mcp_server_share_a_store(home):
    result = asyncio.run(stress.neighbours(home, launchers=2, rounds=2))
    assert (result["faults"], result["lost"], result["sound"]) == (0, 0, True)


def test_a_stream_ends_while_another_sessions_history_has_the_store(start, monkeypatch):
    rig, storing, stored = start(), threading.Event(), threading.Event()
    commit = rig.engine.store.commit

    def slow_commit(version, changes):
        with rig.engine.store.database._lock:
            if changes.session.id == "cold":
                storing.set()
                stored.wait(60)
            return commit(version, changes)

    monkeypatch.setattr(rig.engine.store, "commit", slow_commit)
    warm, cold = rig.host(stream=True).say("Go."), rig.host(session="cold").say("Wait.")
    rig.provider.gate = threading.Semaphore(0)
    rig.provider.queue.append(Reply("radishes"))
    (connection := rig.connect()).request(
        "POST", PATHS["anthropic"], json.dumps(warm.body()), warm.headers
    )
    with ThreadPoolExecutor() as pool, connection.getresponse() as response:
        waiting = pool.submit(rig.post, PATHS["anthropic"], cold.body(), cold.headers)
        storing.wait(60)
        rig.provider.gate = None
        assert response.read() == b"".join(rig.provider.exchanges[0].chunks)
        assert not waiting.done()
        stored.set()
    connection.close()
    rig.drain()
    assert cli_json("grep", "radishes", "--session", "work")["hits"]


def test_requests_of_one_session_at_once_each_get_their_own_view(start, protocol):
    rig = start(budget="12k")
    host = rig.host(protocol).say("Go.")
    host.work(9)
    host.finish()
    bodies = []
    for label in ("left", "left", "right", "middle"):
        host.history.append({"role": "user", "content": prose(3000, label)})
        bodies.append(json.dumps(host.body()).encode())
        host.history.pop()
    together = threading.Barrier(len(bodies), timeout=60)
    rig.provider.script = lambda exchange: Reply(f"Reply {together.wait()}.", thinking="Hm.")
    with ThreadPoolExecutor(len(bodies)) as pool:
        answers = pool.map(lambda body: rig.post(PATHS[protocol], body, host.headers), bodies)
    assert {(a.status, "x-unabridged-warning" in a.headers) for a in answers} == {(200, False)}
    exchanges, labels = rig.provider.exchanges[-4:], ("left", "middle", "right")
    seen = [[label for label in labels if f"{label}\n" in sent_text(e)] for e in exchanges]
    assert sorted(seen) == [["left"], ["left"], ["middle"], ["right"]]
    assert len({e.raw for e in exchanges}) == 3
    assert max(e.tokens for e in exchanges) <= 12_000
    assert [len(cli_json("grep", label, "--role", "user")["hits"]) for label in labels] == [1] * 3
    host.promises.host_changed_history()
    host.say("Go on.").work(2)


def test_a_change_of_model_changes_the_budget_and_keeps_the_log(start, protocol, home):
    home.mkdir()
    (home / "config.toml").write_text('budget = "40k"\n[models.small]\nbudget = "12k"\n')
    rig = start()
    host = rig.host(protocol).say("Never water at noon.")
    assert host.work(12)[-1].tokens > 12_000
    for model in ("small", "test-model"):
        host.fields["model"] = model
        host.promises.host_changed_history()
        last = host.work(2)[-1]
        assert "<checkpoint>" in sent_text(last)
        assert rig.store.session("work").last_turn.budget == (12 if model == "small" else 40) * 1000
    assert len(rig.store.log("work").messages) == 32 + (protocol == "chat")


def test_only_its_own_session_waits_for_a_reply_to_be_logged(start, monkeypatch):
    rig, go_on, order = start(), threading.Event(), []
    observe = rig.engine.record_reply

    def slow(turn, reply):
        if turn.arrival.origin.session == "slow":
            go_on.wait(60)
        observe(turn, reply)
        order.append(turn.arrival.origin.session)

    monkeypatch.setattr(rig.engine, "record_reply", slow)
    monkeypatch.setattr(rig, "settle", lambda: None)
    for name in ("slow", "other", "other"):
        host = rig.host(session=name).say(f"Go, {name}.")
        assert rig.post(PATHS["anthropic"], host.body(), host.headers).status == 200
    assert order[:1] == ["other"]
    go_on.set()
