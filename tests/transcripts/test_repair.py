from hypothesis import given, settings
from hypothesis import strategies as st

from tests.transcripts.files import assert_sendable, messages, observation
from unabridged.core.model.messages import Call, Message, Text, Thinking, full_text
from unabridged.transcripts.model import HostCompaction, Record, Transcript
from unabridged.transcripts.repair import sendable


def user(words):
    return Message("user", (Text(words),))


def reply(*parts):
    return Message("assistant", tuple(Text(p) if isinstance(p, str) else p for p in parts))


def call(name):
    return Call(name, "bash", "{}")


def result(name, output="out", is_error=False):
    return Message("tool", (Text(output),), call_id=name, is_error=is_error)


def saved(*history, compactions=()):
    return Transcript("test", [Record(message) for message in history], list(compactions))


def repaired(*history):
    """What follows the opening prompt."""
    return messages(sendable(saved(user("go"), *history)))[1:]


def test_a_valid_history_is_unchanged():
    history = user("go"), reply(call("a"), call("b")), result("b"), result("a"), reply("done")
    transcript = saved(*history, compactions=[HostCompaction(4, "So far", 1)])
    assert sendable(transcript) == transcript


def test_results_move_ahead_of_the_users_text():
    step = reply(call("a"), call("b"))
    expected = [step, result("a"), result("b"), user("wait")]
    assert repaired(step, result("a"), user("wait"), result("b")) == expected


def test_calls_without_a_result_go():
    assert repaired(reply("try", call("a")), user("no")) == [reply("try"), user("no")]
    assert repaired(reply(call("a")), user("no")) == [user("no")]
    assert repaired(reply(call("a"), call("b")), result("b")) == [reply(call("b")), result("b")]


def test_calls_that_end_the_file_stay():
    assert repaired(reply(call("a"))) == [reply(call("a"))]


def test_orphan_and_second_results_become_observations():
    assert repaired(reply(call("a")), result("x", "lost"), result("a"), result("a", "again")) == [
        reply(call("a")),
        result("a"),
        user(observation("lost")),
        user(observation("again")),
    ]


def test_empty_messages_go_and_their_neighbours_merge():
    thinking_only = Message("assistant", (), (Thinking("Hm"),))
    history = reply("one", " \n"), user(""), thinking_only, reply(), reply("two")
    assert repaired(*history) == [reply("one", "two")]


def test_an_empty_error_stays_an_error():
    expected = result("a", "(no output)", is_error=True)
    assert repaired(reply(call("a")), result("a", "", is_error=True))[1] == expected


def test_a_reused_id_belongs_to_its_latest_call():
    history = reply("old", call("a")), user("again"), reply(call("a")), result("a")
    assert repaired(*history) == [reply("old"), *history[1:]]


def test_ids_become_unique_and_plain():
    names = ["a", "a", "", "x|" + "y" * 50, "x|" + "y" * 51]
    history = repaired(*(one for name in names for one in (reply(call(name)), result(name))))
    expected = ["a", "a_2", "call", "x_" + "y" * 38, "x_" + "y" * 36 + "_5"]
    assert [message.calls[0].id for message in history[::2]] == expected
    assert [message.call_id for message in history[1::2]] == expected


def test_an_opening_reply_is_quoted_unless_it_is_all_there_is():
    transcript = sendable(saved(reply("Hello"), user("go")))
    assert messages(transcript) == [user(observation("Hello")), user("go")]
    assert messages(sendable(saved(reply("Hello")))) == [reply("Hello")]


def test_compactions_keep_their_place():
    history = user("go"), reply(), user(" "), reply("kept"), reply(), user("after")
    transcript = sendable(saved(*history, compactions=[HostCompaction(5, "So far", 3)]))
    assert transcript.compactions == [HostCompaction(2, "So far", 1)]


ids = st.sampled_from(["a", "b", "", "a_2", "é" * 50])
words = st.sampled_from(["", " "]) | st.uuids().map(str)
any_message = st.one_of(
    st.builds(user, words),
    st.builds(lambda text: Message("system", (Text(text),)), words),
    st.lists(words | st.builds(call, ids), max_size=3).map(lambda parts: reply(*parts)),
    st.builds(result, ids, words, st.booleans()),
)


@settings(max_examples=400)
@given(st.lists(any_message, max_size=12))
def test_any_history_becomes_sendable_and_loses_no_text(history):
    cuts = [HostCompaction(index, "", index // 2) for index in range(len(history) + 1)]
    original = saved(*history, compactions=cuts)
    transcript = sendable(original)
    assert_sendable(transcript)
    assert sendable(transcript) == transcript
    assert messages(original) == history
    sent = "\n".join(map(full_text, messages(transcript)))
    texts = [part.text for old in history for part in old.parts if isinstance(part, Text)]
    assert all(text.strip() in sent for text in texts)
