import pytest

from tests.transcripts.files import (
    messages,
    observation,
    outline,
    read_document,
    read_lines,
    reminder,
)
from unabridged.core.model.messages import Call, Media, Message, Text, Thinking


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


CALL = {"id": "c", "type": "function", "function": {"name": "ls", "arguments": '{"a":1}'}}
CHAT = [
    say("developer", "Be brief."),
    say("user", [{"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ"}}]),
    say("assistant", None, tool_calls=[CALL], reasoning_content="Hm"),
    say("tool", "a.py", tool_call_id="c"),
    say("user", "thanks"),
]


@pytest.mark.parametrize(
    "read",
    [
        lambda: read_document(CHAT),
        lambda: read_document({"messages": CHAT}),
        lambda: read_lines({"messages": CHAT}),
        lambda: read_lines(*CHAT),
    ],
)
def test_a_list_in_any_container(read):
    assert messages(read()) == [
        Message("system", (Text("Be brief."),)),
        Message("user", (Media("image", "data:image/png;base64,QQ"),)),
        Message("assistant", (Call("c", "ls", '{"a":1}'),), (Thinking("Hm"),)),
        Message("tool", (Text("a.py"),), call_id="c"),
        Message("user", (Text("thanks"),)),
    ]


def test_a_swe_agent_trajectory():
    history = [
        say("user", "An example", is_demo=True),
        say("assistant", "An example reply", is_demo=True),
        say("user", "The task"),
        say("assistant", "```\nls\n```"),
        say("user", "a.py"),
        say("assistant", "", tool_calls=[CALL]),
        say("tool", "b.py", tool_call_ids=["c"]),
    ]
    transcript = read_document({"trajectory": [], "history": history})
    assert outline(transcript)[:5] == [
        f"user: {reminder('An example')}",
        f"user: {reminder('An example reply')}",
        "user: The task",
        "assistant: ```\nls\n```",
        f"user: {observation('a.py')}",
    ]
    assert messages(transcript)[-1].call_id == "c"
    assert transcript.host == "swe-agent"


def test_mini_swe_agent_tells_the_shell_from_its_user():
    output = "<returncode>0</returncode>"
    prompts = ["The task", output, "Give one action.", "Interrupted by user: stop"]
    steps = [item for words in prompts for item in (say("user", words), say("assistant", "ls"))]
    transcript = read_document([*steps, say("exit", "Submitted")])
    assert [message.text for message in messages(transcript)[::2]] == [
        "The task",
        observation(output),
        observation("Give one action."),
        "Interrupted by user: stop",
    ]
    assert (transcript.host, transcript.skipped) == ("mini-swe-agent", 0)


def test_request_bodies_of_the_other_protocols():
    use = {"type": "tool_use", "id": "c", "name": "ls", "input": {"a": 1}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "a.py"}
    turns = [say("user", "go"), say("assistant", [use]), say("user", [result])]
    items = [
        say("user", "go"),
        {"type": "function_call", "call_id": "c", "name": "ls", "arguments": '{"a": 1}'},
        {"type": "function_call_output", "call_id": "c", "output": "a.py"},
    ]
    anthropic = read_document({"model": "big", "system": "Rules", "messages": turns})
    responses = read_document({"model": "big", "instructions": "Rules", "input": items})
    assert anthropic == responses
    expected = ["system: Rules", "user: go", "assistant: [call ls]\na: 1", "tool: a.py"]
    assert (outline(anthropic), anthropic.model) == (expected, "big")


def test_a_result_that_is_data_is_kept_as_json():
    assert outline(read_document([say("tool", [{"größe": 1}])])) == ['tool: [{"größe": 1}]']
