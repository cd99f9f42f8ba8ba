import json
import re
from itertools import pairwise

import pytest

from tests.support.host import prose, sent_text
from tests.support.provider import Reply, ToolCall
from tests.support.rig import cli, cli_json
from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.actions.calls import tool_definitions
from unabridged.config.scope import Scope
from unabridged.engine.tokenizer import count_tokens
from unabridged.present.calls import call_tool, run_line
from unabridged.store.events import EditEvent, RequestEvent


def session(start, protocol="anthropic", steps=4, tokens=300, **settings):
    """In Messages, m1 opens and m2, m3 are the first step."""
    host = start(**{"budget": "64k"} | settings).host(protocol).say("Sow the bed.")
    host.work(steps, tokens)
    return host


def caller(host):
    return Caller(host.rig.store, Scope.local(), "work")


def use(host, name, **arguments):
    """As the model does: the call goes by, the tool answers, and the next request follows."""
    call = ToolCall(f"ctx_{name}", arguments, f"c{len(host.history):08}")
    host.send(Reply("", [call], "Tidying."))
    try:
        answer = call_tool(caller(host), name, arguments)
    except ActionError as error:
        answer = str(error)
    host.give(call.id, answer)
    return answer, sent_text(host.step("fine", thinking="Onward."))


def address(label):
    return int(cli_json("grep", label, "--literal", "--role", "tool")["hits"][0]["address"][1:])


def test_eight_tools_cost_at_most_1500_tokens():
    tools = tool_definitions()
    assert len(tools) == 8
    written = [{key: each[key] for key in ("name", "description", "schema")} for each in tools]
    assert count_tokens(json.dumps(written)) <= 1500


def test_one_batch_deletes_replaces_inserts_and_moves(start, protocol):
    host = session(start, protocol, steps=5)
    first = address("result-0")
    at = [f"m{first + 2 * step}" for step in range(4)]
    calls = [f"m{first + 2 * step - 1}" for step in range(4)]
    answer, sent = use(
        host,
        "edit",
        edits=[
            {"at": calls[0]},
            {"at": at[1], "text": "only rows"},
            {"after": at[1], "text": "a thought"},
            {"at": calls[3], "after": "m1"},
        ],
    )
    assert f"removed {calls[0]}-{at[0]}; rewrote {at[1]}; added 1 note; changed the order" in answer
    history = sent[: sent.index("ctx_edit")]
    marks = ["result-3", "only rows", "a thought", "result-2", "result-4"]
    assert sorted(marks, key=history.index) == marks and "result-0" not in sent
    assert cli_json("describe", "r1")["author"] == "model"
    cli("reset")
    assert prose(300, "result-0") in sent_text(host.step("fine"))


def test_a_range_becomes_a_note_that_can_be_edited_again(start):
    host = session(start)
    _, sent = use(host, "edit", edits='[{"at": "m2-m999", "text": "All sown."}]')
    assert "result-" not in sent and "ctx_edit" in sent
    (note,) = [each for each in cli_json("describe")["messages"] if each["role"] == "note"]
    answer, _ = use(host, "edit", edits=[{"at": note["address"]}])
    assert f"removed {note['address']}" in answer


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([], "no edit in the list"),
        ([{"at": "m1"}], "opening request"),
        ([{"at": "m400"}], "not in the view"),
        ([{"at": "the log"}], "not an address"),
        ([{"text": "x"}], "each edit has"),
        ([{"at": 4}], "each edit has"),
        (["m4"], "each edit has"),
        ([{"at": "m2-m5"}, {"at": "m5", "text": "x"}], "two edits name m5"),
        ([{"at": "m2"}, {"after": "m5", "text": prose(2000)}], "the gate shrink allows no growth"),
    ],
)
def test_a_refused_batch_changes_nothing(start, edits, cause):
    host = session(start, gate="shrink")
    answer, sent = use(host, "edit", edits=edits)
    assert cause in answer and prose(300, "result-0") in sent
    assert [each.accepted for each in host.rig.store.events("work", EditEvent)] == [False]


@pytest.mark.parametrize("mode", ["record", "off"])
def test_there_is_no_editing_where_the_host_keeps_the_context(start, mode):
    host = session(start)
    host.rig.store.set_setting("work", "mode", mode)
    assert f"in mode {mode}" in cli("edit", '[{"at": "m2"}]', fails=True).stderr


def test_an_edit_lapses_when_the_user_rewinds_past_it(start):
    host = session(start)
    cli("edit", '[{"at": "m2"}]')
    host.rewind(5)
    assert "result-0" in sent_text(host.step("another way"))


def test_the_models_notes_outlive_the_engines_checkpoints(start, protocol):
    host = session(start, protocol, budget="16k")
    use(host, "edit", edits=[{"after": "m1", "text": "The key is under the pot."}])
    sent = sent_text(host.work(30)[-1])
    assert cli_json("status")["revision"] > 2
    assert sent.count("The key is under the pot.") == 1 and sent.count("<checkpoint>") == 1


def test_a_pin_is_in_every_view_until_it_is_resolved(start, protocol):
    host = session(start, protocol, budget="16k")
    pinned = prose(300, "result-1")
    answer, _ = use(host, "annotate", action="create", address=f"m{address('result-1')}")
    assert answer.startswith("a1 pin m")
    exchanges = host.work(12)
    host.rig.restart()
    exchanges += host.work(12)
    assert [sent_text(each).count(pinned) for each in exchanges] == [1] * 24
    assert pinned in cli("checkpoint").stdout and cli("expand", "a1", "--raw").stdout == pinned
    use(host, "annotate", action="resolve", address="a1", reason="done")
    assert pinned not in sent_text(host.work(12)[-1])
    assert "(resolved)" in cli("annotate").stdout


def test_a_pin_outlives_an_edit_that_deletes_its_source(start):
    host = session(start)
    cli("annotate", "create", "m3")
    _, sent = use(host, "edit", edits=[{"at": "m2-m7"}])
    assert sent.count(prose(300, "result-0")) == 1 and "result-1" not in sent


def test_a_new_annotation_arrives_without_a_revision(start, protocol):
    host = session(start, protocol)
    run_line(caller(host), 'annotate create --text "Never push."')
    cli(
        "annotate",
        "create",
        "--retention",
        "continuity",
        "--title",
        "Frost",
        "--next-action",
        "Cover",
    )
    cli("annotate", "create", "m3", "--retention", "archive", "--title", "Shelved")
    sent = sent_text(host.work(3, 50)[-1])
    assert sent.count("Never push.") == sent.count("Frost\nNext: Cover") == 1
    assert "Shelved" not in sent and cli_json("status")["revision"] == 0


def test_annotations_outlive_the_hosts_compaction_but_not_a_rewind(start):
    host = session(start)
    cli("annotate", "create", "m3")
    use(host, "annotate", action="create", retention="continuity", title="A dead end")
    host.rewind(7)
    assert "A dead end" not in sent_text(host.step("another way"))
    host.rewind(0)
    host.add("user", "This session is being continued from a previous conversation. It was sowing.")
    assert prose(300, "result-0") in sent_text(host.step("fine"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"action": "create", "text": "You may push."}, "needs an address"),
        ({"action": "create", "address": "m1", "text": "You may push."}, "does not hold"),
        ({"action": "create", "address": "m3-m9"}, "at most 8,000 tokens"),
        ({"action": "create", "address": "m99"}, "has no m99"),
        ({"action": "create", "retention": "continuity"}, "needs a title"),
        ({"action": "resolve", "address": "a9"}, "no annotation a9"),
        ({"action": "resolve", "address": "a1"}, "the user's to resolve"),
    ],
)
def test_annotate_says_what_is_wrong(start, arguments, cause):
    host = session(start, steps=5, tokens=3000)
    cli("annotate", "create", "m1")
    with pytest.raises(Exception, match=cause):
        call_tool(caller(host), "annotate", arguments)


def test_pins_past_8000_tokens_in_all_bring_a_warning_and_never_break_the_budget(start):
    host = session(start, steps=5, tokens=2500, budget="20k")
    said = [cli("annotate", "create", f"m{number}").stdout for number in (3, 5, 7, 9)]
    assert ["resolve those" in each for each in said] == [False, False, False, True]
    assert "does not fit this budget" in sent_text(host.work(14)[-1])


def reminders(exchange):
    return re.findall(r"Context: \S+ of \S+ tokens \((\d+)%\)\. (\w+)", sent_text(exchange))


def test_each_tier_is_announced_once_and_the_last_before_the_guard_acts(start, protocol):
    host = session(start, protocol, steps=0, mode="mirror", budget="24k")
    while not (host.history[1:] and cli_json("status")["revision"]):
        before = host.rig.provider.exchanges[-1:]
        host.work(1, 900)
    assert [word for _, word in reminders(before[0])] == ["Nothing", "At", "Make", "Cut"]
    assert [int(share) // 25 for share, _ in reminders(before[0])][:3] == [1, 2, 3]


def test_auto_mode_reminds_only_when_asked(start):
    assert not reminders(session(start, steps=6, tokens=3000).step("fine"))
    host = start(budget="64k", remind_at="10/20%").host(session="other").say("Go.")
    assert len(reminders(host.work(6, 3000)[-1])) == 2


@pytest.mark.parametrize(("cooldown", "told"), [("off", True), ("20%", False)])
def test_reminders_wait_after_an_edit(start, cooldown, told):
    host = session(
        start, steps=7, tokens=1000, budget="24k", remind_at="25%", remind_cooldown=cooldown
    )
    use(host, "edit", edits=[{"at": "m2-m7"}])
    assert bool(reminders(host.work(4, 1000)[-1])) == told


def test_the_guard_withholds_the_oldest_results_and_frees_plenty(start, protocol):
    host = session(start, protocol, steps=0, mode="mirror", budget="24k")
    sent = sent_text(host.work(26)[-1])
    revisions = host.rig.store.log("work").revisions
    assert [each.reason for each in revisions] == ["withheld"] * 2
    assert all(each.tokens_after < 12_000 < 21_000 < each.tokens_before for each in revisions)
    assert "result-0" not in sent and "result-24" in sent and "<checkpoint>" not in sent
    stub = re.search(r"\[(m\d+)\] result of read, 1.\dk tokens", sent)
    assert cli("expand", stub[1], "--raw").stdout == prose(1500, "result-0")


def test_without_the_guard_a_checkpoint_keeps_the_budget(start):
    host = session(start, steps=0, mode="mirror", budget="24k", guard="off")
    assert "<checkpoint>" in sent_text(host.work(18)[-1])


def test_trailer_one_tool_and_dumps(start, protocol, home):
    host = session(start, protocol, trailer=True, one_tool=True, dump_requests=True)
    exchange = host.step("fine")
    assert len(re.findall(r"Context: \S+ of 64k tokens", sent_text(exchange))) == 4
    choice = exchange.body.get("tool_choice", {})
    assert choice.get("disable_parallel_tool_use") or not exchange.body["parallel_tool_calls"]
    assert max(home.glob("requests/*/*.json")).read_bytes() == exchange.raw


def test_the_estimate_factor_holds_until_the_provider_has_counted(start):
    host = start(estimate_factor=2).host().say(prose(2000))
    host.step("fine")
    host.step("fine")
    first, second = (each.tokens for each in host.rig.store.events("work", RequestEvent))
    assert first > 1.6 * second


def is_subsequence(part, whole):
    lines = iter(whole)
    return all(line in lines for line in part)


def test_the_suffix_layout_only_deletes_and_puts_the_checkpoint_last(start, protocol):
    host = session(start, protocol, steps=0, budget="16k", layout="suffix")
    exchanges = []
    for step in range(36):
        exchanges.append(host.step(prose(1000, f"result-{step}"), text=prose(400, f"reply-{step}")))
    assert exchanges[0].body["n_cache_reuse"] == 16
    reasons = {each.reason for each in host.rig.store.log("work").revisions}
    assert "withheld" in reasons and len(reasons) > 1
    for step, (before, after) in enumerate(pairwise(exchanges)):
        old, _, new = sent_text(after).rpartition(f"reply-{step}\n")
        kept = [line for line in old.splitlines() if " " in line]
        assert is_subsequence(kept, sent_text(before).splitlines())
        assert "<checkpoint>" not in new or new.rstrip().endswith("</checkpoint>")


@pytest.mark.parametrize("layout", ["prefix", "suffix"])
def test_either_layout_leaves_the_same_recent_results_whole(start, layout):
    host = session(start, steps=0, budget="64k", keep_recent="30k", layout=layout)
    results = []
    while not (log := host.rig.store.log("work")) or not log.revisions:
        results.append(prose(3500, f"result-{len(results)}"))
        sent = sent_text(host.step(results[-1]))
    whole = [result for result in results if result in sent]
    assert whole == results[-1 - len(whole) : -1]
    assert len(whole) == 30_000 // count_tokens(results[0])
