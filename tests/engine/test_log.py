"""Identity, branches, variants and restarts."""

import json
import sqlite3

import pytest

from tests.support.host import PATHS, PROTOCOLS, prose, sent_text
from tests.support.provider import Provider, Raw, Reply, ToolCall
from tests.support.rig import cli, cli_json
from unabridged.core.model.identity import identities, own_key
from unabridged.core.model.messages import Call, Message, Text, stable_hash
from unabridged.engine.plan import matching


def hits(*arguments):
    return cli_json("grep", *arguments)["hits"]


def test_identities_are_stored_so_they_may_never_change():
    messages = [
        Message("user", (Text("hello"),)),
        Message("system", (Text("be brief"),)),
        Message("assistant", (Call("c1", "read", "{}"),)),
        Message("tool", (Text("text"),), call_id="c1"),
    ]
    assert identities(map(own_key, messages)) == [
        "b1b73f07a9bf264c6d81f1eb98482ab3",
        "b1b73f07a9bf264c6d81f1eb98482ab3+1",
        "b5e55e919b9d2d91c31b5ac3628b42a6",
        "ab5bdeb78e707742159b4d5e51e5a8f2",
    ]
    assert messages[3].body_hash == "821e24025c16f22a7f9a855623dc1f53"


def test_a_message_is_stored_and_counted_once(start, protocol, monkeypatch):
    rig = start(budget="12k", process=False)
    host = rig.host(protocol).say("Go.")
    host.work(10)
    host.finish()
    rig.restart()
    counted = []
    monkeypatch.setattr(matching, "message_tokens", lambda message, _: counted.append(message) or 5)
    host.say("More.").finish("Bye.")
    assert [message.text for message in counted] == ["More.", "Bye."]
    log = rig.store.log("work")
    assert len(log.messages) == 24 + (protocol == "chat")
    assert {len(bodies) for bodies in log.bodies.values()} == {1}


@pytest.mark.parametrize("stream", [False, True])
def test_the_last_reply_is_logged_and_is_provisional_until_sent_back(start, protocol, stream):
    host = start().host(protocol, stream=stream).say("Go.")
    host.finish("The parsnips are sown.")
    (hit,) = hits("parsnips")
    assert cli_json("describe", hit["address"])["provisional"]
    host.say("Thanks.").finish()
    facts = cli_json("describe", hit["address"])
    assert (facts["provisional"], facts["variants"]) == (False, 1)


def test_a_cleared_result_is_a_variant_and_replaces_nothing(start):
    rig = start()
    host = rig.host("chat").say("Go.")
    host.step("the real output")
    host.work(1)
    host.history[2] = host.history[2] | {"content": "[Old tool result content cleared]"}
    host.promises.host_changed_history()
    assert "the real output" not in sent_text(host.finish())
    assert cli("expand", "m4", "--raw").stdout == "the real output"
    assert cli("expand", "m4.2", "--raw").stdout == "[Old tool result content cleared]"
    assert len(rig.store.log("work").messages) == 7


def test_reminders_and_system_prompts_that_change_do_not_fork_the_log(start):
    rig = start(budget="12k")
    host = rig.host("chat").say("Plan it.\n<system-reminder>plan mode</system-reminder>")
    host.work(9)
    host.history[0] = {"role": "user", "content": [{"type": "text", "text": "Plan it."}]}
    host.system = "You are a coding agent. Today is another day."
    host.promises.host_changed_history()
    text = sent_text(host.work(1)[0])
    assert "another day" in text
    assert "plan mode" not in text
    log = rig.store.log("work")
    assert len(log.revisions) == 1
    assert log.branch(log.session.tip) == list(log.messages)


def test_unknown_blocks_and_fields_are_kept_whole(start):
    rig = start()
    item = {"role": "user", "x": 2**70, "content": [{"type": "hologram", "depth": [1.5, None]}]}
    rig.provider.queue.append(Raw(200, b"{}"))
    rig.post(PATHS["anthropic"], {"model": "m", "messages": [item]})
    assert cli_json("expand", "m1", "--raw")["wire"] == [item]


def test_a_session_can_change_protocol(start):
    rig = start(budget="12k")
    for protocol in PROTOCOLS:
        host = rig.host(protocol).say("Go.")
        for step in range(9):
            last = host.step(prose(1500, str(step)), text="Looking.")
        assert "<checkpoint>" in sent_text(last)
    log = rig.store.log("work")
    assert len(log.revisions) == 1
    assert len(log.messages) == 19


@pytest.mark.parametrize("session", ["work", None])
@pytest.mark.parametrize("back_to", [2, 9])
def test_after_a_rewind_nothing_of_the_abandoned_branch_is_in_view(
    start, protocol, session, back_to
):
    rig = start(budget="12k")
    host = rig.host(protocol, session=session).say("Go.")
    host.work(back_to)
    host.finish()
    length = len(host.history)
    host.say("Try the zeppelin approach.").work(14, label="zeppelin")
    abandoned = list(host.history)
    host.rewind(length)
    for exchange in host.say("Try barges.").work(14, label="barge"):
        assert "zeppelin" not in sent_text(exchange)
    assert len(rig.store.sessions()) == 1
    assert all(hit["abandoned"] for hit in hits("zeppelin"))
    assert "zeppelin" not in cli("checkpoint").stdout

    host.rewind(0)
    host.history = abandoned
    assert "barge" not in sent_text(host.finish())


def test_conversations_that_open_alike_are_separate_sessions(start, protocol):
    rig = start()
    first, second = (rig.host(protocol, session=None).say("Hello.") for _ in range(2))
    for turn in range(3):
        for host, name in ((first, "apple"), (second, "pear")):
            rig.provider.now += 1
            host.finish(f"{name} {turn}")
            host.say("Next.")
    found = [{hit["session"] for hit in hits(name, "--scope", "all")} for name in ("apple", "pear")]
    assert [len(each) for each in found] == [1, 1]
    assert found[0] != found[1]


def test_a_retried_opening_is_one_session(start):
    rig = start()
    host = rig.host(session=None).say("Hello.")
    rig.provider.queue.append(Raw(529, b"{}"))
    rig.post(PATHS["anthropic"], host.body())
    host.finish()
    assert len(rig.store.sessions()) == 1


def test_a_fork_under_a_new_id_keeps_the_view_and_its_thinking(start):
    rig = start(budget="12k")
    host = rig.host().say("Go.")
    host.step(prose(9000, "patched"))
    before = host.work(8)[-1]
    host.headers["X-Unabridged-Session"] = host.promises.session = "fork"
    after = host.work(1, label="forked")[0]
    host.finish()
    assert after.prefix[: len(before.prefix)] == before.prefix
    assert cli("expand", "fork:m3", "--raw").stdout == prose(9000, "patched")
    assert not hits("forked", "--session", "work")


@pytest.mark.parametrize(
    ("headers", "name", "parent"),
    [
        ({"X-Claude-Code-Session-Id": "a", "x-claude-code-agent-id": "b"}, "a.b", "a"),
        ({"session-id": "a", "thread-id": "b", "x-codex-parent-thread-id": "a"}, "b", "a"),
        ({"x-opencode-session-id": "b", "x-opencode-parent-session-id": "a"}, "b", "a"),
        ({"X-Unabridged-Session": "mine", "thread-id": "b"}, "mine", ""),
    ],
)
def test_sessions_and_subagents_are_known_by_the_hosts_headers(start, headers, name, parent):
    rig = start()
    rig.post(PATHS["chat"], rig.host("chat").say("Go.").body(), headers)
    assert [(each.id, each.parent) for each in rig.store.sessions()] == [(name, parent)]


def test_side_requests_get_the_view_and_log_nothing(start):
    rig = start(budget="12k")
    host = rig.host().say("Go.")
    host.work(9)
    turn = host.send()
    version = rig.store.version("work")
    rig.post("/v1/messages/count_tokens", host.body(), host.headers)
    assert rig.provider.exchanges[-1].raw == turn.raw
    title = {"system": "You are a title generator.", "messages": [{"role": "user", "content": "x"}]}
    rig.post(PATHS["anthropic"], title, host.headers)
    assert rig.store.version("work") == version


def test_the_hosts_compaction_starts_an_epoch_of_the_same_log(start, protocol):
    rig = start(budget="12k")
    host = rig.host(protocol, session=None).say("Go.")
    host.work(8)
    length = len(host.history)
    host.work(1, label="kept")
    host.work(1, label="unsent")
    tail = host.history[length:]
    host.history.append({"role": "user", "content": "You MUST summarize the conversation above."})
    assert "<checkpoint>" in sent_text(host.send())
    (before,) = hits("kept-8")

    host.rewind(0)
    host.add("user", "The conversation history before this point was compacted into: sowing.")
    host.history += tail
    host.work(10, label="later")
    assert len(rig.store.sessions()) == 1
    assert [hit["address"] for hit in hits("kept-8")] == [before["address"]]
    assert [hit["abandoned"] for hit in hits("result-0") + hits("unsent")] == [False, False]
    assert not hits("MUST summarize")


def test_after_kill_9_the_same_bytes_are_forwarded(start, protocol):
    rig = start(budget="12k", process=True)
    host = rig.host(protocol).say("Go.")
    host.step(prose(9000, "patched"))
    for _ in range(3):
        host.work(4)
        before = host.send()
        rig.restart()
        assert host.send().raw == before.raw
    assert rig.store.log("work").revisions


def test_a_shortened_result_outlives_a_restart_a_day_and_a_new_cap(start, protocol):
    rig = start(budget="48k")
    host = rig.host(protocol).say("Go.")
    host.step(prose(30_000, "long"))
    before = host.send()
    rig.restart(observation_cap="500")
    rig.provider.now += 24 * 3600
    assert host.send().raw == before.raw
    assert cli("expand", hits("long")[0]["address"], "--raw").stdout == prose(30_000, "long")


def test_a_model_that_echoes_our_markers_changes_nothing(start, protocol):
    host = start(budget="12k").host(protocol).say("Go.")
    host.work(9)
    echo = sent_text(host.send())
    echo = echo[echo.index("<checkpoint>") : echo.index("</checkpoint>") + 13]
    host.send(Reply(echo, [ToolCall("read", {}, "echo00001")]))
    host.give("echo00001", echo)
    assert host.send().raw == host.send().raw
    host.work(12)


def test_when_the_store_cannot_be_written_nothing_unstored_leaves_the_view(start, protocol, caplog):
    rig = start(budget="12k")
    host = rig.host(protocol).say("Go.")
    host.work(9)
    rig.engine.store.database.rows("PRAGMA query_only = ON")
    host.promises.expects_fault = True
    host.step(prose(9000, "whole"), thinking="Hm.")
    text = sent_text(host.work(3)[-1])
    assert "<checkpoint>" in text
    assert prose(9000, "whole") in text
    assert "cannot use the store" in caplog.text
    assert "cannot use the store" in host.answer.headers["x-unabridged-warning"]

    rig.engine.store.database.rows("PRAGMA query_only = OFF")
    host.promises.expects_fault = False
    host.work(2)
    assert hits("whole")


def test_when_the_store_cannot_be_read_the_view_in_memory_serves(start):
    rig = start(budget="12k")
    host = rig.host(session=None).say("Go.")
    host.work(9)
    rig.engine.store.close()
    host.promises.expects_fault = True
    assert "<checkpoint>" in sent_text(host.finish())


def test_an_internal_error_forwards_the_last_good_view_and_is_reported(start, monkeypatch):
    rig = start(budget="12k")
    host = rig.host().say("Go.")
    host.work(9)
    monkeypatch.setattr(matching, "full_text", lambda message: 1 / 0)
    host.promises.expects_fault = True
    assert "<checkpoint>" in sent_text(host.finish())
    assert "internal ZeroDivisionError" in cli("status").stdout


def test_two_proxies_can_share_a_session(start):
    provider = Provider()
    first, second = start(provider, budget="12k"), start(provider, budget="12k")
    host = first.host().say("Go.")
    for step in range(16):
        host.rig = (first, second)[step % 2]
        host.work(1)
    assert len(first.store.log("work").messages) == 32


def test_record_mode_stores_and_changes_nothing(start, protocol):
    host = start(mode="record", budget="9k").host(protocol).say("Go.")
    host.promises.expects_to_fit = False
    host.step(prose(20_000, "big"))
    assert host.send().raw == json.dumps(host.body()).encode()
    assert hits("big")


def test_off_mode_stores_nothing(start, home):
    rig = start(mode="off")
    assert rig.post(PATHS["chat"], rig.host("chat").say("Go.").body()).status == 200
    with sqlite3.connect(home / "store.db") as database:
        assert database.execute("SELECT count(*) FROM sessions").fetchone() == (0,)


def test_a_counted_call_id_does_not_make_two_calls_one(start, protocol):
    rig = start(budget="12k")
    host = rig.host(protocol).say("Go.")
    for name in ("abandoned", "live"):
        host.rewind(1)
        for step in range(11):
            call = ToolCall("read", {"path": f"{name}{step}.py"}, f"call_{step}")
            last = host.send(Reply(calls=[call]))
            host.give(call.id, prose(1500, name))
    assert "abandoned" not in sent_text(last)


@pytest.mark.parametrize(
    ("call_id", "changed"),
    [("call_0", {"path": "a", "all": False}), ("toolu_" + "a1B2" * 6, {"path": "/srv/a"})],
)
def test_arguments_that_a_host_alters_do_not_fork_the_log(start, call_id, changed):
    rig = start()
    host = rig.host().say("Go.")
    host.send(Reply(calls=[ToolCall("read", {"path": "a"}, call_id)]))
    host.history[-1]["content"][-1]["input"] = changed
    host.give(call_id, "text")
    host.finish()
    assert len(rig.store.log("work").messages) == 4


def test_conversations_of_two_folders_never_join_by_a_counted_id(start):
    rig = start()
    for folder in ("/srv/a", "/srv/b"):
        rig.provider.now += 1
        host = rig.host(session=None, system=f"Working directory: {folder}").say("Run the tests.")
        host.step(f"output of {folder}")
        host.finish()
    assert len(rig.store.sessions()) == 2


def test_asking_what_was_done_so_far_opens_no_epoch(start):
    rig = start()
    host = rig.host().say("What did we do so far?")
    host.finish()
    assert host.say("Go on.").send().raw == json.dumps(host.body()).encode()


def test_one_odd_item_does_not_cost_the_view(start):
    rig = start(budget="12k")
    host = rig.host("responses").say("Go.")
    host.work(12)
    host.history.append({"role": "user", "content": [{"type": "input_text"}]})
    rig.post(PATHS["responses"], host.body(), host.headers)
    assert "<checkpoint>" in sent_text(rig.provider.exchanges[-1])


def test_a_token_count_has_the_patch_that_the_turn_will_have(start):
    rig = start(budget="16k")
    host = rig.host().say("Go.")
    host.step(prose(40_000))
    counted = rig.post("/v1/messages/count_tokens", host.body(), host.headers).json()
    assert counted["input_tokens"] == host.finish().tokens


def test_a_hosts_tag_that_the_user_only_mentions_stays_in_the_key_as_released():
    typed = "What is <session_context> a </session_context> for?"
    assert own_key(Message("user", (Text(typed),))) == stable_hash("user", typed.replace(" ", ""))
