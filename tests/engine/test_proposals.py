"""compact, undo, reset, on and off."""

import json

import pytest

from tests.support.host import prose, sent_text
from tests.support.rig import cli, cli_json
from unabridged.store.events import DamageEvent


def test_compact_applies_at_the_next_request_and_a_dry_run_changes_nothing(start, protocol):
    rig = start(budget="48k")
    host = rig.host(protocol).say("Go.")
    before = host.work(12)[-1]
    version = rig.store.version("work")
    assert "# Checkpoint of m" in cli("compact", "--dry-run").stdout
    assert rig.store.version("work") == version
    promised = cli_json("compact", "--profile", "aggressive")["tokens_after"]
    assert cli_json("status")["proposals"] == 1
    after = host.work(1)[0]
    assert after.tokens < before.tokens / 3
    assert abs(after.tokens - promised) < 1600
    assert cli_json("describe", "r1")["author"] == "user"


def test_compact_is_refused_when_there_is_nothing_to_cut(start):
    start().host().say("Go.").work(2)
    assert "nothing to compact" in cli("compact", fails=True).stderr


def test_undo_steps_back_one_revision_at_a_time(start, protocol):
    host = start(budget="60k").host(protocol).say("Go.")
    for _ in range(2):
        host.work(9)
        cli("compact", "--keep-recent", "2k")
    assert prose(1500, "result-12") not in sent_text(host.work(1)[0])
    cli("undo")
    text = sent_text(host.work(1)[0])
    assert prose(1500, "result-12") in text
    assert prose(1500, "result-1") not in text
    cli("undo")
    assert "<checkpoint>" not in sent_text(host.work(2)[-1])
    assert "nothing to undo" in cli("undo", fails=True).stderr


def test_reset_brings_back_the_text_and_the_thinking_made_before_any_revision(start):
    host = start(budget="24k").host().say("Go.")
    while "<checkpoint>" not in sent_text(last := host.work(1, 400)[0]):
        before = last
    cli("reset")
    after = host.work(1, 100)[0]
    assert after.prefix[: len(before.prefix)] == before.prefix
    assert "<checkpoint>" not in sent_text(host.work(1, 100)[0])


@pytest.mark.parametrize("command", ["undo", "reset"])
def test_going_back_to_a_view_that_does_not_fit_compacts_it(start, command):
    host = start(budget="12k").host().say("Go.")
    host.work(10)
    assert f"{command}, compacted to fit the budget" in cli(command).stdout
    assert "<checkpoint>" in sent_text(host.work(2)[-1])
    assert host.rig.store.log("work").revisions[-1].kind == command


def test_an_undo_that_has_ceased_to_fit_is_compacted_at_the_turn(start):
    host = start(budget="20k").host().say("Go.")
    host.work(10)
    cli("compact")
    host.work(1, 4500)
    assert "compacted" not in cli("undo").stdout
    assert "<checkpoint>" in sent_text(host.finish())
    assert "undo, then compacted to fit" in cli("report").stdout


def test_commands_in_a_row_build_on_each_other(start):
    host = start(budget="48k").host().say("Go.")
    host.work(12)
    cli("compact")
    cli("undo")
    assert "<checkpoint>" not in sent_text(host.finish())


def test_off_sends_the_whole_history_and_on_resumes(start, protocol):
    rig = start(budget="12k")
    host = rig.host(protocol).say("Go.")
    host.work(1)
    host.step(prose(9000, "patched"), thinking="Hm.")
    host.work(9)
    cli("off")
    last = host.work(3, label="unlogged")[-1]
    assert prose(9000, "patched") in sent_text(last)
    if protocol != "anthropic":
        assert host.send().raw == json.dumps(host.body()).encode()
    assert not cli_json("grep", "unlogged")["hits"]
    assert "mode off" in cli("compact", fails=True).stderr
    cli("on")
    assert "<checkpoint>" in sent_text(host.work(2)[-1])
    assert len(cli_json("grep", "unlogged")["hits"]) == 3


def test_reading_a_dropped_file_again_is_stored_as_damage(start):
    rig = start(budget="12k")
    host = rig.host().say("Go.")
    host.step(prose(1500), arguments={"path": "seedbox/models.py"})
    while "<checkpoint>" not in sent_text(host.work(1)[0]):
        pass
    host.step(prose(100), arguments={"path": "seedbox/models.py"})
    host.work(2, 100)
    host.finish()
    rig.restart()
    (event,) = rig.store.events("work", DamageEvent)
    assert (event.kind, event.revision) == ("reread", 1)
    assert event.subject.endswith("seedbox/models.py")


@pytest.mark.parametrize("command", ["off", "undo", "reset"])
def test_under_manual_thinking_going_back_waits_for_the_turn_to_end(start, command):
    host = start(budget="60k").host(thinking={"type": "enabled", "budget_tokens": 1024}).say("Go.")
    host.work(12)
    host.finish()
    cli("compact")
    host.say("More.").work(2)
    cli(command)
    assert "<checkpoint>" in sent_text(host.finish())
    assert "<checkpoint>" not in sent_text(host.say("Now.").finish())


def test_off_holds_through_a_rewind_and_as_a_flag(start):
    rig = start(budget="12k")
    host = rig.host().say("Go.")
    host.work(12)
    rig.restart(mode="off")
    assert "<checkpoint>" not in sent_text(host.work(2)[-1])
    host.rewind(len(host.history) - 6)
    assert "<checkpoint>" not in sent_text(host.work(2, label="again")[-1])
    cli("on")
    assert "<checkpoint>" in sent_text(host.finish())


def test_a_request_for_a_title_does_not_use_up_a_proposal(start):
    rig = start(budget="48k")
    host = rig.host().say("Go.")
    host.work(12)
    cli("compact")
    rig.host().say("Give this chat a title.").finish()
    assert "<checkpoint>" in sent_text(host.finish())
