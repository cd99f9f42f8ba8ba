import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.transcripts import test_claude_code as claude
from tests.transcripts import test_codex as codex
from tests.transcripts import test_opencode as opencode
from tests.transcripts import test_pi as pi
from tests.transcripts.files import (
    assert_sendable,
    lines,
    outline,
    read_bytes,
    read_lines,
    text,
)
from tests.transcripts.test_openai import CHAT, say
from unabridged.transcripts import TranscriptError, read_transcript
from unabridged.transcripts.repair import sendable

WORDS = "one\u2028line, café"
EXPECTED = [f"user: {WORDS}", "assistant: ok"]
SESSIONS = {
    "pi": [pi.HEADER, pi.entry("user", WORDS), pi.entry("assistant", [text("ok")])],
    "claude-code": [claude.user("u", None, WORDS), claude.reply("a", "u", text("ok"))],
    "codex": [codex.say("user", WORDS), codex.say("assistant", "ok")],
    "openai": [say("user", WORDS), say("assistant", "ok")],
}
each_host = pytest.mark.parametrize("host", SESSIONS)


@each_host
@pytest.mark.parametrize(
    "saved",
    [
        lambda records: "\ufeff" + lines(records),
        lambda records: lines(records).replace("\n", "\r\n"),
        lambda records: "\n" + lines(records).replace("\n", "\n \n"),
        lambda records: lines(records).replace("\n", ""),
        lambda records: lines(records) + "\0" * 50,
        lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
        json.dumps,
    ],
    ids=["bom", "crlf", "blank lines", "one line", "nul padding", "indented", "array"],
)
def test_the_way_a_file_is_saved_changes_nothing(host, saved):
    transcript = read_bytes(saved(SESSIONS[host]).encode())
    assert (transcript.host, outline(transcript), transcript.skipped) == (host, EXPECTED, 0)


@each_host
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_names_the_encoding(host, encoding):
    data = ("\ufeff" + lines(SESSIONS[host])).encode(encoding)
    for saved, skipped in ((data, 0), (data + '{"é'.encode(encoding)[:-1], 1)):
        transcript = read_bytes(saved)
        assert (outline(transcript), transcript.skipped) == (EXPECTED, skipped)


@each_host
@pytest.mark.parametrize("after", [b"\n", b"\r\n", b""])
@pytest.mark.parametrize("kept", [1, 2, 3])
def test_a_line_torn_inside_a_character_costs_that_line(host, kept, after):
    *before, last = SESSIONS[host]
    torn = b'{"text": "' + "🌷".encode()[:kept] + after
    transcript = read_bytes(lines(before).encode() + torn + lines([last]).encode())
    assert (outline(transcript), transcript.skipped) == (EXPECTED, 1)


@each_host
def test_a_last_line_torn_at_any_byte_is_one_skipped_record(host):
    whole, last = lines(SESSIONS[host]).encode(), lines(SESSIONS[host][-2:-1]).encode()
    for length in range(1, len(last) - 1):
        transcript = read_bytes(whole + last[:length])
        assert (outline(transcript), transcript.skipped) == (EXPECTED, 1)


@each_host
@pytest.mark.parametrize(
    "torn", ['{"type": "mess\n', '{"type":\n', '{"type": "mess', "9" * 5000 + "\n"]
)
def test_reading_goes_on_after_a_torn_record(host, torn):
    *before, last = SESSIONS[host]
    transcript = read_bytes((lines(before) + torn + lines([last])).encode())
    assert (outline(transcript), transcript.skipped) == (EXPECTED, 1)


def test_a_call_with_a_very_long_number_is_read():
    digits = "7" * 5000
    call = {"type": "tool_use", "id": "c", "name": "add", "input": {"n": "DIGITS"}}
    records = lines([claude.user("u", None, WORDS), claude.reply("a", "u", call)])
    transcript = read_bytes(records.replace('"DIGITS"', digits).encode())
    assert not transcript.skipped
    assert digits in outline(transcript)[1]


@pytest.mark.parametrize(
    ("host", "damaged"),
    [
        *((host, value) for host in SESSIONS for value in ("words", 7, [1], None)),
        ("pi", {"type": "message", "message": "words"}),
        ("pi", {**pi.entry("user", "words"), "type": "novel"}),
        ("claude-code", claude.user("x", "a", [claude.result("c", "out"), 7])),
        ("claude-code", {**claude.user("x", "a", "words"), "type": "novel"}),
        ("codex", codex.item("function_call", arguments="{}")),
        ("codex", {**codex.say("user", "words"), "type": "novel"}),
        ("openai", say("narrator", "words")),
        ("openai", say("user", [text(None)])),
    ],
)
def test_a_record_of_the_wrong_shape_is_counted(host, damaged):
    transcript = read_lines(*SESSIONS[host], damaged)
    assert (outline(transcript), transcript.skipped) == (EXPECTED, 1)


@each_host
def test_unknown_bookkeeping_is_not_counted(host):
    transcript = read_lines(*SESSIONS[host], {"type": "novel", "payload": {"size": 1}})
    assert (outline(transcript), transcript.skipped) == (EXPECTED, 0)


def test_a_lone_surrogate_passes():
    assert outline(read_bytes(rb'{"role": "user", "content": "\ud83d"}')) == ["user: \ud83d"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the file is empty"),
        (b"\xef\xbb\xbf \r\n", "the file is empty"),
        (b"SQLite format 3\0", "line 1 is not valid JSON"),
        (b"\x89PNG\r\n", "line 1 is not valid JSON"),
        (b'{}\n{"role": "user", "content": "caf\xe9"}', "line 2 is not UTF-8"),
        (b"[" * 200_000, "nested too deeply"),
        (b"Dear diary\n", "line 1 is not valid JSON"),
        (json.dumps(CHAT, indent=2).encode()[:-20], "cut short"),
        (json.dumps({"messages": CHAT}).encode()[:-20], "cut short"),
        (b'[\n{"role": "user", "content": "a"}\n{"role": "user"}]', "line 3 is not valid JSON"),
        (b'{"name": "a package", "role": "admin"}', "no known format"),
        (b"[]", "no known format"),
        (lines([{"messages": CHAT}] * 2).encode(), "line 2 starts a second session"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_names_the_cause(data, cause):
    with pytest.raises(TranscriptError, match=rf"\Acannot read session: .*{cause}.*\Z"):
        read_bytes(data)


@pytest.mark.parametrize(("path", "cause"), [(".", "a directory"), ("absent", "No such file")])
def test_a_path_that_is_no_file(path, cause):
    with pytest.raises(TranscriptError, match=cause):
        read_transcript(Path(path))


RICH = [
    [
        pi.HEADER,
        pi.node("a", None, pi.entry("system", "", sections={"rules": "x"})),
        pi.node("b", "a", pi.entry("bashExecution", command="ls", exitCode=1)),
        pi.node("c", "b", {"type": "compaction", "summary": "x", "firstKeptEntryIndex": 1}),
    ],
    [
        claude.user("u", None, "go", timestamp="2026-01-01T00:00:00Z"),
        claude.reply("a", "u", claude.call("c")),
        claude.queue("enqueue", "x"),
        claude.user("r", "a", [claude.result("c", [text("out")])]),
        claude.queue("remove"),
        claude.queued("x", origin={"kind": "human"}),
        claude.rendered("d", "r", "x"),
    ],
    [
        codex.row("session_meta", base_instructions={"text": "x"}),
        *SESSIONS["codex"],
        codex.item("reasoning", summary=[text("x")]),
        codex.row("compacted", message="ok"),
        codex.row("event_msg", type="thread_rolled_back", num_turns=1),
    ],
    {
        "info": {"id": "ses_1"},
        "messages": [
            opencode.said("user", text("go"), opencode.IMAGE, time={"created": 1}),
            opencode.said("assistant", opencode.tool("completed", attachments=[opencode.IMAGE])),
            {"type": "user", "text": "go", "files": [opencode.IMAGE]},
        ],
    },
    {"trajectory": [], "history": CHAT},
]


def damaged_copies(value, wrong):
    """The value with each of its fields in turn replaced."""
    yield wrong
    if isinstance(value, dict):
        for key, field in value.items():
            yield from ({**value, key: copy} for copy in damaged_copies(field, wrong))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            for copy in damaged_copies(item, wrong):
                yield [*value[:index], copy, *value[index + 1 :]]


@pytest.mark.parametrize("session", RICH, ids=["pi", "claude-code", "codex", "opencode", "openai"])
def test_no_field_of_the_wrong_type_crashes_a_reader(session, monkeypatch):
    # There are thousands of copies, so each stands in for a path and none is written.
    monkeypatch.setattr("unabridged.transcripts.read_text", json.dumps)
    for wrong in (None, True, -1, 10**400, float("nan"), "", "x", [], [[]], [{}], {}, {"type": []}):
        for copy in damaged_copies(session, wrong):
            try:
                transcript = read_transcript(copy)
            except TranscriptError:
                continue
            assert_sendable(sendable(transcript))
            outline(transcript)


@given(st.text(alphabet='{}[]":,\\\n 1a', max_size=30))
def test_no_junk_between_records_crashes_a_reader(junk):
    first, last = SESSIONS["openai"]
    transcript = read_bytes(f"{lines([first])}{junk}\n{lines([last])}".encode())
    assert outline(transcript) == EXPECTED
