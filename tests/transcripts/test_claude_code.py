import pytest

from tests.transcripts.files import messages, outline, read_lines, reminder, text
from unabridged.core.model.messages import Call, Media, Message, Text, Thinking
from unabridged.transcripts.model import HostCompaction


def node(kind, name, parent, **fields):
    return {"type": kind, "uuid": name, "parentUuid": parent, **fields}


def user(name, parent, content, **fields):
    return node("user", name, parent, message={"role": "user", "content": content}, **fields)


def reply(name, parent, *blocks, of=None, **fields):
    saved = {"id": of or name, "role": "assistant", "model": "big", "content": list(blocks)}
    return node("assistant", name, parent, message=saved, **fields)


def call(name):
    return {"type": "tool_use", "id": name, "name": "Bash", "input": {}}


def result(name, output):
    return {"type": "tool_result", "tool_use_id": name, "content": output}


def queue(operation, content=None):
    return {"type": "queue-operation", "operation": operation, "content": content}


def queued(prompt, **fields):
    return {
        "type": "attachment",
        "attachment": {"type": "queued_command", "prompt": prompt, **fields},
    }


def rendered(name, parent, words, kind="date"):
    fields = {"attachment": {"type": kind}, "rendered": [{"content": words}]}
    return node("attachment", name, parent, renderedRole="system", **fields)


def test_a_split_reply_is_one_message_and_parallel_results_all_survive():
    thinking = {"type": "thinking", "thinking": "", "signature": "sig"}
    transcript = read_lines(
        {"type": "summary", "summary": "A title", "leafUuid": "x"},
        user("u", None, "go", sessionId="s1", cwd="/repo"),
        reply("a1", "u", thinking, of="m"),
        reply("a2", "a1", call("c1"), of="m"),
        user("r1", "a2", [result("c1", "one")]),
        reply("a3", "a2", call("c2"), of="m"),
        node("progress", "p", "a3"),
        user("r2", "p", [result("c2", [text("two")])]),
        reply("b", "r1", text("done")),
    )
    calls = Call("c1", "Bash", "{}"), Call("c2", "Bash", "{}")
    assert messages(transcript)[1] == Message("assistant", calls, (Thinking("", "sig"),))
    assert outline(transcript)[2:] == ["tool: one", "tool: two", "assistant: done"]
    assert (transcript.session, transcript.folder, transcript.model) == ("s1", "/repo", "big")
    assert (transcript.compactions, transcript.skipped) == ([], 0)


@pytest.mark.parametrize(("parent", "kept"), [("a", ["user: go", "assistant: ready"]), (None, [])])
def test_an_edited_prompt_abandons_its_branch(parent, kept):
    transcript = read_lines(
        user("u", None, "go"),
        reply("a", "u", text("ready")),
        user("old", "a", "wrong"),
        reply("b", "old", call("c")),
        queue("enqueue", "typed on the wrong branch"),
        user("r", "b", [result("c", "out")]),
        queue("remove"),
        user("new", parent, "right"),
    )
    assert outline(transcript) == [*kept, "user: right"]


def test_a_compaction_is_bridged_and_what_it_repeats_appears_once():
    preserved = {"preservedSegment": {"headUuid": "a"}}
    boundary = {"subtype": "compact_boundary", "logicalParentUuid": "a"}
    transcript = read_lines(
        user("u", None, "go"),
        rendered("d1", "u", "It is Monday."),
        reply("a", "d1", text("ready")),
        node("system", "cut", None, compactMetadata=preserved, **boundary),
        user("s", "cut", "The summary", isCompactSummary=True),
        reply("a", "s", text("ready")),
        rendered("f", "a", "You read x.py earlier.", "compact_file_reference"),
        rendered("d2", "f", "It is Monday."),
        user("v", "d2", "go"),
    )
    assert outline(transcript) == [
        "user: go",
        "system: It is Monday.",
        "assistant: ready",
        "user: go",
    ]
    assert transcript.compactions == [HostCompaction(3, "The summary", 2)]


MID_TURN = reminder("The user sent a new message while you were working:\nyes")
NOTICE = "<task-notification>done</task-notification>"


@pytest.mark.parametrize(
    ("output", "events", "expected"),
    [
        ("yes", [queue("enqueue", "yes"), queue("remove")], ["yes"]),
        ("out", [queue("enqueue", "yes"), queue("popAll", "yes"), queue("remove")], []),
        ("out", [queue("enqueue", "yes")], []),
        (MID_TURN, [queue("enqueue", "yes"), queue("remove")], []),
        ("out", [queue("enqueue", "yes"), queue("remove"), queued("yes")], ["yes"]),
        ("out", [queue("enqueue", "yes"), queue("remove"), user("v", "r", "yes")], ["yes"]),
        ("out", [queue("enqueue", "yes"), queue("dequeue"), user("v", "r", "yes")], ["yes"]),
        ("out", [queue("enqueue", "a"), queue("enqueue", "b"), queue("remove", "b")], ["b"]),
        ("out", [queue("enqueue", "a"), queue("enqueue", "b"), *[queue("remove")] * 2], ["a", "b"]),
        ("out", [queued([text("yes")], origin={"kind": "human"})], ["yes"]),
        ("out", [queued("hello", origin={"kind": "peer"})], [reminder("hello")]),
        ("out", [queued(NOTICE, commandMode="task-notification")], [NOTICE]),
    ],
)
def test_words_typed_mid_turn(output, events, expected):
    transcript = read_lines(
        user("u", None, "yes"),
        reply("a", "u", call("c")),
        user("r", "a", [result("c", output)]),
        *events,
        reply("b", events[-1].get("uuid", "r"), text("done")),
    )
    assert outline(transcript)[3:] == [*(f"user: {words}" for words in expected), "assistant: done"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Always squash.", reminder("Always squash.")),
        ("<role>Reviewer</role> Be harsh.", reminder("<role>Reviewer</role> Be harsh.")),
        ("<local-command-caveat>x</local-command-caveat>", None),
    ],
)
def test_text_that_no_human_wrote_is_marked(body, expected):
    assert outline(read_lines(user("u", None, body, isMeta=True))) == [f"user: {expected or body}"]


def test_a_subagent_is_read_only_from_its_own_file():
    side = user("s", None, "search", isSidechain=True)
    assert outline(read_lines(user("u", None, "go"), side)) == ["user: go"]
    assert outline(read_lines(side)) == ["user: search"]


def test_records_without_usable_links_are_read_in_file_order():
    unlinked = [user("u", None, "one"), reply("a", None, text("two")), user("v", None, "three")]
    assert len(read_lines(*unlinked).records) == 3
    assert len(read_lines(user("x", None, "one"), user("x", None, "two")).records) == 2


def test_a_reply_written_after_its_result_is_kept():
    transcript = read_lines(
        user("u", None, "go"),
        user("r", "a", [result("c", "out")]),
        reply("a", "u", call("c")),
        reply("b", "r", text("done")),
    )
    assert len(transcript.records) == 4


def test_a_damaged_last_record_does_not_choose_the_branch():
    transcript = read_lines(user("u", None, "go"), node("user", "v", None, message="damaged"))
    assert (outline(transcript), transcript.skipped) == (["user: go"], 1)


def test_an_error_shown_in_place_of_a_reply_is_no_message():
    error = reply("a", "u", text("API Error: 500"), isApiErrorMessage=True)
    transcript = read_lines(user("u", None, "go"), error)
    assert (outline(transcript), transcript.skipped) == (["user: go"], 0)


def test_results_come_before_the_text_and_images_of_their_record():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": "QQ"}}
    content = [text("see"), {**result("c", "no"), "is_error": True}, image]
    assert messages(read_lines(user("u", None, content))) == [
        Message("tool", (Text("no"),), call_id="c", is_error=True),
        Message("user", (Text("see"), Media("image", "data:image/gif;base64,QQ"))),
    ]
