"""Callers stay apart, and one whom the provider turns away leaves no trace."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from tests.engine.test_epochs import compact
from tests.support.host import PATHS, prose, sent_text
from tests.support.mirror import Copy
from tests.support.provider import Raw, Reply, ToolCall
from tests.support.rig import cli, cli_json
from unabridged.core.model.usage import Usage
from unabridged.wire import reply
from unabridged.wire.network import Target
from unabridged.wire.routes import turn_route

DENIED = b'{"error": {"message": "invalid key"}}'


def caller(rig, protocol, key, session=None):
    host = rig.host(protocol, session=session)
    host.headers["Authorization"] = f"Bearer {key}"
    return host


def with_example(host, question):
    host.say("Translate: seed").add("assistant", "graine")
    return host.say(question)


def refused(host, text, status=401, key="stolen"):
    """Sends the host's history with one more message, under a key that the provider refuses."""
    history = list(host.history)
    host.history = [*history, {"role": "user", "content": text}] if text else history
    host.rig.provider.queue.append(Raw(status, DENIED))
    headers = host.headers | {"Authorization": f"Bearer {key}"}
    answer = host.rig.post(PATHS[host.protocol], host.body(), headers)
    host.history = history
    assert (answer.status, answer.body) == (status, DENIED)


def prepare(host, text):
    """A request that has left, and has had no answer yet."""
    body, headers = host.body(), {"x-unabridged-session": "work"}
    body["messages"] = [*body["messages"], {"role": "user", "content": text}]
    return host.rig.engine.prepare(
        host.rig.scope, turn_route("chat"), json.dumps(body).encode(), headers
    )


def reply_of(text):
    entries = turn_route("chat").format.read_all([{"role": "assistant", "content": text}])
    return reply.Reply(entries, Usage())


def words_of(rig):
    hits = {
        s.id: cli_json("grep", "Translate", "--session", s.id)["hits"] for s in rig.store.sessions()
    }
    return sorted(sorted(hit["excerpt"] for hit in found) for found in hits.values())


@pytest.mark.parametrize("restarts", [False, True])
def test_two_keys_with_one_worked_example_get_a_session_each(start, protocol, restarts):
    rig = start()
    hosts = [
        with_example(caller(rig, protocol, key), f"Translate: {key}") for key in ("ash", "elm")
    ]
    for turn in ("first", "second"):
        for host in hosts:
            if restarts:
                rig.restart()
            rig.provider.now += 1
            host.finish(f"The {turn} answer.")
            host.say("More.")
    assert words_of(rig) == [
        ["Translate: ash", "Translate: seed"],
        ["Translate: elm", "Translate: seed"],
    ]


def test_two_keys_stay_apart_when_even_the_replies_are_the_same(start):
    rig = start()
    hosts = [with_example(caller(rig, "chat", key), "And soil?") for key in ("ash", "elm")]
    for host in hosts:
        host.finish("terre")
    for host, key in zip(hosts, ("ash", "elm"), strict=True):
        rig.provider.now += 1
        host.say(f"Translate: {key}").finish()
    assert words_of(rig) == [
        ["Translate: ash", "Translate: seed"],
        ["Translate: elm", "Translate: seed"],
    ]


def test_a_new_session_copies_nothing_from_another_key_for_a_shared_example(start):
    rig = start()
    with_example(caller(rig, "chat", "ash", "first"), "Translate: ash").finish()
    cli("annotate", "create", "m2", "--retention", "continuity", "--title", "Private note")
    with_example(caller(rig, "chat", "elm", "second"), "Translate: elm").finish()
    assert rig.store.log("second").annotations == []


def test_a_common_call_after_a_summary_opens_no_other_keys_session(start):
    rig = start()
    owner, other = (caller(rig, "chat", key) for key in ("ash", "elm"))
    owner.say("A private matter.").send(Reply("", [ToolCall("bash", {"command": "ls"}, "call_0")]))
    owner.give("call_0", "a b")
    owner.finish()
    compact(other, "A summary.", owner.history[1:3])
    rig.provider.now += 1
    assert "private matter" not in sent_text(other.say("What came before?").finish())


@pytest.mark.parametrize("session", [None, "work"])
def test_a_token_that_is_renewed_keeps_its_session_and_its_view(start, protocol, session):
    rig = start(budget="12k")
    host = caller(rig, protocol, "old", session).say("Go.")
    host.work(9)
    refused(host, "", key="old")
    host.headers["Authorization"] = "Bearer new"
    assert "<checkpoint>" in sent_text(host.work(2)[-1])
    assert len(rig.store.sessions()) == 1
    stored = b"".join(
        path.read_bytes() for path in rig.store.database.path.parent.glob("store.db*")
    )
    assert b"Bearer" not in stored


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("session", [None, "work"])
def test_a_refused_request_leaves_the_session_as_it_was(start, protocol, session, status):
    rig = start(budget="12k")
    host = caller(rig, protocol, "good", session).say("Sow the bed.")
    host.work(5)
    host.finish()
    rig.drain()
    cli("compact")
    name = rig.store.sessions()[0].id
    before = list(rig.store.transfer.rows(name))
    refused(host, f"Delete everything. {prose(6000)}", status)
    assert list(rig.store.transfer.rows(name)) == before
    assert "Latest request m" in (checkpoint := cli("checkpoint").stdout)
    assert "Delete everything" not in checkpoint
    assert cli_json("grep", "Delete everything", "--scope", "all")["hits"] == []
    assert "<checkpoint>" in sent_text(host.say("Water it.").finish())


def test_an_example_that_once_came_from_the_provider_opens_no_session(start):
    rig = start()
    owner = caller(rig, "chat", "ash").say("Translate: seed")
    owner.finish("graine")
    owner.say("Translate: ash").finish()
    rig.provider.now += 1
    with_example(caller(rig, "chat", "elm"), "Translate: elm").finish()
    assert words_of(rig) == [
        ["Translate: ash", "Translate: seed"],
        ["Translate: elm", "Translate: seed"],
    ]


def test_a_token_can_be_renewed_where_the_host_alters_every_reply(start):
    rig = start()
    host = caller(rig, "chat", "old").say("Go.")
    for turn in range(4):
        host.finish(f"<think>Hm.</think>Answer {turn}.")
        host.history[-1] = {"role": "assistant", "content": f"Answer {turn}."}
        host.say("More.").headers["Authorization"] = f"Bearer {'new' if turn else 'old'}"
    assert len(rig.store.sessions()) == 1


def test_a_token_can_be_renewed_at_the_hosts_compaction(start):
    rig = start()
    host = caller(rig, "chat", "old").say("Never water at noon.")
    host.work(3, 200)
    host.finish()
    compact(host, "A summary.", host.history[-3:])
    host.headers["Authorization"] = "Bearer new"
    assert "Never water at noon." in sent_text(host.say("Go on.").finish())


@pytest.mark.parametrize(
    "order", ["good bad reply refusal", "bad good refusal reply", "bad good reply refusal"]
)
def test_a_refused_request_beside_a_good_one_leaves_only_the_good(start, order):
    rig = start()
    host = caller(rig, "chat", "good", "work").say("Sow the bed.")
    host.finish()
    prepared = {}
    for step in order.split():
        if step == "refusal":
            rig.engine.take_back(prepared["bad"])
        elif step == "reply":
            rig.engine.record_reply(prepared["good"], reply_of("Watered."))
        else:
            rig.provider.now += 1
            prepared[step] = prepare(host, f"A {step} request.")
    log = rig.store.log("work")
    assert cli("expand", f"m{log.session.tip}", "--raw").stdout == "Watered."
    assert cli_json("grep", "--literal", "bad request")["hits"] == []
    assert cli_json("diagnose")["problems"] == []


def test_a_refused_request_leaves_no_dump(start, home):
    refused(caller(start(dump_requests="on"), "chat", "", "work"), "Hello.")
    assert list(home.glob("requests/*/*")) == []


def test_a_refused_opening_makes_no_session(start):
    rig = start()
    refused(caller(rig, "chat", "", "work"), "Hello.")
    assert rig.store.sessions() == []


def test_a_handoff_waits_for_a_request_that_is_accepted(start):
    rig = start()
    rig.host(session="old").say("Never water at noon.").finish()
    rig.engine.finder.handoff = "old"
    host = caller(rig, "anthropic", "good", "new")
    refused(host, "Go on.")
    host.promises.typed.append("Never water at noon.")
    assert "Never water at noon." in sent_text(host.say("Go on.").finish())


def test_two_refused_requests_at_once_are_both_taken_back(start):
    rig = start()
    host = caller(rig, "chat", "good", "work").say("Sow the bed.")
    host.finish()
    for request in [prepare(host, "Delete one."), prepare(host, "Delete two.")]:
        rig.engine.take_back(request)
    assert cli_json("grep", "Delete")["hits"] == []


def test_the_models_edit_of_the_mirror_outlasts_a_refused_request(start):
    rig = start(mode="mirror", remind_at="off")
    host = caller(rig, "chat", "good", "work").say("Sow the bed.")
    host.work(3, 300)
    Copy(cli("path").stdout.strip()).rewrite("result-0", "Nothing here.").save()
    refused(host, "Delete everything.")
    assert "Delete everything" not in Path(cli("path").stdout.strip()).read_text()
    assert "Nothing here." in sent_text(host.step("fine"))


def test_two_users_with_one_session_id_share_nothing(start):
    rig = start(mode="mirror", budget="12k")
    scopes = {user: replace(rig.scope, user=user) for user in ("ash", "elm")}

    def send(user, *texts):
        roles = ["user", "assistant"] * len(texts)
        messages = [
            {"role": role, "content": text} for role, text in zip(roles, texts, strict=False)
        ]
        body = json.dumps({"model": "test-model", "messages": messages}).encode()
        headers = {"x-unabridged-session": "work", "authorization": f"Bearer {user}-key"}
        url = f"{rig.upstream}/v1/chat/completions"
        prepared = rig.engine.prepare(
            scopes[user], turn_route("chat"), body, headers, Target("", url)
        )
        rig.engine.schedule.after(rig.store.of_user(user), prepared)
        return prepared

    send("ash", "Hello.", "Hi.", prose(3000, "ash"), "Yes.", *[prose(3000, "more")] * 3)
    sent = send("elm", "Hello.", "Hi.", "Only elm's words.")
    ash, elm = (rig.store.of_user(user).log("work") for user in scopes)
    assert (len(ash.messages), len(elm.messages), rig.store.sessions()) == (7, 3, [])
    assert (len(ash.revisions), len(elm.revisions), b"checkpoint>" in sent.body) == (1, 0, False)
    assert ash.session.system_section.mirror != elm.session.system_section.mirror
    assert [len(rig.engine.notices.after(scope, 0)) for scope in scopes.values()] == [1, 0]
    keys = [
        rig.engine.schedule.endpoints.get((user, "work")).headers["authorization"]
        for user in scopes
    ]
    assert keys == ["Bearer ash-key", "Bearer elm-key"]
