"""A turn is loaded, planned, and committed once."""

import json
from pathlib import Path

import pytest

from tests.engine.test_callers import prepare
from tests.support.host import prose, sent_text
from tests.support.mirror import Copy
from tests.support.provider import Provider, Reply
from tests.support.rig import cli
from unabridged.dialects.reader import FactReader
from unabridged.engine import mirror_file
from unabridged.engine.plan import decisions, matching
from unabridged.store.events import EditEvent
from unabridged.wire.complaints import Complaint
from unabridged.wire.format import Format


def commits_of(rig, monkeypatch, before=lambda changes: None):
    """The changes of each try at committing a request, without those of replies."""
    tried, commit = [], rig.engine.store.commit

    def recording(version, changes):
        if all(event.KIND != "request" for event in changes.events):
            tried.append(changes)
            before(changes)
        return commit(version, changes)

    monkeypatch.setattr(rig.engine.store, "commit", recording)
    return tried


def test_a_turn_that_does_everything_commits_once(start, monkeypatch):
    rig = start(budget="16k", mirror="on", trailer="on")
    host = rig.host().say("Go.")
    host.work(5)
    cli("compact")
    host.step(prose(9000, "giant"))
    cli("undo")
    tried = commits_of(rig, monkeypatch)
    host.step("fine")
    (changes,) = tried
    assert changes.messages and changes.revisions and changes.settled
    assert {bool(patch.binds) for _, patch in changes.patches} == {True, False}
    assert changes.session.mirror.mirrored


def test_a_fork_is_copied_by_its_first_turns_one_commit(start, monkeypatch):
    rig = start(budget="12k")
    host = rig.host().say("Go.")
    host.work(9)
    host.headers["X-Unabridged-Session"] = host.promises.session = "fork"
    tried = commits_of(rig, monkeypatch)
    host.step("fine")
    assert [len(changes.messages) for changes in tried] == [19]


def test_after_a_conflict_the_same_revision_is_planned_again(start, monkeypatch):
    rig = start(budget="16k")
    host = rig.host().say("Go.")

    def interfere(changes):
        if changes.revisions and not any(each.revisions for each in tried[:-1]):
            rig.store.update_summaries("work", [])

    tried = commits_of(rig, monkeypatch, interfere)
    host.work(11)
    first, second = [changes for changes in tried if changes.revisions]
    assert first.revisions[0].reason == "nearly full"
    assert (first.revisions, first.summaries) == (second.revisions, second.summaries)
    assert first.bodies.keys() == second.bodies.keys()
    assert rig.store.log("work").revisions == first.revisions


def test_nothing_is_told_or_written_for_a_plan_that_was_not_committed(start, monkeypatch):
    rig = start(mode="mirror", remind_at="off")
    host = rig.host().say("Go.")
    host.work(3, 300)
    path = Path(cli("path").stdout.strip())
    Copy(path).rewrite("result-0", "Nothing here.").save()
    edited = path.read_text()
    commits_of(rig, monkeypatch, lambda changes: rig.store.update_summaries("work", []))
    host.promises.expects_fault = True
    assert "Nothing here." not in sent_text(host.send())
    assert path.read_text() == edited
    assert [each.level for each in rig.engine.notices.after(rig.scope, 0)] == ["warning"]


@pytest.mark.parametrize("edit", ["blocks", "plain notes"])
def test_a_mirror_that_cannot_be_written_after_the_commit_is_no_second_edit(
    start, monkeypatch, edit
):
    rig = start(mode="mirror", remind_at="off")
    host = rig.host().say("Go.")
    host.work(3, 300)
    copy = Copy(cli("path").stdout.strip()).rewrite("result-0", "Nothing here.")
    copy.save(None if edit == "blocks" else "Nothing here.")

    def full(path, text):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(mirror_file, "write", full)
        sent = sent_text(host.work(3, 300, "later")[-1])
    assert "Nothing here." in sent and "later-3" in sent and "later-4" in sent
    assert [event.accepted for event in rig.store.events("work", EditEvent)] == [True]
    assert cli("status").stdout.count("No space left on device") == 1
    host.step("fine")
    assert "revision=1" in copy.path.read_text()


def test_a_fault_in_revising_still_logs_the_new_messages(start, monkeypatch):
    host = start().host().say("Go.")
    monkeypatch.setattr(decisions, "revise_if_due", lambda *given: 1 / 0)
    host.promises.expects_fault = True
    host.work(2, 300)
    assert cli("expand", "m3", "--raw").stdout == prose(300, "result-0")


def title_request(host):
    body = {"model": "small", "messages": [{"role": "user", "content": "Name this."}]}
    host.rig.provider.queue.append(Reply("A title"))
    host.rig.post("/v1/chat/completions", body, host.headers | {"X-Unabridged-Kind": "side"})


def other_conversation(host):
    other = host.rig.host("chat", session=None).say(f"Other {len(host.history)}.")
    other.work(3, 100, "other")


def other_proxy(host):
    first, host.rig = host.rig, host.second
    host.step("from the other proxy")
    host.rig = first


def rewind(host):
    host.rewind(len(host.history) - 4)
    host.say("Again.").finish()
    host.say("And on.")


def altered_reply(host):
    host.finish("A reply that is cut short.")
    host.history[-1] = {"role": "assistant", "content": "A reply"}
    host.say("Stop.")


@pytest.mark.parametrize(
    ("session", "between"),
    [
        ("work", title_request),
        ("work", lambda host: host.rig.store.update_summaries("work", [])),
        ("work", other_proxy),
        ("work", rewind),
        ("work", altered_reply),
        (None, other_conversation),
    ],
)
def test_only_what_is_new_is_read_whatever_came_between(start, monkeypatch, session, between):
    provider = Provider()
    rig = start(provider)
    host = rig.host("chat", session=session).say("Go.")
    host.second = start(provider)
    host.work(60, 20)
    host.finish()
    host.say("Go on.")
    rig.drain()
    between(host)
    rig.drain()
    counts = dict.fromkeys(["read_any", "as_logged", "read"], 0)

    def count_calls(owner, name):
        real = getattr(owner, name)

        def counting(*given):
            counts[name] += 1
            return real(*given)

        monkeypatch.setattr(owner, name, counting)

    count_calls(Format, "read_any")
    count_calls(matching, "as_logged")
    count_calls(FactReader, "read")
    body = json.dumps(host.body()).encode()
    headers = {name.lower(): value for name, value in host.headers.items()}
    provider.queue.append(Reply("Done at last."))
    assert rig.post("/v1/chat/completions", body, headers).status == 200
    rig.drain()
    assert all(0 < count < 25 for count in counts.values()), counts


def test_an_overflow_that_comes_late_leaves_the_later_turn_in_place(start):
    rig = start(budget="40k")
    host = rig.host("chat").say("Go.")
    host.work(12)
    trial = rig.engine.retry(prepare(host, "First."), Complaint("tokens"))
    later = prepare(host, "Second.")
    rig.engine.keep(trial)
    assert rig.store.session("work").last_turn.path == later.state.path != trial.state.path
