import json
from itertools import product

import pytest

from tests.support.shared import shared_paths
from tests.transcripts import test_claude_code as claude
from tests.transcripts import test_codex as codex
from tests.transcripts import test_pi as pi
from tests.transcripts.files import lines, outline, read_bytes, read_lines, text
from tests.transcripts.test_openai import say
from unabridged.transcripts import TranscriptError


def header(name, second, **fields):
    time = f"2026-01-01T00:00:{second:02}Z"
    return codex.row("session_meta", id=name, **fields) | {"timestamp": time}


def opencode_message(name):
    return {"info": {"role": "user", "id": f"msg_{name}", "sessionID": name}, "parts": [text(name)]}


def lossless_row(name):
    return {
        "v": 1,
        "rowType": "message",
        "role": "user",
        "text": name,
        "entryId": f"{name}:prompt:1",
    }


FORMATS = {
    "pi 1": lambda name: [pi.HEADER | {"id": name}, pi.entry("user", name)],
    "pi 3": lambda name: [pi.HEADER | {"id": name}, pi.node(name, None, pi.entry("user", name))],
    "claude-code": lambda name: [claude.user(name, None, name, sessionId=name)],
    "subagent": lambda name: [
        claude.user(name, None, name, sessionId="parent", agentId=name, isSidechain=True)
    ],
    "codex": lambda name: [header(name, 1), codex.say("user", name)],
    "opencode": lambda name: [
        {"info": {"id": f"ses_{name}"}, "messages": [opencode_message(name)]}
    ],
    "opencode's server": lambda name: [opencode_message(name)],
    "lossless": lambda name: [lossless_row(name)],
    "messages": lambda name: [say("system", "You code."), say("user", name)],
    "array": lambda name: [[say("user", name)]],
    "request": lambda name: [{"messages": [say("user", name)]}],
}


def assert_refused_at_the_join(first, second):
    with pytest.raises(TranscriptError, match=f"line {len(first) + 1} starts a second session"):
        read_lines(*first, *second)


@pytest.mark.parametrize(("first", "second"), list(product(FORMATS, repeat=2)))
def test_joined_files_are_refused_where_the_second_starts(first, second):
    if first != second and "lossless" in (first, second):
        with pytest.raises(TranscriptError, match=r"line \d is not a row of opencode-lossless"):
            read_lines(*FORMATS[first]("a"), *FORMATS[second]("b"))
    else:
        assert_refused_at_the_join(FORMATS[first]("a"), FORMATS[second]("b"))


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"claude-code", "subagent"}))
def test_a_file_joined_to_itself_is_refused(name):
    assert_refused_at_the_join(FORMATS[name]("a"), FORMATS[name]("a"))


def test_an_export_of_ours_after_a_session_is_refused():
    assert_refused_at_the_join([say("user", "word " * 50)], [{"format": "unabridged-export"}])


def test_joined_files_in_one_array_are_refused():
    with pytest.raises(TranscriptError, match="item 3 of its list starts a second session"):
        read_lines(FORMATS["codex"]("a") + FORMATS["codex"]("b"))


def test_an_array_of_messages_may_repeat_its_system_prompt():
    assert len(read_bytes(json.dumps(FORMATS["messages"]("a") * 2).encode()).records) == 4


PARENT = [header("parent", 1), codex.say("user", "a")]
FORK = [header("fork", 5, forked_from_id="parent"), header("parent", 5), codex.say("user", "a")]


def test_a_forked_and_resumed_codex_session_is_one():
    later = [header("parent", 5), codex.say("user", "b"), header("fork", 9), codex.say("user", "a")]
    assert outline(read_lines(*FORK, *later)) == ["user: a", "user: b", "user: a"]


def test_a_fork_joined_to_its_parent_is_refused():
    assert_refused_at_the_join(PARENT, FORK)
    assert_refused_at_the_join(FORK, PARENT)
    copies = ([claude.user("u", None, "a", sessionId=name)] for name in ("parent", "fork"))
    assert_refused_at_the_join(*copies)


def test_a_claude_code_session_resumed_under_a_new_id_is_one():
    records = claude.user("u", None, "a", sessionId="1"), claude.user("v", "u", "b", sessionId="2")
    assert outline(read_lines(*records)) == ["user: a", "user: b"]


def test_a_claude_code_session_that_is_there_twice_is_read_once():
    records = [
        claude.user("u", None, "go"),
        claude.queue("enqueue", "faster") | {"timestamp": "2026-01-01T00:00:01Z"},
        claude.queue("remove") | {"timestamp": "2026-01-01T00:00:02Z"},
        claude.reply("a", "u", text("ok")),
    ]
    twice = read_bytes(lines(records * 2).encode())
    assert outline(twice) == ["user: go", "user: faster", "assistant: ok"]


@pytest.mark.shared
@pytest.mark.parametrize("path", shared_paths("transcripts/[cop]*/*"), ids=lambda path: path.name)
def test_a_real_file_joined_to_another_is_refused(path):
    for other in shared_paths("transcripts/current/*"):
        if other != path:
            with pytest.raises(TranscriptError, match="starts a second session"):
                read_bytes(path.read_bytes() + other.read_bytes())


@pytest.mark.shared
@pytest.mark.parametrize("path", shared_paths("transcripts/claude-code/entire*"), ids=str)
def test_a_real_claude_code_file_twice_reads_as_once(path):
    assert read_bytes(path.read_bytes() * 2) == read_bytes(path.read_bytes())
