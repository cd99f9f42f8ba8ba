"""The rarer items and fields of the SDKs' request types, under cuts and patches."""

import base64
import json

import pytest

from tests.support.host import prose, sent_text
from tests.support.provider import Reply, ToolCall
from tests.support.rig import cli
from unabridged.core.budget.tokens import PAGE_TOKENS, message_tokens
from unabridged.engine.tokenizer import count_tokens
from unabridged.wire import FORMATS


def encoded(opening, size=600_000):
    return base64.b64encode(opening + bytes(size)).decode()


def test_a_schema_for_the_reply_counts_against_the_budget(start, protocol):
    schema = {"type": "json_schema", "schema": {"description": prose(9000)}}
    fields = {
        "anthropic": {"output_config": {"format": schema}},
        "chat": {"response_format": {"type": "json_schema", "json_schema": schema}},
        "responses": {"text": {"format": schema}},
    }
    rig = start(budget="20k")
    exchanges = rig.host(protocol, **fields[protocol]).say("Go.").work(10)
    assert 9000 < exchanges[0].tokens < max(each.tokens for each in exchanges) <= 20_000
    assert rig.store.session("work").last_turn.conditions.factor == pytest.approx(1, abs=0.05)


def test_a_generated_image_is_not_counted_by_its_length(start):
    image = {"type": "image_generation_call", "id": "ig_1", "result": encoded(b"\x89PNG\r\n\x1a\n")}
    host = start(budget="20k").host("responses").say("Draw.")
    host.send(Reply("Drawn.", blocks=[image]))
    assert image in host.say("Bluer.").finish().body["input"]


def test_a_fetched_pdf_is_counted_by_pages_and_audio_by_far_less_than_a_file():
    def tokens(protocol, role, block):
        (entry,) = FORMATS[protocol].read({"role": role, "content": [block]})
        return message_tokens(entry.message, count_tokens)

    source = {"type": "base64", "data": encoded(b"%PDF-1.4" + b"/Type /Page " * 3)}
    fetched = {"type": "web_fetch_tool_result", "content": {"content": {"source": source}}}
    assert tokens("anthropic", "assistant", fetched) == pytest.approx(3 * PAGE_TOKENS, abs=100)
    minute = {"type": "input_audio", "input_audio": {"data": encoded(b"RIFF", 60 * 32_000)}}
    assert tokens("chat", "user", minute) < 3000


def test_a_long_shell_output_is_shortened_and_keeps_its_shape(start):
    host = start(budget="12k").host("responses").say("Go.")
    call = {"type": "shell_call", "call_id": "sh1", "action": {"commands": ["make", "false"]}}
    host.send(Reply(blocks=[call]))
    outcomes = [{"type": "exit", "exit_code": 0}, {"type": "timeout"}]
    output = [{"stdout": prose(9000), "stderr": prose(9000), "outcome": each} for each in outcomes]
    host.history.append({"type": "shell_call_output", "call_id": "sh1", "output": output})
    sent = host.finish().body["input"][-1]["output"]
    assert [each["outcome"] for each in sent] == outcomes
    assert "the whole text is m" in sent[0]["stdout"]


@pytest.mark.parametrize("name", ["anthropic", "responses"])
@pytest.mark.parametrize("steps", [1, 12])
def test_a_background_call_may_be_answered_after_it_was_cut(start, name, steps):
    host = start(budget="10k").host(name).say("Go.")
    if name == "anthropic":
        host.send(Reply(calls=[ToolCall("read", {}, "slow1")]))
        host.give("slow1", "Started.")
        host.history[-1]["content"][0]["status"] = "running"
    else:
        call = {"type": "function_call", "call_id": "slow1", "name": "read", "arguments": "{}"}
        host.send(Reply(blocks=[call | {"async": True}]))
    host.work(steps)
    host.send(Reply(calls=[ToolCall("read", {}, "wait1")], thinking="Hm."))
    host.give("slow1", "The build has passed.")
    host.give("wait1", "Ready.")
    text = sent_text(host.work(2, 100)[0])
    assert "The build has passed." in text
    assert ('from="a tool, not the user"' in text) == (steps > 1)
    host.work(12)


def test_a_note_goes_inside_a_result_while_a_server_tool_is_unresolved(start):
    host = start(budget="30k", layout="suffix").host()
    host.fields["tools"].append({"type": "web_search_20250305", "name": "web_search"})
    host.say("Go.").work(8)
    search = {"type": "server_tool_use", "id": "srv1", "name": "web_search", "input": {}}
    host.send(Reply(calls=[ToolCall("read", {}, "beside1")], blocks=[search]))
    host.give("beside1", "Read.")
    cli("compact")
    (result,) = host.send().body["messages"][-1]["content"]
    assert "<checkpoint>" in json.dumps(result["content"])
