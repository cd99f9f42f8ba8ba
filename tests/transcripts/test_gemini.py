"""Gemini CLI's saved sessions, in the rows that 0.72 writes, and what its text means."""

import json

import pytest

from tests.support.rig import cli, cli_json
from unabridged.transcripts import TranscriptError, read_transcript

HEADER = {"sessionId": "abc", "projectHash": "0f", "kind": "main"}
CONTEXT = "<session_context>\n- **Workspace Directories:**\n  - /garden\n</session_context>"
SNAPSHOT = "<state_snapshot>Tend the garden.</state_snapshot>"
THANKS = "Got it. Thanks for the additional context!"
FAILED = "FAILED tests/test_pump.py::test_flow\n1 failed in 0.1s\nExit Code: 1"


def row(id, kind, *parts, **more):
    content = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"id": id, "timestamp": "2026-01-02T03:04:05Z", "type": kind, "content": content} | more


def result(id, output, name="run_shell_command"):
    return {"functionResponse": {"id": id, "name": name, "response": {"output": output}}}


def shell(output):
    return f"<untrusted_context>\nOutput: {output}\nProcess Group PGID: 7\n</untrusted_context>"


def calls(*ids, name="run_shell_command", **arguments):
    return [{"id": id, "name": name, "args": arguments} for id in ids]


OPENING = [
    HEADER,
    row("context", "user", CONTEXT),
    row("u1", "user", "Never water at noon."),
    row("g1", "gemini", "Testing.", tokens={"input": 900, "output": 9, "thoughts": 1}, model="m"),
    row("g1", "gemini", "Testing.", toolCalls=calls("a", "b", command="pytest"), model="m")
    | {"tokens": {"input": 900, "output": 9, "thoughts": 1}},
    row("r1", "user", result("b", shell(FAILED)), result("a", shell(FAILED))),
    {"$set": {"lastUpdated": "2026-01-02T03:04:06Z"}},
    row("g2", "gemini", "It fails."),
]


@pytest.fixture
def save(user):
    def write(*rows, name="session-1.jsonl"):
        path = user / ".gemini/tmp/garden/chats" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(each) + "\n" for each in rows))
        return path

    return write


def texts(transcript):
    return [record.message.text for record in transcript.records]


def test_the_last_row_of_a_message_counts_and_masking_does_not(save):
    masked = {"id": "r1", "content": [result("a", "<tool_output_masked>")]}
    read = read_transcript(save(*OPENING, {"$patch": {"updates": [masked]}}))
    assert (read.host, read.session, read.folder, read.skipped) == ("gemini", "abc", "/garden", 0)
    _, reply, first, second, _ = (record.message for record in read.records)
    assert [first.call_id, second.call_id] == [call.id for call in reversed(reply.calls)]
    assert first.text == shell(FAILED)
    assert [(each.usage.input, each.usage.output) for each in read.charges] == [(900, 10)]


@pytest.mark.parametrize(
    ("mime_type", "kind"),
    [("image/png", "image"), ("audio/wav", "audio"), ("application/pdf", "document")],
)
def test_an_attachment_is_of_the_kind_that_its_type_names(save, mime_type, kind):
    attachment = {"inlineData": {"mimeType": mime_type, "data": "AAAA"}}
    (record,) = read_transcript(save(HEADER, row("u", "user", attachment))).records
    assert [part.kind for part in record.message.parts] == [kind]


def test_an_older_file_is_one_object_with_results_beside_their_calls(save):
    (made,) = calls("a", command="ls")
    reply = row("g", "gemini", toolCalls=[made | {"result": [result("a", "beds")]}])
    messages = [row("u", "user") | {"content": "Look."}, reply]
    assert texts(read_transcript(save(HEADER | {"messages": messages}))) == ["Look.", "", "beds"]


def test_a_rewind_takes_back_messages_or_only_a_notice(save):
    more = [row("u2", "user", "Delete it."), row("g3", "gemini", "Done."), {"$rewindTo": "u2"}]
    notice = [row("i", "info"), {"$rewindTo": "i"}]
    assert texts(read_transcript(save(*OPENING, *more, *notice)))[-1] == "It fails."


def test_a_compaction_loses_nothing_and_doubles_nothing(save):
    tail = [row("u2", "user", "Mend it."), row("g3", "gemini", "Mended.")]
    rows = [*OPENING, *tail]
    for n in "xy":
        old = [each["id"] for each in rows if each.get("id", "context") != "context"]
        rows += [row(f"s{n}", "user", SNAPSHOT + n), row(f"t{n}", "gemini", THANKS)]
        rows += [each | {"id": each["id"] + n} for each in tail]
        rows.append({"$patch": {"removeIds": old}})
    read = read_transcript(save(*rows, row("u3", "user", "Go on.")))
    assert texts(read)[4:] == ["It fails.", "Mend it.", "Mended.", "Go on."]
    assert [(each.position, each.kept_from) for each in read.compactions] == [(7, 5)] * 2


def test_two_joined_files_are_refused(save):
    with pytest.raises(TranscriptError, match="line 9 starts a second session"):
        read_transcript(save(*OPENING, *OPENING))


def test_import_finds_sessions_and_their_subagents_and_passes_over_stray_notices(save):
    save(*OPENING)
    save(row("i", "info"), name="session-2.jsonl")
    header = HEADER | {"sessionId": "helper", "kind": "subagent", "directories": ["/garden"]}
    save(header, row("u", "user", "Look."), row("g", "gemini", "Seen."), name="abc/helper.jsonl")
    assert cli_json("import", "--all")["added"] == 7
    listed = cli_json("sessions", "--all")["sessions"]
    assert {(each["id"], each["parent"]) for each in listed} == {("abc", None), ("helper", "abc")}


def test_the_checkpoint_has_its_checks_edits_and_answers_and_none_of_its_own_text(save):
    asked = calls("q", name="ask_user", questions=[{"question": "Which pump?"}])
    edit = calls("e", name="replace", file_path="/garden/pump.py", old_string="a", new_string="b")
    attached = ("\n--- Content from referenced files ---", "medlar", "\n--- End of content ---")
    note = "\n<system_note>\nThe user has explicitly selected quince.\n</system_note>\n"
    path = save(
        *OPENING,
        row("u2", "user", "See @notes", note, *attached, "<hook_context>sloe</hook_context>"),
        row("g3", "gemini", toolCalls=asked + edit),
        row("r2", "user", result("q", '{"answers":{"0":"The red one"}}', "ask_user")),
        row("r3", "user", result("e", "Successfully modified file", "replace")),
        row("g4", "gemini", "Changed."),
    )
    text = cli("checkpoint", path).stdout
    for wanted in ('m1 user: "Never water at noon."', '"See @notes"', "The red one", "test_flow"):
        assert wanted in text
    assert "pump.py" in text.partition("## Files Modified")[2]
    assert [word for word in ("medlar", "sloe", "quince", "session_context") if word in text] == []
