import pytest

from tests.transcripts.files import messages, outline, read_document, reminder, text
from unabridged.core.model.messages import Call, Media, Message, Text, Thinking
from unabridged.transcripts.model import HostCompaction

IMAGE = {"type": "file", "mime": "image/png", "url": "data:image/png;base64,QQ"}


def export(*saved, **info):
    return read_document({"info": {"id": "ses_1", **info}, "messages": saved})


def said(role, *parts, **info):
    return {"info": {"role": role, **info}, "parts": parts}


def tool(status, **state):
    return {"type": "tool", "tool": "bash", "callID": "c", "state": {"status": status, **state}}


def synthetic(words):
    return {**text(words), "synthetic": True}


@pytest.mark.parametrize(
    ("part", "parts", "failed"),
    [
        (tool("completed", output="ok", metadata={"exit": 0}), (Text("ok"),), False),
        (tool("completed", output="no", metadata={"exit": 3}), (Text("no"),), True),
        (tool("error", error="denied"), (Text("denied"),), True),
        (
            tool("completed", output="read", attachments=[IMAGE]),
            (Text("read"), Media("image", IMAGE["url"])),
            False,
        ),
    ],
)
def test_a_tool_part_is_a_call_and_a_result(part, parts, failed):
    assert messages(export(said("assistant", part))) == [
        Message("assistant", (Call("c", "bash", "{}"),)),
        Message("tool", parts, call_id="c", is_error=failed),
    ]


def test_a_running_tool_has_no_result():
    assert len(export(said("assistant", tool("running"))).records) == 1


def test_each_step_of_a_message_is_a_reply():
    start = {"type": "step-start"}
    thought = {"type": "reasoning", "text": "Hm", "metadata": {"anthropic": {"signature": "sig"}}}
    parts = start, thought, tool("completed", output="ok"), start, text("done")
    transcript = export(said("assistant", *parts, modelID="big"), directory="/repo")
    assert outline(transcript)[1:] == ["tool: ok", "assistant: done"]
    assert messages(transcript)[0].thinking == (Thinking("Hm", "sig"),)
    assert (transcript.session, transcript.folder, transcript.model) == ("ses_1", "/repo", "big")


def test_the_parts_of_a_prompt():
    source = {"type": "file", "mime": "text/plain", "url": "file:///repo/a.py"}
    parts = text("fix"), source, synthetic("x = 1"), {**text("hidden"), "ignored": True}, IMAGE
    transcript = export(said("user", *parts, summary={"diffs": []}, time={"created": 2e12}))
    expected = Text("fix"), Text(reminder("x = 1")), Media("image", IMAGE["url"])
    assert messages(transcript) == [Message("user", expected)]
    assert transcript.records[0].time == 2e9


@pytest.mark.parametrize(
    ("request_fields", "after", "kept"),
    [
        ({"auto": True}, synthetic("Carry on"), []),
        ({"auto": True, "overflow": True}, text("go"), []),
        ({"auto": False}, text("go"), ["user: go"]),
    ],
)
def test_a_compaction_and_its_filler_are_not_records(request_fields, after, kept):
    transcript = export(
        said("user", text("go")),
        said("assistant", text("ok"), id="tail"),
        said("user", {"type": "compaction", "tail_start_id": "tail", **request_fields}),
        said("assistant", text("So far"), summary=True),
        said("user", after),
    )
    assert outline(transcript) == ["user: go", "assistant: ok", *kept]
    assert transcript.compactions == [HostCompaction(2, "So far", 1)]


def test_a_failed_summary_is_no_compaction():
    failed = said("assistant", text("So f"), summary=True, error={"name": "MessageAbortedError"})
    transcript = export(said("user", {"type": "compaction"}), failed)
    assert (transcript.records, transcript.compactions) == ([], [])


def test_what_the_user_undid_is_left_out():
    saved = said("user", text("keep"), id="m1"), said("user", text("undone"), id="m2")
    assert outline(export(*saved, revert={"messageID": "m2"})) == ["user: keep"]


def test_version_2():
    ran = {"status": "completed", "input": {}, "content": [text("no")], "metadata": {"exit": 1}}
    refused = {"status": "error", "input": {}, "error": {"message": "é"}}
    content = [
        {"type": "reasoning", "text": "Hm", "native": {"signature": "sig"}},
        {"type": "tool", "id": "c1", "name": "shell", "state": ran},
        {"type": "tool", "id": "c2", "name": "read", "state": refused},
    ]
    transcript = export(
        {"type": "system", "text": "Rules changed"},
        {"type": "synthetic", "text": reminder("Plan mode")},
        {"type": "user", "text": "go", "files": [{"mime": "image/png", "data": "QQ"}]},
        {"type": "assistant", "model": {"id": "big"}, "content": content},
        {"type": "idle"},
        {"type": "compaction", "summary": "So far"},
        location={"directory": "/repo"},
    )
    calls = Call("c1", "shell", "{}"), Call("c2", "read", "{}")
    error = '{"error":{"message":"é"},"content":[]}'
    assert messages(transcript) == [
        Message("system", (Text("Rules changed"),)),
        Message("user", (Text(reminder("Plan mode")),)),
        Message("user", (Text("go"), Media("image", IMAGE["url"]))),
        Message("assistant", calls, (Thinking("Hm", "sig"),)),
        Message("tool", (Text("no"),), call_id="c1", is_error=True),
        Message("tool", (Text(error),), call_id="c2", is_error=True),
    ]
    assert transcript.compactions == [HostCompaction(6, "So far", 6)]
    assert (transcript.folder, transcript.model, transcript.skipped) == ("/repo", "big", 0)
