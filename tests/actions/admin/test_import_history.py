"""Folders, hosts' own places, second runs, and sessions that the proxy has seen too."""

import json
import os
import pty
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.actions.admin.test_import_transcripts import claude_file, save, talk
from tests.support.rig import cli, cli_json
from unabridged.store.events import RequestEvent

NEW_YEAR = 1767225600
VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_DATA_HOME", "PI_CODING_AGENT_DIR")

pytestmark = pytest.mark.usefixtures("user")


def within(folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def append(file, *records):
    file.write_text(file.read_text() + "".join(json.dumps(each) + "\n" for each in records))


def codex_file(path, name="cx", **meta):
    def item(role, text):
        content = [{"type": "input_text", "text": text}]
        return "response_item", {"type": "message", "role": role, "content": content}

    usage = {"input_tokens": 110, "cached_input_tokens": 100, "output_tokens": 5}
    rows = [
        ("session_meta", {"id": name, "cwd": "/srv/garden", **meta}),
        *(item("user", "Rake."), item("assistant", "Raked.")),
        ("event_msg", {"type": "token_count", "info": {"last_token_usage": usage}}),
    ]
    return save(path, ({"type": kind, "payload": payload} for kind, payload in rows))


def pi_file(path):
    usage = {"input": 10.0, "cacheRead": "100", "output": 5}
    prompt, reply = talk("Mow.", "Mown.")
    messages = [{"type": "message", "message": m} for m in (prompt, reply | {"usage": usage})]
    named = {"type": "session_info", "name": "The lawn"}
    return save(path, [{"type": "session", "id": "pi", "cwd": "/srv/garden"}, *messages, named])


def opencode_database(path):
    tokens = {"input": 10, "output": 5, "cache": {"read": 100}}
    text = json.dumps({"type": "text", "text": "Weeded."})
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA journal_mode = WAL")

        def table(name, columns, *rows):
            database.execute(f"CREATE TABLE {name} ({columns})")
            marks = ", ".join("?" * len(rows[0]))
            database.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)

        columns = "id, directory, parent_id, title, revert, time_created"
        table("session", columns, ("ses_1", "/srv/garden", None, "Weeds", None, 1))
        table("session_v2", columns, ("ses_2", "/srv/garden", None, None, None, 2))
        table(
            "message",
            "id, session_id, time_created, data",
            ("a", "ses_1", 1, '{"role": "user"}'),
            ("b", "ses_1", 2, json.dumps({"role": "assistant", "tokens": tokens})),
        )
        parts = [(f"p{name}", name, "ses_1", text) for name in "ab"]
        table("part", "id, message_id, session_id, data", *parts)
        table(
            "session_message",
            "id, session_id, type, seq, data",
            ("c", "ses_2", "user", 1, '{"text": "Hoe."}'),
            ("d", "ses_2", "assistant", 2, json.dumps({"tokens": tokens})),
        )
        table("session_part", "message_id, session_id, ordinal, data", ("d", "ses_2", 0, text))


def listed(field="title"):
    return {each["id"]: each[field] for each in cli_json("sessions", "--all")["sessions"]}


@pytest.mark.parametrize("moved", [False, True])
def test_all_finds_each_hosts_sessions_and_changes_none(user, monkeypatch, store, moved):
    places = [user / each for each in (".claude", ".codex", ".local/share", ".pi/agent")]
    if moved:
        places = [user / each for each in "abcd"]
        for name, place in zip(VARIABLES, places, strict=True):
            monkeypatch.setenv(name, str(place))
    claude, codex, data, pi = places
    prompt, reply = talk("Sow.", "Sown.")
    usage = {"input_tokens": 10, "cache_read_input_tokens": 100, "output_tokens": 5}
    file = claude_file(within(claude / "projects/p", "a.jsonl"), [prompt, reply | {"usage": usage}])
    append(
        file, {"type": "custom-title", "customTitle": "Peas"}, {"type": "ai-title", "aiTitle": "X"}
    )
    within(claude / "projects/p", "empty.jsonl").touch()
    codex_file(within(codex / "sessions/2026/01/01", "rollout-1.jsonl"))
    save(codex / "session_index.jsonl", [{"id": "cx", "thread_name": "Leaves"}])
    pi_file(within(pi / "sessions/p", "a.jsonl"))
    opencode_database(within(data / "opencode", "opencode.db"))
    before = {each: each.read_bytes() for each in user.rglob("*") if each.is_file()}

    assert [cli_json("import", "--all")["added"] for _ in range(2)] == [10, 0]
    titles = {"abc": "Peas", "cx": "Leaves", "pi": "The lawn", "ses_1": "Weeds", "ses_2": "Hoe."}
    assert listed() == titles
    for name in titles:
        (request,) = store.events(name, RequestEvent)
        assert (request.usage.input, request.usage.cache_read, request.usage.output) == (
            110,
            100,
            5,
        )
    assert {each: each.read_bytes() for each in user.rglob("*") if each.is_file()} == before


def test_with_no_saved_session_nothing_is_made(home):
    assert cli("import", "--all").stdout == "No saved session was found.\n"
    assert not home.exists()


@pytest.mark.parametrize("given", [(), ("--all", "a"), ("a", "b", "--session", "s")])
def test_arguments_that_do_not_go_together_are_refused(given):
    assert len(cli("import", *given, fails=True).stderr.splitlines()) == 1


def test_a_bad_file_is_named_at_the_end_and_stops_nothing(tmp_path):
    within(folder := tmp_path / "saved", "a.jsonl").write_text('{"type": "us')
    (folder / "settings.json").write_text('{"theme": "dark"}')
    claude_file(within(folder / "deep", "b.jsonl"), talk("Sow.", "Sown."))
    result = cli("import", folder, "missing.jsonl", pi_file(tmp_path / "pi"), fails=True)
    *_, heading, first, second = result.stdout.splitlines()
    assert heading == "Could not import 2 files:"
    assert "a.jsonl" in first and "missing.jsonl" in second and "settings.json" in result.stderr
    assert set(listed()) == {"abc", "pi"}


def test_a_file_with_nothing_left_of_its_session_is_named_under_all(user):
    folder = user / ".claude/projects/p"
    within(folder, "bookkeeping.jsonl").write_text('{"type": "file-history-snapshot"}\n')
    (folder / "torn.jsonl").write_text('{"type": "file-history-snapshot"}\n{"type": "us')
    (failure,) = json.loads(cli("import", "--all", "--json", fails=True).stdout)["failures"]
    assert "torn.jsonl: line 2 is not valid JSON" in failure["reason"]


def test_progress_shows_only_on_a_terminal(tmp_path):
    files = pi_file(tmp_path / "a"), codex_file(tmp_path / "b")
    assert cli("import", *files).stderr == ""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "unabridged", "import", *files]
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"1/2" in os.read(ours, 10_000)
    for descriptor in (ours, theirs):
        os.close(descriptor)


def test_the_session_and_each_message_keep_their_dates(tmp_path, store):
    for texts in (["Sow.", "Sown."], ["Sow.", "Sown.", "More."]):
        cli("import", claude_file(tmp_path / "a", talk(*texts)))
    log = store.log("abc")
    assert [row.created - NEW_YEAR for row in log.messages.values()] == [0, 1, 2]
    assert (log.session.created, log.session.updated) == (NEW_YEAR, NEW_YEAR + 2)


def test_a_rewind_since_the_last_import_starts_a_branch(tmp_path, store):
    cli("import", claude_file(tmp_path / "a", talk("Sow.", "Sown.", "Peas.", "Done.")))
    file = claude_file(tmp_path / "a", talk("Sow.", "Sown.", "Beans.", "Done."))
    assert [cli_json("import", file)["added"] for _ in range(2)] == [2, 0]
    assert store.log("abc").live_branch() == [1, 2, 5, 6]


def test_a_file_with_no_id_that_has_grown_stays_one_session(tmp_path):
    texts = ["Sow.", "Sown.", "More.", "Done."]
    files = [save(tmp_path / str(length), talk(*texts[:length])) for length in (2, 4, 4)]
    assert [cli_json("import", file)["added"] for file in files] == [2, 2, 0]
    assert len(listed()) == 1


def test_a_project_that_is_off_is_imported_only_when_its_file_is_named(user, tmp_path):
    within(off := tmp_path / "off", ".unabridged.toml").write_text('mode = "off"')
    file = within(user / ".claude/projects/p", "a.jsonl")
    claude_file(file, talk("Sow.", "Sown."), cwd=str(off / "src"))
    assert "its mode is off" in cli("import", "--all").stderr
    assert listed() == {}
    assert cli_json("import", file)["added"] == 2


def test_a_forgotten_session_comes_back_only_when_its_file_is_named(user, home):
    folder = user / ".claude/projects/p"
    file = claude_file(within(folder, "a.jsonl"), talk("Sow.", "Sown."), sessionId="tulip")
    cli("import", "--all")
    cli("forget", "--session", "tulip", "--apply")
    assert b"tulip" not in (home / "store.db").read_bytes()
    helper = {"sessionId": "tulip", "isSidechain": True, "agentId": "x"}
    claude_file(folder / "b.jsonl", talk("Dig.", "Dug."), **helper)
    assert [cli_json("import", given)["forgotten"] for given in ("--all", folder)] == [2, 2]
    assert listed() == {}
    assert cli_json("import", file)["added"] == cli_json("import", "--all")["added"] == 2


def test_what_gc_deleted_stays_out_until_it_is_named_or_used_again(user, home):
    file = claude_file(within(user / ".claude/projects/p", "a.jsonl"), talk("Sow.", "Sown."))
    cli("import", "--all")
    cli("gc", "--older-than", "1s", "--apply")
    assert (cli_json("import", "--all")["forgotten"], listed()) == (1, {})
    assert cli_json("import", file)["added"] == 2
    cli("gc", "--older-than", "1s", "--apply")
    for export in (home / "exports").iterdir():
        os.utime(export, (NEW_YEAR - 1, NEW_YEAR - 1))
    assert cli_json("import", "--all")["added"] == 2


@pytest.mark.parametrize(("session", "sent"), [("abc", "Sow. Added when sent."), (None, "Sow.")])
def test_what_the_proxy_has_seen_is_not_doubled(start, tmp_path, session, sent):
    rig = start()
    host = rig.host(session=session).say(sent)
    host.work(2, 20)
    host.finish()
    saved = [{"role": "user", "content": "Sow."}, *host.history[1:]]
    (before,) = rig.store.sessions()
    assert before.title == sent
    assert cli_json("import", claude_file(tmp_path / "a", saved, cwd=before.project))["added"] == 0

    later = talk("Water.", "Watered.")
    file = claude_file(tmp_path / "a", saved + later, cwd=before.project)
    assert [cli_json("import", file)["added"] for _ in range(2)] == [2, 0]
    host.history += later
    host.say("Rest.").finish()
    assert list(listed()) == [before.id]
    log = rig.store.log(before.id)
    assert log.live_branch() == list(log.messages) == list(range(1, 11))


def test_a_stretch_that_the_proxy_missed_in_the_middle_is_added_once(start, tmp_path):
    host = start().host(session="abc")
    for prompt, answer in (("Sow.", "Sown."), ("Rest.", "Done.")):
        host.say(prompt).finish(answer)
    saved = talk("Sow.", "Sown.", "Water.", "Watered.", "Rest.", "Done.")
    file = claude_file(tmp_path / "a", saved)
    assert [cli_json("import", file)["added"] for _ in range(3)] == [3, 0, 0]
    file = claude_file(tmp_path / "a", saved + talk("Water again.", "Watered."))
    assert [cli_json("import", file)["added"] for _ in range(2)] == [2, 0]


@pytest.mark.parametrize("missed_at", [0, 2])
def test_a_missed_reply_is_not_taken_for_a_later_one_with_the_same_words(
    start, tmp_path, missed_at
):
    host = start().host(session="abc")
    for prompt, answer in (("Sow.", "Sown."), ("Rest.", "Done.")):
        host.say(prompt).finish(answer)
    saved = talk("Sow.", "Sown.", "Rest.", "Done.")
    saved[missed_at:missed_at] = talk("Never water the cactus.", "Done.")
    file = claude_file(tmp_path / "a", saved)
    assert [cli_json("import", file)["added"] for _ in range(2)] == [3, 0]
    assert "Never water the cactus." in cli("expand", "m5").stdout


def test_calls_seen_in_geminis_protocol_are_not_doubled_by_the_ids_that_a_host_saves(
    start, tmp_path
):
    rig = start()
    host = rig.host("gemini", session="pi").say("Sow.")
    host.work(2, 20)
    host.finish("Sown.")
    saved = [{"role": "user", "content": "Sow."}]
    for at, reply in enumerate(host.history[1:-1:2]):
        (call,) = (part["functionCall"] for part in reply["parts"] if "functionCall" in part)
        said = (part for part in reply["parts"] if not part.get("thought"))
        words = [{"type": "text", "text": part["text"]} for part in said if "text" in part]
        name = f"read_1767225600000_{at}"
        block = {"type": "toolCall", "id": name, "name": call["name"], "arguments": call["args"]}
        saved.append({"role": "assistant", "content": [*words, block]})
        saved.append({"role": "toolResult", "toolCallId": name, "content": "Read."})
    saved += [{"role": "assistant", "content": "Sown."}, *talk("Water.", "Watered.")]
    records = ({"type": "message", "message": each} for each in saved)
    file = save(tmp_path / "a", [{"type": "session", "id": "pi"}, *records])
    assert [cli_json("import", file)["added"] for _ in range(2)] == [2, 0]
    log = rig.store.log("pi")
    assert log.live_branch() == list(log.messages)


def test_a_session_that_was_resumed_under_a_new_id_joins_that_one(start, tmp_path):
    start().host(session="new").say("Sow.").finish("Sown.")
    file = claude_file(tmp_path / "a", talk("Sow.", "Sown."))
    *earlier, last = map(json.loads, file.read_text().splitlines())
    result = cli_json("import", save(file, [*earlier, last | {"sessionId": "new"}]))
    assert (result["session"], result["added"]) == ("new", 0)


def test_each_listed_id_is_a_prefix_that_names_its_session(tmp_path):
    names = ["0123456789-aaaaaaaaaa", "0123456789-abbbbbbbbb", "fedcba9876-cccccccccc"]
    for name in names:
        cli("import", claude_file(tmp_path / "a", talk(name, "Sown."), sessionId=name))
    helper = {"sessionId": names[2], "isSidechain": True, "agentId": "a1b2c3d4e5f6"}
    cli("import", claude_file(tmp_path / "a", talk("Dig.", "Dug."), **helper))
    short = listed("short_id")
    assert [short[name] for name in names] == ["0123456789-aa", "0123456789-ab", "fedcba98"]
    assert short[f"{names[2]}.a1b2c3d4e5f6"] == "fedcba98.a1b2c3d4"
    for name, prefix in short.items():
        assert cli_json("status", "--session", prefix)["id"] == name
    assert names[0] in cli("expand", f"{short[names[0]]}:m1").stdout
    (row,) = (each for each in cli("sessions").stdout.splitlines() if each.startswith("fedcba98 "))
    assert "2026-01-01" in row and row.endswith(f"/srv/garden  {names[2]}")


def test_a_worktree_that_is_gone_joins_the_repository_that_its_session_names(tmp_path):
    within(Path(".git"), "config").write_text(
        '[remote "origin"]\n\turl = git@example.org:a/b.git\n'
    )
    here = str(Path.cwd())
    cli("import", claude_file(tmp_path / "a", talk("Sow.", "Sown."), cwd=here))
    remote = {"repository_url": "https://me:hunter2@example.org/a/b"}
    cli("import", codex_file(tmp_path / "b", cwd="/gone/one", git=remote))
    cli("import", codex_file(tmp_path / "c", "other", git={"repository_url": "example.org/a/c"}))
    file = claude_file(tmp_path / "d", talk("Dig.", "Dug."), cwd="/gone/two", sessionId="tree")
    append(file, {"type": "worktree-state", "worktreeSession": {"originalCwd": here}})
    cli("import", file)
    assert listed("project_root") == {"abc": here, "cx": here, "tree": here, "other": "/srv/garden"}
    assert {hit["session"] for hit in cli_json("grep", "Raked", "--scope", "project")["hits"]} == {
        "cx"
    }
    assert b"hunter2" not in b"".join(map(Path.read_bytes, tmp_path.glob("home/store.db*")))


@pytest.mark.parametrize(
    ("folders", "file", "projects"),
    [
        (("/gone/garden", "/gone/fix-1"), "src/garden/beds/peas.py", 1),
        (("/gone/shop", "/gone/blog"), "src/components/ui/button.tsx", 2),
        (("/gone/app", "/gone/blog"), "src/app/login/page.tsx", 2),
        (("garden", "fix-1"), "src/garden/beds/peas.py", 2),
    ],
)
def test_gone_folders_are_one_project_if_they_share_a_file_of_its_own(
    tmp_path, folders, file, projects
):
    for name in folders:
        if not (folder := tmp_path / name).is_relative_to("/gone"):
            folder.mkdir()
        call = {
            "type": "tool_use",
            "id": "c",
            "name": "Read",
            "input": {"file_path": f"{folder}/{file}"},
        }
        cli(
            "import",
            claude_file(tmp_path / "a", talk("Read.", [call]), cwd=str(folder), sessionId=name),
        )
    assert len(set(listed("project_root").values())) == projects


def test_a_worktree_with_no_session_of_its_own_finds_its_projects(tmp_path, monkeypatch):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for line in ("init -q", "commit -q --allow-empty -m start", "worktree add -q ../tree"):
        subprocess.run([*git, *line.split()], check=True)
    cli("import", claude_file(tmp_path / "a", talk("Sow.", "Sown."), cwd=str(Path.cwd())))
    cli("import", pi_file(tmp_path / "b"))
    monkeypatch.chdir(tmp_path / "tree")
    assert [each["id"] for each in cli_json("sessions")["sessions"]] == ["abc"]
    assert cli_json("grep", "Sown", "--scope", "project")["hits"]


@pytest.mark.shared
def test_a_real_history_in_several_checkouts_is_one_project(shared):
    folder = shared / "history/sessions"
    assert len(cli_json("import", folder)["sessions"]) == len(list(folder.iterdir()))
    assert cli_json("import", folder)["added"] == 0
    assert len(set(listed("project_root").values())) == 1
