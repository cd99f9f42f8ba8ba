"""Fields by which a provider limits what may be changed."""

import json

import pytest

from tests.support.host import PATHS, prose, sent_text
from tests.support.provider import Reply
from tests.support.rig import cli, cli_json
from unabridged.core.model.cuts import safe_cuts
from unabridged.wire import FORMATS


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("anthropic", {"resumption": {"type": "enabled", "token": "t"}}),
        ("anthropic", {"fallback_credit_token": "t"}),
        ("anthropic", {"compaction": {"type": "summarize"}}),
        ("responses", {"prompt_cache_options": {"prewarm": True}}),
    ],
)
def test_a_request_that_is_no_turn_gets_the_view_as_it_stands(start, name, fields):
    rig = start(budget="30k")
    host = rig.host(name).say("Go.")
    host.work(8)
    sent = host.send().body
    cli("compact")
    rig.post(PATHS[name], host.body() | fields, host.headers)
    assert rig.provider.exchanges[-1].body == sent | fields
    assert "<checkpoint>" in sent_text(host.finish())


def test_a_refusal_is_counted_and_changes_no_digest(start):
    host = start(budget="12k").host("chat").say("Go.")
    reply = {"role": "assistant", "content": "No."}
    for turn in range(6):
        host.history.append(reply | {"refusal": prose(4000, str(turn))})
        assert host.say("Why not?").send().tokens <= 12_000
    refusal, empty = map(FORMATS["chat"].read, (host.history[1], reply))
    assert refusal[0].message.body_hash == empty[0].message.body_hash


def test_a_screenshot_that_cannot_be_left_out_stays_counted(start):
    host = start(budget="12k", mode="mirror").host("responses").say("Go.")
    screenshot = {"type": "computer_screenshot", "file_id": "file_1"}
    for step in range(14):
        last = host.send(Reply(blocks=[{"type": "computer_call", "call_id": f"pc{step}"}]))
        assert cli_json("status")["tokens"] == pytest.approx(last.tokens, rel=0.1, abs=100)
        assert host.rig.store.session("work").last_turn.conditions.factor < 1.1
        host.history.append(
            {"type": "computer_call_output", "call_id": f"pc{step}", "output": screenshot}
        )


@pytest.mark.parametrize("name", ["anthropic", "responses"])
def test_a_running_program_keeps_its_calls_and_gets_their_results_whole(start, name):
    host = start(budget="30k", trailer=True).host(name).say("Go.")
    if name == "anthropic":
        host.fields["tools"].append({"type": "code_execution_20260120", "name": "code_execution"})
        program = {"type": "server_tool_use", "id": "p1", "name": "code_execution", "input": {}}
        call = {"type": "tool_use", "name": "read", "input": {}}
        call["caller"] = {"type": "code_execution_20260120", "tool_id": "p1"}
    else:
        program = {"type": "program", "id": "pr_1", "call_id": "p1", "code": "run()"}
        call = {"type": "function_call", "name": "read", "arguments": "{}"}
        call["caller"] = {"type": "program", "caller_id": "p1"}
    rows = json.dumps(prose(9000).splitlines())
    for blocks, id, result in (([program], "in1", rows), ([], "in2", "[]")):
        host.send(Reply(blocks=[*blocks, call | {"id" if name == "anthropic" else "call_id": id}]))
        host.give(id, result)
    assert f"\n{rows}\n" in sent_text(host.send())
    assert "<context-notice>" not in sent_text(host.send())
    assert safe_cuts([each.message for each in FORMATS[name].read_all(host.history)]) == [1]
