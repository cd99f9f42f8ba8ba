from tests.transcripts.files import messages, outline, read_lines, reminder
from unabridged.core.model.messages import Call, Media, Message, Text, Thinking
from unabridged.transcripts.model import HostCompaction

CONTEXT = "<environment_context>\n<cwd>/repo</cwd>\n</environment_context>"


def row(kind, **payload):
    return {"type": kind, "payload": payload}


def item(kind, **fields):
    return row("response_item", type=kind, **fields)


def say(role, words):
    return item("message", role=role, content=[{"type": "input_text", "text": words}])


def test_the_items_of_one_reply_are_one_message():
    image = {"type": "input_image", "image_url": "data:image/png;base64,QQ"}
    transcript = read_lines(
        row("session_meta", id="child", cwd="/repo"),
        row("session_meta", id="parent"),
        row("turn_context", model="big"),
        say("user", "go"),
        row("event_msg", type="user_message", message="go"),
        item("reasoning", summary=[{"type": "summary_text", "text": "Hm"}], encrypted_content="e"),
        say("assistant", "On it"),
        item("custom_tool_call", call_id="c1", name="apply_patch", input="*** Begin Patch"),
        row("event_msg", type="token_count"),
        item("function_call", call_id="c2", namespace="mcp__ctx", name="grep", arguments='{"q":1}'),
        item("custom_tool_call_output", call_id="c1", output="patched"),
        item("function_call_output", call_id="c2", output=[image]),
    )
    calls = Call("c1", "apply_patch", "*** Begin Patch"), Call("c2", "mcp__ctx__grep", '{"q":1}')
    assert messages(transcript) == [
        Message("user", (Text("go"),)),
        Message("assistant", (Text("On it"), *calls), (Thinking("Hm", "e"),)),
        Message("tool", (Text("patched"),), call_id="c1"),
        Message("tool", (Media("image", "data:image/png;base64,QQ"),), call_id="c2"),
    ]
    assert (transcript.session, transcript.folder, transcript.model) == ("child", "/repo", "big")
    assert (transcript.host, transcript.skipped) == ("codex", 0)


def test_the_system_prompt_appears_once_wherever_it_is_saved():
    header = row("session_meta", base_instructions={"text": "You code."})
    expected = ["system: You code.", "user: go"]
    assert outline(read_lines(header, say("user", "go"), header)) == expected
    assert outline(read_lines(header, say("developer", "You code."), say("user", "go"))) == expected


def test_a_readable_summary_and_the_context_after_it_are_not_records():
    start = [say("developer", "Sandboxed."), say("user", CONTEXT), say("user", "go")]
    transcript = read_lines(
        *start,
        say("assistant", "done"),
        row("event_msg", type="task_started"),
        item("reasoning", summary=[]),
        say("assistant", "All was done."),
        row(
            "compacted",
            message="Handoff:\nAll was done.",
            replacement_history=[start[2]["payload"]],
        ),
        *start,
    )
    assert outline(transcript)[2:] == ["user: go", "assistant: done", "user: go"]
    assert transcript.compactions == [HostCompaction(4, "Handoff:\nAll was done.", 4)]


def test_an_encrypted_summary_leaves_the_last_reply_alone():
    transcript = read_lines(say("user", "go"), say("assistant", "ok"), row("compacted", message=""))
    assert transcript.compactions == [HostCompaction(2, "", 2)]


def test_turns_that_were_rolled_back_are_gone():
    transcript = read_lines(
        *[say("user", "one"), say("assistant", "1"), say("user", "two"), say("assistant", "2")],
        row("compacted", message=""),
        say("user", CONTEXT),
        row("event_msg", type="thread_rolled_back", num_turns=1),
        say("user", "three"),
    )
    assert outline(transcript) == ["user: one", "assistant: 1", "user: three"]
    assert transcript.compactions == []


def test_other_items():
    transcript = read_lines(
        item("additional_tools", role="developer", tools=[]),
        item("agent_message", content=[{"type": "input_text", "text": "Merge it."}]),
        item("web_search_call", status="completed"),
        item("local_shell_call", call_id="c", action={"command": ["ls"]}),
    )
    report, reply = messages(transcript)
    assert (report.role, report.text) == ("user", reminder("Merge it."))
    assert reply.parts[0].kind == "web_search_call"
    assert reply.calls == (Call("c", "local_shell", '{"command": ["ls"]}'),)
    assert transcript.skipped == 0
