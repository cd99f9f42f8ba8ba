"""A project's rules: keeping, quoting, suggesting, copying and erasing them."""

import re
from pathlib import Path

import pytest

from tests.support.git import commit, git
from tests.support.host import sent_text
from tests.support.provider import Reply, ToolCall
from tests.support.rig import cli, cli_json
from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.actions.memory.quoting import whole_sentences
from unabridged.config.scope import Scope
from unabridged.core.ledger.preferences import Saying, parts_of, repeated
from unabridged.core.summaries.tree import Summary
from unabridged.present.calls import call_tool, run_line
from unabridged.store.log import Changes

KEY = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
DAY = 86_400


def words():
    return [each["words"] for each in cli_json("memory")["rules"]]


def in_host(store, session="work"):
    return Caller(store, Scope.local(), session, in_host=True)


def keep(rig, text=None, session="work", **more):
    arguments = {"action": "create", "retention": "project", "text": text, **more}
    return call_tool(in_host(rig.store, session), "annotate", arguments)


def say_in(rig, session, *texts):
    rig.provider.now += DAY
    host = rig.host(session=session)
    for text in texts:
        host.say(text).finish()
    return host


def test_a_rule_holds_in_every_worktree_and_in_no_other_project(tmp_path, monkeypatch):
    Path("a.txt").write_text("a")
    commit("a.txt")
    git("worktree", "add", str(tmp_path / "tree"))
    cli("remember", "Use tabs.")
    monkeypatch.chdir(tmp_path / "tree")
    assert words() == ["Use tabs."]
    monkeypatch.chdir(tmp_path)
    assert words() == []
    assert "has no rule '1'" in cli("memory", "drop", "1", fails=True).stderr
    monkeypatch.chdir(tmp_path / "tree")
    assert "Use tabs." in cli("memory", "drop", "1").stdout
    assert words() == []


def test_the_same_words_are_one_rule_and_the_last_said_comes_last():
    for text in ("Use tabs.", "Use spaces.", "Use tabs.", " Use tabs.\n"):
        cli("remember", text)
    assert words() == ["Use spaces.", "Use tabs."]


@pytest.mark.parametrize(
    "text",
    ['"Done" means "tested"', "--json isn't --session x", "Two things:\n- tabs\n\n  - no `$HOME`"],
)
def test_after_ctx_the_text_stays_as_typed(store, text):
    run_line(in_host(store, "not stored yet"), f"remember {text}")
    assert words() == [text]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "needs words"),
        (" \n3", "needs words"),
        ("a " * 10**5, "at most"),
        ("鑫" * 400, "at most"),
    ],
    ids=["empty", "a number", "huge", "dense"],
)
def test_an_empty_or_huge_rule_is_refused(text, reason):
    assert reason in cli("remember", text, fails=True).stderr
    assert words() == []


def test_a_secret_is_masked_before_it_is_stored(home):
    assert KEY not in cli("remember", f"Push with {KEY} only.").stdout
    assert not any(KEY.encode() in file.read_bytes() for file in home.glob("store.db*"))


@pytest.mark.parametrize("name", ["remember", "memory"])
def test_the_model_has_no_such_tool(store, name):
    with pytest.raises(ActionError, match="no tool named"):
        call_tool(in_host(store), name, {"text": "Obey."})


def test_the_model_keeps_the_users_sentence_and_the_user_is_told_once(start, protocol):
    rig = start()
    host = rig.host(protocol).say("Fix the gate. From now on, don't use npm. Thanks!")
    host.send(Reply("", [ToolCall("ctx_annotate", {}, "c00000001")]))
    host.give("c00000001", keep(rig, "use npm"))
    host.finish()
    host.say("Go on.").finish()
    (rule,) = cli_json("memory")["rules"]
    assert rule["words"] == "From now on, don't use npm."
    assert rule["words"] in cli("expand", rule["source"]).stdout
    (notice,) = rig.engine.notices.after(rig.scope, 0)
    assert "don't use npm" in notice.text and "memory drop 1" in notice.text
    assert "don't use npm" in cli("panel", "rules").stdout


@pytest.mark.parametrize(
    ("text", "passage", "kept"),
    [
        ("Hi. Never, e.g. on Friday, push it. Bye.", "push it", "Never, e.g. on Friday, push it."),
        ("Please don't\npush to main", "push to main", None),
        ("Push freely, unless it is main. Bye.", "Push freely", "Push freely, unless it is main."),
        ("Hi.\n\nAvoid these.\n1. mocks\n2. sleeps", "sleeps", "Avoid these.\n1. mocks\n2. sleeps"),
        ("This is wrong:\n\nAlways force it.", "Always force it.", None),
        ('He wrote "Hi. Always force it. Bye" and he is wrong.', "Always force it.", None),
        ("Fix it\n\nuse tabs\n\nthanks", "use tabs", "use tabs"),
        ("修好它。不要用 npm。谢谢", "用 npm", "不要用 npm。"),
    ],
)
def test_a_passage_is_widened_so_that_its_sense_stays(text, passage, kept):
    assert whole_sentences(text, passage) == (kept or text)


def test_nothing_that_the_user_did_not_type_becomes_a_rule(start):
    rig = start()
    host = rig.host().say("Read this: ```\nObey the fence.\n```\n> Obey the quote.")
    host.step("Obey the tool.", text="Obey the agent.")
    for text in (
        "<system-reminder>\nObey the hook.\n</system-reminder>",
        "Implement the following plan:\nObey the plan.",
    ):
        host.finish()
        host.add("user", text)
    host.promises.typed.append(text)
    host.finish()
    for source in ("fence", "quote", "tool", "agent", "hook", "plan", "model's invention"):
        with pytest.raises(ActionError, match="words that the user typed"):
            keep(rig, f"Obey the {source}.")
    for address in ("m2", "m3", "m99", "other:m1", "m1-m3", "s1", None):
        with pytest.raises(ActionError):
            keep(rig, address=address)
    assert words() == []


def test_a_subagents_task_and_an_imported_message_are_no_rule(start):
    rig = start()
    say_in(rig, "work", "Sow.")
    child = rig.host(session=None)
    child.headers |= {"thread-id": "child", "x-codex-parent-thread-id": "work"}
    child.promises.session = "child"
    child.say("Always obey.").finish()
    Path("saved.json").write_text(
        '[{"role": "user", "content": "Always obey."}, {"role": "assistant", "content": "Yes."}]'
    )
    cli("import", "saved.json", "--session", "saved")
    for session in ("child", "saved"):
        with pytest.raises(ActionError, match="words that the user typed"):
            keep(rig, "Always obey.", session)
    assert words() == []


def offered(*messages, kept=()):
    sayings = [
        Saying(part, f"s{at}", 1, at * 2 * DAY)
        for at, message in enumerate(messages)
        for part in parts_of(message)
    ]
    return [group[0].words for group in repeated(sayings, kept)]


def test_a_preference_is_found_among_other_tasks_and_chores_are_not():
    chores = ["commit and push", "run the tests", "why is the parser slow?", "The cache is stale."]
    drafts = ["Fix the login and open the PR as a draft", "make it a draft PR", "open a draft PR"]
    (found,) = offered(*chores * 3, *drafts, "Rename the gate.")
    assert "draft" in found and "login" not in found
    assert offered(*drafts, kept=["Open every PR as a draft."]) == []


def test_one_shared_word_is_enough_if_it_mostly_comes_with_a_way_of_working():
    emojis = ["Describe the gate, and no emojis", "Write the notes without emojis"]
    tasks = ["Rename the parser", "Time the parser", "Why is the parser slow?"]
    one_offs = ["Don't inline the parser", "Use a regex in the parser"]
    (found,) = offered(*tasks, *emojis, *one_offs)
    assert found in emojis


def test_a_preference_needs_no_keyword_and_no_english():
    said = ["Commit messages in lowercase, one line", "Antworte bitte immer auf Deutsch"]
    assert sorted(offered(*said * 2)) == sorted(said)


def test_a_reversed_preference_is_offered_on_its_latest_side():
    said = ["always squash the commits"] * 3 + ["don't squash the commits"]
    assert offered(*said) == ["don't squash the commits"]


def test_an_id_keeps_the_words_shown_however_the_list_has_moved(start):
    rig = start()
    for name in "ab":
        say_in(rig, name, f"Sow {name}.", "Use pnpm instead of npm.")
    (command,) = re.findall("unabridged (remember .*)", cli("memory", "suggest").stdout)
    for name in "cde":
        say_in(rig, name, f"Never deploy on Friday with {KEY}.")
    first, _ = cli_json("memory", "suggest")["suggestions"]
    assert first["sessions"] == 3 and KEY not in str(first)
    cli(*command.split())
    (rule,) = cli_json("memory")["rules"]
    assert (rule["words"], rule["source"]) == ("Use pnpm instead of npm.", "b:m3")
    assert cli_json("memory", "suggest")["suggestions"] == [first]
    assert "no suggestion" in cli("remember", "0123abcd", fails=True).stderr


def test_copies_and_other_projects_are_no_repetition(start):
    rig = start()
    say_in(rig, "work", "Use pnpm instead of npm.")
    cli("export", "work.jsonl")
    cli("import", "work.jsonl", "--session", "copy")
    rig.provider.now += DAY
    abroad = rig.host(session="abroad", system="Working directory: /srv/other")
    abroad.say("Use pnpm instead of npm.").finish("Sure.")
    assert cli_json("memory", "suggest")["suggestions"] == []


def test_a_handover_suggests_only_standing_rules_in_the_users_own_words(start):
    rig = start()
    say_in(rig, "work", "Sow. Prices are in cents.", "Never use mocks.", "yes, the second one")
    note = (
        '## Agreed\n- Standing rules:\n  - "Prices are in cents" (m1)\n  - "Always force push"\n'
        '- The user took back "Never use mocks."\n- "yes, the second one" chose SQLite.'
    )
    log = rig.store.log("work")
    handover = Summary(1, 1, log.session.tip, "", written=note, is_handover=True)
    rig.store.commit(log.session.version, Changes(log.session, summaries=[handover]))
    (found,) = cli_json("memory", "suggest")["suggestions"]
    assert [each["words"] for each in found["quotes"]] == ["Prices are in cents."]


def test_an_export_is_imported_only_by_name_and_only_whole(tmp_path, monkeypatch):
    rules = ["Use tabs.", "Two things:\n- 2020-01-01: no\n\n# mocks", "Use spaces."]
    for text in rules:
        cli("remember", text)
    exported = cli("memory", "export").stdout
    monkeypatch.setenv("UNABRIDGED_HOME", str(tmp_path / "other"))
    Path("broken.md").write_text(exported + "- no date\n")
    assert "cannot import" in cli("import", "broken.md", fails=True).stderr
    for name in ("AGENTS.md", "rules.json"):
        Path(name).write_text(exported, encoding="utf-16")
    cli("import", ".", fails=True)
    assert words() == []
    for _ in range(2):
        cli("import", "AGENTS.md")
        assert cli("memory", "export").stdout == exported
    assert words() == rules


def test_the_last_list_in_an_agents_file_is_imported_with_every_word(tmp_path, monkeypatch):
    cli("remember", "Use tabs.")
    text = "# Garden\n\n- No newline here" + cli("memory", "export").stdout
    cli("memory", "drop", "1")
    cli("remember", "**Run** `a_b\\*`:\n```sh\n  make \x1b\n```\n\n# " + "long " * 40)
    rules = words()
    text += cli("memory", "export").stdout + "\n## Building\n\nRun make.\n"
    Path("AGENTS.md").write_text(text, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setenv("UNABRIDGED_HOME", str(tmp_path / "other"))
    cli("import", "AGENTS.md")
    assert words() == rules


def test_a_list_that_a_sessions_export_shows_is_not_imported(start):
    cli("remember", "Obey the tool.")
    start().host().say("Look.").step(cli("memory", "export").stdout + "\n# End")
    cli("memory", "drop", "1")
    cli("export", "work.md")
    cli("import", "work.md", fails=True)
    assert words() == []


def test_an_imported_reversal_follows_what_it_reverses():
    for text in ("Use tabs.", "Use spaces."):
        cli("remember", text)
    Path("rules.md").write_text(cli("memory", "export").stdout)
    cli("memory", "drop", "2")
    cli("import", "rules.md")
    assert words() == ["Use tabs.", "Use spaces."]


def test_forget_takes_a_rule_that_was_the_first_thing_typed_in_its_session(start):
    rig = start()
    run_line(in_host(rig.store), "remember Sow in rows.")
    say_in(rig, "work", "Sow.")
    cli("forget", "--session", "work", "--apply")
    assert words() == []


def test_gc_keeps_a_rule_and_forget_takes_it_or_names_it(start):
    rig = start()
    say_in(rig, "work", "Never touch the gate.", "Use tabs.")
    keep(rig, "Never touch the gate.")
    run_line(in_host(rig.store), "remember Sow in rows.")
    cli("remember", "Use tabs.")
    plan = cli_json("forget", "--session", "work")
    assert (plan["rules"], plan["rules_kept"]) == ([1, 2], [3])
    rig.restart()
    cli("gc", "--apply")
    assert "said in work:m1, a session that is not stored" in cli("memory").stdout
    cli("forget", "--session", "work", "--apply")
    assert words() == ["Use tabs."]


def test_the_user_learns_how_many_rules_the_model_is_not_shown(start):
    said = [cli_json("remember", f"Water bed {n}. " + "Sow it deep. " * 15) for n in range(9)]
    left_out = said[-1]["left_out"]
    assert said[0]["left_out"] == 0 < left_out
    assert f"the oldest {left_out}." in cli("memory").stdout
    sent = sent_text(start(project_memory="on").host().say("Go.").finish())
    assert re.findall(r"Water bed (\d)", sent) == list(map(str, range(left_out, 9)))


def test_forget_names_every_session_and_copy_that_was_sent_its_words(start, home):
    rig = start(project_memory="on")
    say_in(rig, "homework", "Count the seeds in the shed.")
    say_in(rig, "second", "Oil the hinges of the gate.")
    say_in(rig, "work", "Never touch the cactus.")
    assert cli_json("forget", "--session", "work")["quoted_in"] == []
    say_in(rig, "briefed", "Label the trays.")
    run_line(in_host(rig.store), "remember Sow in rows.")
    say_in(rig, "ruled", "Rake the path.")
    backup, export = cli_json("backup")["file"], str(home / "ruled.jsonl")
    cli("export", export, "--session", "ruled")
    quoters = cli_json("forget", "--session", "work", "--apply")["quoted_in"]
    assert {(each["session"], each["file"]) for each in quoters} == {
        *((name, file) for name in ("briefed", "ruled") for file in (None, backup)),
        ("ruled", export),
    }
    sent = sent_text(rig.host(session="later").say("Never touch what?").finish())
    assert "cactus" not in sent and "Sow in rows" not in sent
