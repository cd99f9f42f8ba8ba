"""Cuts that providers accept. The scripted provider refuses all others."""

import json

import pytest

from tests.support.host import prose, sent_text
from tests.support.provider import Provider, Reply, ToolCall
from tests.support.rig import cli


def test_no_position_of_the_cut_parts_a_call_from_its_result(start, protocol):
    rig = start(budget="40k")
    kept = set()
    for recent in range(0, 6000, 400):
        host = rig.host(protocol, session=f"s{recent}").say(f"Go {recent}.")
        host.work(1, 4000)
        for results in (1, 2, 1):
            host.step(*(prose(1000, f"r{n}") for n in range(results)), thinking="Hm.", text="Next.")
        host.send()
        cli("compact", "--session", f"s{recent}", "--keep-recent", recent)
        kept.add(sent_text(host.finish()).partition("</checkpoint>")[2].count("Next."))
    assert len(kept) == 3


def test_results_in_reverse_order_stay_real(start, protocol):
    host = start(budget="10k").host(protocol).say("Go.")
    for step in range(8):
        ids = [f"call{step:03}x{n}" for n in range(2)]
        last = host.send(Reply(calls=[ToolCall("read", {}, each) for each in ids]))
        for each in reversed(ids):
            host.give(each, prose(900, each))
    assert sent_text(last).count("call006x") == 6


def test_a_server_tools_call_and_result_stay_together(start):
    rig = start(budget="10k")
    host = rig.host()
    host.fields["tools"].append({"type": "web_search_20250305", "name": "web_search"})
    host.say("Look it up.")
    for step in range(14):
        call = {"type": "server_tool_use", "id": f"srv{step}", "name": "web_search", "input": {}}
        found = [{"type": "web_search_result", "url": "u", "title": prose(500, str(step))}]
        result = {"type": "web_search_tool_result", "tool_use_id": f"srv{step}", "content": found}
        # The result comes a message later when a client tool is called beside the server's.
        for blocks, name in (([call], f"a{step}"), ([result], f"b{step}")):
            host.send(Reply(calls=[ToolCall("read", {}, name)], blocks=blocks))
            host.give(name, prose(600, name))
    assert len(rig.store.log("work").revisions) > 1


def test_a_revision_asked_for_while_a_call_is_open_waits_for_its_result(start, protocol):
    rig = start(budget="30k")
    host = rig.host(protocol).say("Go.")
    host.work(8)
    host.send(Reply(calls=[ToolCall("read", {}, "opencall1")]))
    cli("compact")
    host.give("opencall1", prose(300, "late"))
    host.work(1, 200)
    cli("compact", "--keep-recent", "800")
    assert "late\n" in sent_text(host.work(1)[0])
    assert len(rig.store.log("work").revisions) == 2


@pytest.mark.parametrize("binding", ["error", "drop", "allow", "unchecked"])
def test_stale_thinking_goes_and_new_thinking_survives(start, binding):
    host = start(Provider(binding=binding), budget="30k").host().say("Go.")
    assert host.work(8)[-1].thinking_kept == 7
    cli("compact")
    assert [exchange.thinking_kept for exchange in host.work(3)] == [0, 1, 2]


def test_the_hosts_request_to_drop_blocks_goes_through(start):
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    host = start(budget="10k").host(thinking=thinking)
    host.headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
    assert host.say("Go.").work(12)[-1].body["thinking"] == thinking


def test_a_host_that_strips_its_thinking_keeps_its_session_and_revision(start):
    rig = start(budget="12k")
    host = rig.host(session=None).say("Go.")
    host.work(9)
    for item in host.history[1::2]:
        item["content"] = [block for block in item["content"] if block["type"] != "thinking"]
    host.promises.host_changed_history()
    assert "<checkpoint>" in sent_text(host.work(1)[0])
    (session,) = rig.store.sessions()
    assert len(rig.store.log(session.id).revisions) == 1


@pytest.mark.parametrize("strict", [True, False])
def test_under_manual_thinking_an_open_turn_is_closed_not_stripped(start, strict):
    rig = start(Provider(strict_t4=strict), budget="12k")
    host = rig.host(thinking={"type": "enabled", "budget_tokens": 2048}).say("Go.")
    exchanges = host.work(16)
    step, revised = next((n, e) for n, e in enumerate(exchanges) if "<checkpoint>" in sent_text(e))
    assert [message["role"] for message in revised.body["messages"]] == ["user"]
    assert f"| result-{step - 1}\n" in sent_text(revised)
    assert exchanges[step + 1].thinking_kept == 1


def test_under_manual_thinking_a_human_turn_keeps_whole_steps(start):
    host = start(budget="30k").host(thinking={"type": "enabled", "budget_tokens": 2048}).say("Go.")
    host.work(8)
    host.finish()
    cli("compact")
    assert len(host.say("More.").finish().body["messages"]) > 3


def test_a_reply_of_thinking_alone_is_not_sent_empty(start):
    host = start(budget="30k").host().say("Go.")
    host.work(8)
    host.add("system", "Mind the time.")
    host.send(Reply(thinking="Only this.", redacted=True))
    cli("compact")
    host.say("Well?").finish()
    assert host.say("And?").finish().thinking_kept == 1


@pytest.mark.parametrize("server", ["deepseek", "gemini", "mistral", "qwen", "alternating"])
def test_strict_compatible_servers_accept_the_view(start, server):
    rig = start(Provider(server=server), budget="10k")
    host = rig.host("chat")
    for turn in range(3):
        host.say(f"Task {turn}.").work(5)
        host.finish()
    assert len(rig.store.log("work").revisions) >= 2


def test_stored_responses_items_keep_their_reasoning(start):
    rig = start(budget="10k")
    host = rig.host("responses", store=True).say("Go.")
    for step in range(12):
        last = host.step(prose(1500, str(step)), text="Looking.", thinking="Hm.")
    assert [item.get("type") for item in last.body["input"][1:3]] == ["reasoning", "message"]


def test_configuration_in_system_messages_folds_to_its_latest_state(start):
    host = start(budget="10k").host().say("Go.")
    added = {
        "type": "tool_addition",
        "tool": {"type": "tool_definition", "definition": host.tool("x")},
    }
    for step in range(16):
        effort = "high" if step == 4 else "low"
        content = {1: [added], 2: "AGENTS.md now says: use tabs."}.get(step, [])
        if step <= 4:
            host.history.append(
                {"role": "system", "content": content, "output_config": {"effort": effort}}
            )
        last = host.work(1)[0]
    system = [message for message in last.body["messages"] if message["role"] == "system"]
    assert [message["output_config"]["effort"] for message in system] == ["low", "high"]
    assert system[1]["content"] == [
        added,
        {"type": "text", "text": "AGENTS.md now says: use tabs."},
    ]


def test_responses_configuration_and_compaction_items_survive_every_cut(start):
    host = start(Provider(foreign_signatures=True), budget="10k").host("responses").say("Go.")
    items = [
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
        {"type": "additional_tools", "role": "developer", "tools": [host.tool("late")]},
        {"type": "compaction", "id": "cmp_1", "encrypted_content": "b3BhcXVl"},
        {"type": "configuration_update", "reasoning": {"effort": "high"}},
    ]
    for item in items:
        host.work(1)
        host.history.append(item)
    sent = host.work(16)[-1].body["input"]
    assert [item for item in sent if item in items] == items[1:]
    assert "<checkpoint>" in json.dumps(sent[sent.index(items[2]) + 1])


def test_a_tool_reference_survives_every_cut(start):
    host = start(budget="10k").host()
    host.fields["tools"].append(host.tool("later", defer_loading=True))
    host.say("Go.").work(1)
    host.send(Reply(calls=[ToolCall("read", {}, "search1")]))
    host.give("search1", [{"type": "tool_reference", "tool_name": "later"}])
    host.promises.host_changed_history()
    assert '"tool_name": "later"' in json.dumps(host.work(16)[-1].body["messages"])


def test_the_checkpoint_follows_the_providers_own_compaction_block(start):
    host = start(Provider(foreign_signatures=True), budget="10k").host()
    block = {"type": "compaction", "content": "Earlier work.", "signature": "c2ln"}
    host.history.append({"role": "assistant", "content": [block]})
    messages = host.say("Carry on.").work(14)[-1].body["messages"]
    assert messages[0]["content"] == [block]
    assert "<checkpoint>" in messages[1]["content"][-1]["text"]


def test_no_cache_mark_is_added_or_lost(start):
    host = start(budget="10k").host().say("Go.")
    host.fields["tools"][0]["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
    host.step(prose(50_000))
    assert {exchange.raw.count(b"cache_control") for exchange in host.work(12)} == {3}
