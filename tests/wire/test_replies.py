"""Replies and errors, in the shapes that the SDKs and compatible servers give them."""

import json

import pytest

from tests.support.work import lines_run
from unabridged.core.model.usage import Usage
from unabridged.wire import FORMATS
from unabridged.wire.framing import ServerSentEvents
from unabridged.wire.reply import ReplyReader


def streamed(*events):
    reader = ReplyReader(FORMATS["anthropic"], ServerSentEvents())
    for event in ({"type": "message_start", "message": {}}, *events, {"type": "message_stop"}):
        reader.feed(f"data: {json.dumps(event)}\n\n".encode())
    return reader


def block(index, opening, *deltas, **closing):
    yield {"type": "content_block_start", "index": index, "content_block": opening}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index, **closing}


def test_an_incomplete_block_is_no_part_of_the_reply():
    text, half = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Half"}
    fallback = {"type": "fallback", "to": {"model": "other"}}
    call = {"type": "tool_use", "id": "t1", "name": "read", "input": {}}
    reader = streamed(
        *block(0, text, half, incomplete=True),
        *block(0, fallback),
        *block(1, text, half, half, incomplete=False),
        *block(2, call, {"type": "input_json_delta", "partial_json": '{"pa'}, incomplete=True),
    )
    assert reader.assembler.items()[0]["content"] == [fallback, text | {"text": "HalfHalf"}]


def test_a_later_summary_or_signature_replaces_the_earlier():
    summaries = ({"type": "compaction_delta", "content": each} for each in ("One", "One, two"))
    signatures = ({"type": "signature_delta", "signature": each} for each in ("YQ==", "Yg=="))
    reader = streamed(
        *block(0, {"type": "compaction", "content": None}, *summaries),
        *block(1, {"type": "thinking", "thinking": "", "signature": ""}, *signatures),
    )
    summary, thinking = reader.assembler.items()[0]["content"]
    assert (summary["content"], thinking["signature"]) == ("One, two", "Yg==")


@pytest.mark.parametrize("served", ["message", "fallback_message"])
def test_the_context_is_that_of_the_call_that_wrote_the_reply(served):
    sizes = (("message", 900), (served, 1000), ("advisor_message", 70), ("compaction", 50))
    iterations = [{"type": kind, "input_tokens": size} for kind, size in sizes]
    usage = {"input_tokens": 1900, "output_tokens": 5, "iterations": iterations}
    reader = streamed({"type": "message_delta", "usage": usage})
    assert reader.reply().usage == Usage(input=1000, output=5)


def test_cache_writes_that_last_an_hour_are_told_apart():
    kept = {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20}
    usage = {"input_tokens": 1, "cache_creation_input_tokens": 30, "cache_creation": kept}
    reader = streamed({"type": "message_delta", "usage": usage})
    assert reader.reply().usage == Usage(input=31, cache_write=30, cache_write_1h=20)


def test_a_failed_response_is_no_reply_even_if_it_names_no_error():
    reader = ReplyReader(FORMATS["responses"])
    reader.feed(json.dumps({"status": "failed", "error": None, "output": []}).encode())
    reader.close()
    assert reader.assembler.error
    assert not reader.assembler.done


def call_delta(index):
    call = {"index": index, "id": f"c{index}", "function": {"name": "read", "arguments": "{}"}}
    return {"choices": [{"delta": {"tool_calls": [call]}}]}


def output_item(index):
    item = {"type": "function_call", "call_id": f"c{index}", "name": "read", "arguments": "{}"}
    return {"type": "response.output_item.done", "item": item}


@pytest.mark.parametrize(("name", "event"), [("chat", call_delta), ("responses", output_item)])
def test_six_times_the_calls_are_six_times_the_work(name, event):
    def read(count):
        reader = ReplyReader(FORMATS[name], ServerSentEvents())
        for index in range(count):
            reader.feed(f"data: {json.dumps(event(index))}\n\n".encode())
        assert len(reader.reply().entries[0].message.calls) == count

    assert lines_run(read, 600) < 7 * lines_run(read, 100)
