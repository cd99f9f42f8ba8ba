import pytest

from tests.transcripts.files import messages, outline, read_lines, reminder, text
from unabridged.core.model.messages import Call, Media, Message, Text, Thinking
from unabridged.transcripts.model import HostCompaction

HEADER = {"type": "session", "id": "s1", "cwd": "/repo"}


def entry(role, content=None, **fields):
    return {"type": "message", "message": {"role": role, "content": content, **fields}}


def node(name, parent, saved):
    return {**saved, "id": name, "parentId": parent}


def test_a_step_with_thinking_a_call_and_an_image():
    thinking = {"type": "thinking", "thinking": "Look.", "thinkingSignature": "sig"}
    call = {"type": "toolCall", "id": "c1", "name": "read", "arguments": {"path": "é.png"}}
    image = {"type": "image", "data": "QUJD", "mimeType": "image/png"}
    transcript = read_lines(
        HEADER,
        {**entry("user", "Open it"), "timestamp": "1970-01-01T00:01:00.500Z"},
        entry("assistant", [thinking, call], model="small"),
        entry("toolResult", [text("cropped"), image], toolCallId="c1", isError=True),
    )
    assert messages(transcript) == [
        Message("user", (Text("Open it"),)),
        Message(
            "assistant", (Call("c1", "read", '{"path": "é.png"}'),), (Thinking("Look.", "sig"),)
        ),
        Message(
            "tool",
            (Text("cropped"), Media("image", "data:image/png;base64,QUJD")),
            call_id="c1",
            is_error=True,
        ),
    ]
    assert [record.time for record in transcript.records] == [60.5, None, None]
    assert (transcript.host, transcript.session) == ("pi", "s1")
    assert (transcript.folder, transcript.model) == ("/repo", "small")


def test_the_index_of_a_version_1_compaction_counts_the_header_and_bookkeeping():
    transcript = read_lines(
        HEADER,
        entry("user", "one"),
        {"type": "thinking_level_change"},
        entry("assistant", [text("two")]),
        entry("user", "three"),
        {"type": "compaction", "summary": "So far", "firstKeptEntryIndex": 3},
    )
    assert transcript.compactions == [HostCompaction(3, "So far", 1)]
    assert transcript.skipped == 0


def test_a_tree_is_read_along_its_live_branch():
    transcript = read_lines(
        HEADER,
        node("a", None, entry("user", "start")),
        node("b", "a", entry("assistant", [text("ready")])),
        node("c", "b", entry("user", "abandoned")),
        node("d", "c", {"type": "compaction", "summary": "abandoned", "firstKeptEntryId": "c"}),
        node("e", "b", {"type": "branch_summary", "summary": "Tried X."}),
        node("f", "e", {"type": "compaction", "summary": "live", "firstKeptEntryId": "b"}),
    )
    assert outline(transcript)[:2] == ["user: start", "assistant: ready"]
    assert outline(transcript)[2].endswith("<summary>\nTried X.</summary>")
    assert transcript.compactions == [HostCompaction(3, "live", 1)]
    assert transcript.session == "s1"


def test_a_lost_parent_does_not_cost_the_history_before_it():
    first, last = entry("user", "first"), entry("user", "last")
    transcript = read_lines(HEADER, node("a", None, first), node("c", "lost", last))
    assert outline(transcript) == ["user: first", "user: last"]


def test_a_cycle_of_parents_ends():
    first, last = entry("user", "first"), entry("user", "last")
    assert len(read_lines(HEADER, node("a", "b", first), node("b", "a", last)).records) == 2


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"output": "ok", "exitCode": 0}, ["user: Ran `make`\n```\nok\n```"]),
        ({"exitCode": 2}, ["user: Ran `make`\n(no output)\n\nCommand exited with code 2"]),
        ({"cancelled": True}, ["user: Ran `make`\n(no output)\n\n(command cancelled)"]),
        (
            {"output": "a", "truncated": True, "fullOutputPath": "all.log"},
            ["user: Ran `make`\n```\na\n```\n\n[Output truncated. Full output: all.log]"],
        ),
        ({"output": "private", "excludeFromContext": True}, []),
    ],
)
def test_a_command_that_the_user_ran(fields, expected):
    assert outline(read_lines(HEADER, entry("bashExecution", command="make", **fields))) == expected


def test_system_sections_and_an_extensions_message():
    transcript = read_lines(
        HEADER,
        entry("system", "", sections={"preamble": "You code.", "rules": "Be brief."}),
        {"type": "custom_message", "content": "Lint passed"},
        {"type": "custom", "data": {"state": 1}},
    )
    assert outline(transcript) == [
        "system: You code.\n\nBe brief.",
        f"user: {reminder('Lint passed')}",
    ]
