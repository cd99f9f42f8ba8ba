"""Replicas share nothing but the store, and the store may be down."""

import json
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.support.gateway import Gateway
from tests.support.host import prose, sent_text
from tests.support.provider import Provider, Raw, Reply, ToolCall
from tests.support.shared import shared_paths
from unabridged.core.model.messages import full_text
from unabridged.engine import backlog
from unabridged.engine.background import jobs
from unabridged.engine.cache import SessionKey
from unabridged.store import StoreError
from unabridged.store.events import RequestEvent
from unabridged.store.sqlite import database
from unabridged.summarize.reports import WorkReport
from unabridged.wire.routes import turn_route

NOTE = "## Findings\n- Frost on each seed tray: water the soil, light the leaf, root row and bed."
ON_POSTGRES = pytest.param("postgres", marks=pytest.mark.postgres)


@pytest.fixture
def gateway():
    with ExitStack() as stack:
        yield lambda *given, **more: stack.enter_context(closing(Gateway(*given, **more)))


@pytest.fixture(params=["sqlite", ON_POSTGRES])
def place(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def unchecked(host):
    """The checks of the promises read the store."""
    host.promises.check = lambda *given: None
    return host


def texts(store, session):
    log = store.log(session)
    bodies = [body for each in log.bodies.values() for body in each] if log else []
    return [store.content(session, body.message, body.variant).text for body in bodies]


# The same views


def made_up_session(host):
    host.say("Never touch the schema.")
    for step in range(24):
        if step == 9:
            host.rewind(len(host.history) - 4)
        result = prose(9000 if step == 5 else 1200, f"result-{step}")
        result += "\nThe walnut ledger is kept in the greenhouse attic." * (step == 2)
        yield host.step(result, thinking="Hm.", arguments={"path": f"bed{step % 8}.py"})
        if step % 7 == 6:
            yield host.finish()
            host.say(f"Where is the walnut ledger kept, in greenhouse {step}?")


def real_session(path):
    from unabridged.transcripts import read_transcript
    from unabridged.transcripts.repair import sendable

    def play(host):
        for record in sendable(read_transcript(path)).records:
            message = record.message
            if message.role == "assistant":
                calls = [
                    ToolCall(call.name, call.fields or {"input": call.arguments}, call.id)
                    for call in message.calls
                ]
                thinking = "".join(block.text or "Hidden." for block in message.thinking)
                yield host.send(Reply(message.text, calls, thinking))
            elif message.role == "tool":
                host.give(message.call_id, full_text(message), message.is_error)
            elif message.role == "user":
                host.say(full_text(message))

    return play


def check_same_views(gateway, place, tmp_path, play, session, protocol, budget, process=False):
    """The replicas get the very requests and replies that one proxy on SQLite has had."""
    one, turns = gateway(store=tmp_path / "alone", budget=budget), []
    alone = one.user("ann")
    host, post = unchecked(alone.host(protocol, session=session)), alone.post
    alone.post = lambda path, body, headers: turns.append([body]) or post(path, body, headers)
    for exchange in play(host):
        assert exchange.error is None
        turns[-1] += exchange.raw, host.answer.body
        one.provider.exchanges.clear()

    two = gateway(store=place, replicas=2, process=process, budget=budget)
    user, differing = two.user("ann"), []
    # A replica can be killed before its upkeep, or the next request can outrun it.
    for replica in () if process else two.replicas:
        replica.engine.keep_up = lambda *given: None
    for number, (body, view, reply) in enumerate(turns):
        if number == len(turns) // 2:
            two.replicas[0].kill()
        two.provider.queue.append(Raw(200, reply, {"content-type": "application/json"}))
        assert "x-unabridged-warning" not in user.post(host.path, body, host.headers).headers
        differing += [number] if two.provider.exchanges.pop().raw != view else []
    assert differing == []
    assert len(user.store.sessions()) == 1
    return [view for _, view, _ in turns]


@pytest.mark.parametrize(("session", "protocol"), [("work", "anthropic"), (None, "chat")])
def test_two_replicas_send_the_views_of_one_proxy(place, gateway, tmp_path, session, protocol):
    sent = check_same_views(gateway, place, tmp_path, made_up_session, session, protocol, "12k")
    assert b"<checkpoint>" in sent[len(sent) // 2]
    assert any(b"greenhouse attic" in each and b"result-2\\n" not in each for each in sent)


@pytest.mark.shared
@pytest.mark.postgres
@pytest.mark.parametrize("session", ["work", None])
@pytest.mark.parametrize(
    "path", shared_paths("transcripts/opencode/bridge.json"), ids=lambda path: path.name
)
def test_a_real_session_gets_the_same_views_with_a_replica_killed(
    postgres_url, gateway, tmp_path, path, session
):
    play = real_session(path)
    sent = check_same_views(
        gateway, postgres_url, tmp_path, play, session, "anthropic", "48k", process=True
    )
    assert b"<checkpoint>" in sent[-1]


@pytest.mark.postgres
@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_is_in_a_shared_log_before_the_host_has_it(
    postgres_url, gateway, monkeypatch, stream
):
    monkeypatch.setattr("unabridged.proxy.recorder._LONGEST_HOLD_SECONDS", 60)
    one = gateway(store=postgres_url)
    user, engine = one.user("ann"), one.replicas[0].engine
    user.settles, record = False, engine.record_reply
    engine.record_reply = lambda *given: time.sleep(0.2) or record(*given)
    unchecked(user.host(stream=stream)).say("Go.").finish("Sown.")
    assert texts(user.store, "work") == ["Go.", "Sown."]


@pytest.mark.postgres
def test_conversations_that_open_alike_on_two_replicas_stay_apart(postgres_url, gateway):
    both_are_in = threading.Barrier(2, timeout=60)
    provider = Provider(script=lambda exchange: Reply(f"Plan {both_are_in.wait()}."))
    user = gateway(provider, store=postgres_url, replicas=2).user("ann")
    host = user.host(session=None).say("Go.")
    threads = [threading.Thread(target=user.post, args=(host.path, host.body())) for _ in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    logs = sorted(texts(user.store, each.id) for each in user.store.sessions())
    assert logs == [["Go.", "Plan 0."], ["Go.", "Plan 1."]]


# Calls of our own


class Model(Provider):
    """Requests for a handover go to another provider, and so leave the host's script alone."""

    def __init__(self, answer):
        super().__init__()
        self.other = Provider(foreign_signatures=True, script=answer)

    def handle(self, path, headers, body, method="POST"):
        provider = self.other if b"Reply with a handover" in body else super()
        return provider.handle(path, headers, body, method)


@pytest.mark.parametrize(("answer", "calls"), [(Reply(NOTE), 1), (Raw(400, b"No."), 2)])
def test_two_replicas_ask_for_a_handover_no_more_often_than_one(
    place, gateway, monkeypatch, answer, calls
):
    monkeypatch.delenv("UNABRIDGED_SUMMARIZER")
    may_answer = threading.Event()
    model = Model(lambda exchange: may_answer.wait(60) and answer)
    two = gateway(model, store=place, replicas=2, budget="24k", handover="request")
    host = two.user("ann").host().say("Find the frost.")
    schedules = [each.engine.schedule for each in two.replicas]
    while not all(each.handovers_in_flight for each in schedules):
        host.work(1, 400)
    may_answer.set()
    for _ in range(3):
        until(lambda: not any(each.handovers_in_flight for each in schedules))
        host.work(1, 50)
    assert not host.rig.store.log("work").revisions
    print(
        host.rig.store.events(
            "work", __import__("unabridged.store.events").store.events.HandoverEvent
        )
    )
    assert len(model.other.exchanges) == calls


def test_summaries_are_written_by_one_replica_at_a_time_also_after_a_kill(
    place, gateway, monkeypatch
):
    monkeypatch.setattr(jobs, "_POLL_SECONDS", 0.01)
    two, order = gateway(store=place, replicas=2), []
    user = two.user("ann")
    user.host().say("Go.").finish()
    # What a killed replica leaves behind.
    user.store.lease("work", "summaries", lapses := time.time() + 0.3)

    async def write(subject, client):
        order.append(("in", time.time() > lapses))
        time.sleep(0.05)
        order.append(("out", True))
        return WorkReport()

    settings, key = user.store.session("work").turn_settings(), SessionKey("ann", "work")
    engines = [each.engine for each in two.replicas]
    started = [
        each.jobs.submit(jobs.Job(write), each.store.of_user("ann"), key, [], settings)
        for each in engines
    ]
    assert [each.result(60) for each in started] == [WorkReport()] * 2
    assert order == [("in", True), ("out", True)] * 2
    assert not user.store.upkeep.leased(time.time())


# The store is down


@pytest.fixture(
    params=[
        "locked",
        *(pytest.param(mode, marks=pytest.mark.postgres) for mode in ("fast", "immediate")),
    ]
)
def failing(request, monkeypatch):
    """The store's place, and what takes a user's store down for a while."""
    if request.param == "locked":
        monkeypatch.setattr(database, "_BUSY_SECONDS", 0.05)

        @contextmanager
        def locked(user):
            with closing(sqlite3.connect(user.store.location)) as other:
                other.execute("BEGIN EXCLUSIVE")
                yield

        return None, locked
    server = request.getfixturevalue("postgres_server")

    @contextmanager
    def stopped(user):
        server.stop(request.param)
        yield
        server.start()
        until(lambda: is_up(user.store))

    return request.getfixturevalue("postgres_url"), stopped


def is_up(store):
    try:
        return store.version("none") == 0
    except StoreError:
        return False


def answered(store):
    return {each.id: len(store.events(each.id, RequestEvent)) for each in store.sessions()}


def test_the_log_catches_up_with_nothing_lost_and_claims_nothing_unsent(failing, gateway):
    place, down = failing
    two = gateway(store=place, replicas=2, budget="12k")
    user = two.user("ann")
    host, short, nameless = (unchecked(user.host(session=s)) for s in ("work", "short", None))
    host.say("Go.").work(10)
    before = user.store.counts("work")
    with down(user):
        host.step("Taken back.")
        host.rewind(len(host.history) - 2)
        host.step(prose(9000, "whole"), thinking="Hm.")
        sent = host.work(2, 50)[-1]
        host.finish("The last word.")
        short.say("A whole session.").step("Its result.")
        short.finish("Its end.")
        nameless.say("No header.").step("Another result.")
        nameless.finish("Another end.")
    assert "<checkpoint>" in sent_text(sent) and prose(9000, "whole") in sent_text(sent)
    until(lambda: sum(answered(user.store).values()) == 10 + 5 + 2 + 2)

    (unnamed,) = answered(user.store).keys() - {"work", "short"}
    for session, words in (("short", "A whole session."), (unnamed, "No header.")):
        assert (len(logged := texts(user.store, session)), logged[0]) == (4, words)
    assert {prose(9000, "whole"), "The last word."} <= set(texts(user.store, "work"))
    log, after = user.store.log("work"), user.store.counts("work")
    assert user.store.content("work", log.session.tip, 1).text == "The last word."
    assert after | {"messages": 0} == before | {"messages": 0}
    assert log.session.last_turn.revision == log.revisions[-1].number
    exchange = host.say("Go on.").finish()
    assert (exchange.error, host.answer.headers.get("x-unabridged-warning")) == (None, None)
    assert exchange.tokens <= 12_000


def test_a_reply_that_finds_the_store_down_is_logged_by_shutdown(failing, gateway):
    place, down = failing
    one = gateway(store=place)
    user = one.user("ann")
    user.host(session="other").say("Hello.").finish()
    with ExitStack() as outage:
        is_in, may_answer = threading.Event(), threading.Event()
        one.provider.script = lambda _: is_in.set() or (may_answer.wait(60) and Reply("Sown."))
        host = user.host().say("Go.")
        request = threading.Thread(target=user.post, args=(host.path, host.body(), host.headers))
        request.start()
        assert is_in.wait(60)
        outage.enter_context(down(user))
        may_answer.set()
        request.join()
    one.replicas[0].kill()
    assert texts(user.store, "work") == ["Go.", "Sown."]


@pytest.mark.postgres
def test_a_replica_that_missed_a_cut_gets_its_request_through(
    postgres_url, postgres_server, gateway
):
    two = gateway(store=postgres_url, replicas=2, budget="12k")
    user = two.user("ann")
    user.replica, host = two.replicas[0], user.host().say("Go.")
    host.work(2)
    user.replica = two.replicas[1]
    host.work(8)
    postgres_server.stop()
    for user.replica in two.replicas * 2:
        two.provider.queue.append(Reply("Fine.", thinking="Hm."))
        assert user.post(host.path, host.body(), host.headers).status == 200
        host.history += two.provider.exchanges[-1].items
        host.say("Go on.")
    postgres_server.start()
    until(lambda: is_up(user.store) and answered(user.store) == {"work": 14})
    assert len(user.store.log("work").messages) == 28


def test_a_turn_that_was_refused_its_credentials_is_not_logged_late(start):
    rig = start()
    rig.engine.store.database.rows("PRAGMA query_only = ON")
    host = rig.host().say("Go.")
    rig.provider.queue.append(Raw(401, b"{}"))
    assert rig.post(host.path, host.body(), host.headers).status == 401
    rig.engine.store.database.rows("PRAGMA query_only = OFF")
    rig.restart()
    assert rig.store.sessions() == []


def test_one_user_cannot_fill_the_backlog(start, monkeypatch):
    monkeypatch.setattr(backlog, "_MOST_BYTES", 100_000)
    rig, waiting, is_back, logged = start(), backlog.Backlog(), threading.Event(), []

    def add(user, session):
        body = json.dumps(rig.host().say(prose(4000)).body()).encode()
        headers = {"x-unabridged-session": session}
        arrival = rig.engine.prepare(rig.scope, turn_route("anthropic"), body, headers).arrival
        return waiting.add(user, arrival, 0, lambda: is_back.wait(60) and logged.append(user))

    assert [add("greedy", name) for name in "abc"] == [True, True, False]
    assert add("ann", "d")
    is_back.set()
    waiting.close()
    assert sorted(logged) == ["ann", "greedy", "greedy"]
