"""What the user took back, by a rewind or a regenerated turn, is no part of any answer."""

import json
import re

import pytest

from tests.engine.test_epochs import compact
from tests.support.host import PATHS, sent_text
from tests.support.provider import Reply, ToolCall
from tests.support.rig import cli, cli_json

KEPT, TAKEN_BACK = "Count the rows of the table.", "Now delete the table."
FAILED, PASSED = "FAILED tests/test_a.py::test_a\n1 failed in 0.1s", "1 passed in 0.1s"


@pytest.fixture
def rewound(start, protocol):
    host = start(budget="16k").host(protocol).say("Never water at noon.")
    host.work(3)
    host.finish()
    start_of_tail = len(host.history)
    host.say(KEPT).work(1, 200, "rows")
    host.finish()
    length = len(host.history)
    host.say(TAKEN_BACK).work(9, label="deleting")
    host.finish()
    host.rewind(length)
    host.tail = host.history[start_of_tail:]
    return host


def check_next_epoch(host):
    sent = sent_text(host.say("Go on.").finish())
    for text in (sent, cli("checkpoint").stdout):
        assert (KEPT in text, "Never water" in text, TAKEN_BACK in text) == (True, True, False)
    found = cli_json("grep", TAKEN_BACK)["hits"]
    assert [hit["abandoned"] for hit in found if not hit["partial"]] == [True]


def test_what_the_host_kept_says_where_its_history_ended(rewound):
    compact(rewound, "A summary.", rewound.tail)
    check_next_epoch(rewound)
    assert len(cli_json("grep", "--literal", "rows-")["hits"]) == 1


def test_so_does_the_history_that_it_wrote_out_for_its_summary(rewound):
    said = [
        f"[User]: {json.dumps(text)}\n[Assistant]: Done." for text in ("Never water at noon.", KEPT)
    ]
    system, rewound.system = rewound.system, "You are a context summarization agent."
    rewound.history = [{"role": "user", "content": "\n".join(said)}]
    rewound.rig.post(PATHS[rewound.protocol], rewound.body(), rewound.headers)
    assert TAKEN_BACK not in sent_text(rewound.rig.provider.exchanges[-1])
    rewound.system = system
    compact(rewound, "A summary.")
    check_next_epoch(rewound)


def test_so_do_the_messages_that_it_keeps_as_text_in_its_summary(rewound):
    rewound.rewind(0)
    recent = f"<recent-context>\n[User]: {json.dumps(KEPT)}\n[Assistant]: Done.\n</recent-context>"
    rewound.add(
        "user",
        f"<conversation-checkpoint>\n<summary>S.</summary>\n{recent}\n</conversation-checkpoint>",
    )
    check_next_epoch(rewound)


def run_tests(host, output):
    host.send(Reply("", [ToolCall("bash", {"command": "pytest"}, "call_0")]))
    host.give("call_0", output)
    host.finish(f"It says {output[-16:]}")
    return list(host.history)


@pytest.mark.parametrize("protocol", ["chat", "responses"])
def test_an_address_gives_the_run_that_the_live_branch_saw(start, protocol):
    rig = start()
    host = rig.host(protocol).say("Run the tests.")
    first_branch = run_tests(host, FAILED)
    address = cli_json("grep", "1 failed", "--role", "tool")["hits"][0]["address"]
    host.rewind(1)
    run_tests(host, PASSED)

    def live():
        assert cli("expand", f"m1-{address}").stdout.count(" in 0.1s") == 1
        return cli("expand", address, "--raw").stdout, not cli_json("checkpoint")[
            "unresolvedErrors"
        ]

    assert live() == (PASSED, True)
    (hit,) = cli_json("grep", "FAILED", "--role", "tool")["hits"]
    assert (hit["address"], hit["abandoned"]) == (f"{address}.1", True)
    assert cli("expand", hit["address"], "--raw").stdout == FAILED

    rig.restart()
    host.rewind(0)
    host.history = first_branch
    host.say("Back here.").finish()
    assert live() == (FAILED, False)


def test_a_result_that_the_host_alters_later_keeps_its_original(start):
    host = start().host("chat").say("Run the tests.")
    run_tests(host, FAILED)
    host.rewind(len(host.history))
    host.history[2] = host.history[2] | {"content": "[pruned by some host]"}
    host.say("Go on.").finish()
    assert cli("expand", "m4", "--raw").stdout == FAILED


def test_a_checkpoint_of_the_other_run_does_not_come_back(start):
    host = start(budget="16k").host("chat").say("Run the tests.")

    def attempt(output):
        host._steps = 0
        host.send(Reply("", [ToolCall("bash", {"command": "pytest"}, "call_0")]))
        host.give("call_0", output)
        return sent_text(host.work(12)[-1])

    assert "test_a.py" in attempt(FAILED)
    host.rewind(1)
    sent = attempt(PASSED)
    assert ("<checkpoint>" in sent, "test_a.py" in sent) == (True, False)
    assert "failed" not in cli("describe", f"s{len(host.rig.store.log('work').summaries)}").stdout
    assert "failed" not in cli("checkpoint").stdout.lower()


def call(host, command, output):
    host.send(Reply("", [ToolCall("shell", {"command": ["bash", "-lc", command]}, "call_0")]))
    host.give("call_0", output)


def test_a_regenerated_call_that_differs_only_in_a_list_is_the_live_one(start):
    host = start().host("chat").say("Check it.")
    call(host, "pytest", FAILED)
    host.finish()
    host.rewind(1)
    call(host, "ruff check .", "All checks passed!")
    host.finish("Clean.")
    shown = cli("expand", "m3-m4").stdout + cli("checkpoint").stdout
    assert "ruff check" in shown and not re.search(r'[`"]pytest', shown)


def test_a_message_that_the_user_corrects_by_a_space_is_quoted_as_corrected(start):
    host = start().host("chat").say("Go.")
    host.finish()
    host.say("Delete build /tmp").finish()
    host.rewind(2)
    host.say("Delete build/tmp").finish("Deleted.")
    assert "build /tmp" not in cli("checkpoint").stdout + cli("expand", "m4").stdout


@pytest.mark.parametrize("rewinds", [False, True])
def test_a_kept_reply_that_has_twins_is_the_one_after_the_summarized_history(start, rewinds):
    host = start().host("chat").say("Go.")
    host.finish()
    host.say(KEPT).finish()
    history = list(host.history)
    if rewinds:
        host.say(TAKEN_BACK).finish()
    texts = (KEPT, "CRITICAL: Respond with TEXT ONLY")
    asking = {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}
    host.history = [*history[:-2], asking]
    host.rig.post(PATHS["chat"], host.body(), host.headers)
    compact(host, "A summary.", history[-1:])
    sent = sent_text(host.say("Go on.").finish())
    assert KEPT in cli("checkpoint").stdout
    assert TAKEN_BACK not in sent + cli("checkpoint").stdout


@pytest.mark.parametrize("output", [FAILED, PASSED])
def test_a_kept_call_with_a_counted_id_is_the_latest_of_its_twins(start, output):
    host = start().host("chat").say("Go.")
    call(host, "pytest", FAILED)
    host.finish()
    host.say(KEPT)
    call(host, "pytest", output)
    compact(host, "A summary.", host.history[-2:])
    assert KEPT in sent_text(host.finish())
    assert [cli("expand", at, "--raw").stdout for at in ("m4", "m10")] == [FAILED, output]


def test_recent_context_with_no_word_of_the_users_loses_none(start):
    host = start().host("chat").say("hi")
    host.finish()
    host.say(KEPT).work(2, 100)
    host.finish()
    host.history[-3:] = [{"role": "user", "content": "You MUST summarize the conversation above."}]
    host.rig.post(PATHS["chat"], host.body(), host.headers)
    host.rewind(0)
    recent = "<recent-context>\n[Tool result]: nothing\n[Assistant]: Done.\n</recent-context>"
    host.add("user", f"<conversation-checkpoint>\n{recent}\n</conversation-checkpoint>")
    assert KEPT in sent_text(host.say("Go on.").finish())
    assert [hit["abandoned"] for hit in cli_json("grep", "--literal", "result-1\n")["hits"]] == [
        False
    ]
