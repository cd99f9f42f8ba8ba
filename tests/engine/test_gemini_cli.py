"""Gemini CLI's habits, in the scripted host: no session id, errands, a compaction in two calls."""

import pytest

from tests.support.host import sent_text
from tests.support.provider import Reply
from tests.support.rig import cli_json
from unabridged.store.events import EpochEvent

SNAPSHOT = "<scratchpad>Hm.</scratchpad>\n<state_snapshot>Tend the garden.</state_snapshot>"
THANKS = {"role": "model", "parts": [{"text": "Got it. Thanks for the additional context!"}]}


def user(*texts):
    return {"role": "user", "parts": [{"text": text} for text in texts]}


def context(day):
    folders = "- **Workspace Directories:**\n  - /garden"
    return f"<session_context>\nToday's date is {day}.\n{folders}\n</session_context>"


def begun(rig, task="Never water at noon.", agent="GeminiCLI-tui/0.72.0/test-model"):
    host = rig.host("gemini", session="")
    host.headers["User-Agent"] = agent
    host.history.append(user(context("Monday"), task))
    host.promises.typed.append(task)
    host.work(2, 300)
    host.finish()
    return host


def without_tools(host, contents, answer):
    host.rig.provider.queue.append(Reply(answer))
    assert host.rig.post(host.path, {"contents": contents}, host.headers).status == 200


@pytest.mark.parametrize(
    "agent", ["GeminiCLI/0.72.0/m", "CloudCodeVSCode/0.72.0 (aidev_client; proxy_client=geminicli)"]
)
def test_a_resume_on_another_day_and_an_errand_leave_one_straight_log(start, agent):
    host = begun(rig := start(), agent=agent)
    without_tools(host, [*host.history, user("Who should speak next?")], "user")
    without_tools(host, [user("Which model is best?")], "pro")
    host.history[0] = user(context("Tuesday"), "Never water at noon.")
    host.promises.host_changed_history()
    host.say("Go on.").finish()
    (session,) = rig.store.sessions()
    assert (session.host, session.project) == ("gemini", "/garden")
    assert len(rig.store.log(session.id).messages) == session.tip == 8


@pytest.mark.parametrize("kept", [0, 2, 4])
def test_its_compaction_starts_an_epoch_of_the_session_that_was_summarized(start, kept):
    host = begun(rig := start())
    (session,) = rig.store.sessions()
    for number in range(2):
        host.say(f"Question {number}?").finish(f"Answer {number}.")
    old, tail = host.history[: len(host.history) - kept], host.history[len(host.history) - kept :]
    without_tools(host, [*old, user("Generate a new <state_snapshot> based on this.")], SNAPSHOT)
    draft = {"role": "model", "parts": [{"text": SNAPSHOT}]}
    final = SNAPSHOT.replace("Tend", "Weed")
    without_tools(host, [*old, draft, user("Critically evaluate the <state_snapshot>.")], final)
    begun(rig, "Another task.")
    host.rewind(0)
    host.promises.session = session.id
    host.history += [user(context("Monday"), final), THANKS, *tail]
    checkpoint = sent_text(host.say("Go on.").finish()).partition("<checkpoint>")[2]
    assert 'm1 user: "Never water at noon."' in checkpoint
    assert 'user: "<scratchpad>' not in checkpoint
    assert len(rig.store.events(session.id, EpochEvent)) == 1
    (hit,) = cli_json("grep", "--literal", "Answer 1.", "--session", session.id)["hits"]
    assert not hit["abandoned"]
