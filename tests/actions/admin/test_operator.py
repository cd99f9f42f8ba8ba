"""The operator's commands on a store with users, in either database."""

import json
import os
import random
import shlex
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest

from tests.actions.admin.exports import edit
from tests.support.host import prose
from tests.support.postgres import PASSWORD
from tests.support.rig import cli, cli_json
from unabridged import Context
from unabridged.actions import SHELL_ACTIONS
from unabridged.config import dumps_folder, folder_name, store_place
from unabridged.present.guide import ENTRIES, example_of
from unabridged.store import open_store

WORDS = {"": "ourowntulip", "ann": "annsaster", "bob": "bobsbegonia"}
ON_A_SESSION = [
    *("status", "grep keep", "expand m1", "describe", "describe m1-m4", "checkpoint", "budget 9k"),
    *("grep --scope all keep", "grep --scope project --regex ke+p", "report --html out.html"),
    *("panel input", "panel history", "panel rules", "panel settings", "memory", "memory suggest"),
    *("remember 'Keep {word}.'", "memory drop 1", "compact", "undo", "reset", "off", "on", "path"),
    *("annotate create m1", """edit '[{{"at": "m2", "text": "{word}"}}]'""", "config skill off"),
    *(
        "ask keep",
        "summarize",
        "heal",
        "export out.md --force",
        "forget",
        "gc",
        "export",
        "expand only-ann:m1",
    ),
]
ON_A_USER = ["sessions --all", "report --all", "gc --older-than 0s", "forget --all", "backup"]


on_both = pytest.mark.parametrize(
    "root", ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True
)


@pytest.fixture
def root(request, monkeypatch):
    """The operator, ann and bob each have a session `work`, and the users one more."""
    if getattr(request, "param", "") == "postgres":
        monkeypatch.setenv("UNABRIDGED_STORE", request.getfixturevalue("postgres_url"))
    for user, word in WORDS.items():
        texts = [f"Keep the {word}. {prose(n, 60)}" for n in range(6)]
        said = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
        Path("said.json").write_text(json.dumps(said))
        if user:
            cli("token", "create", user)
            cli("import", "said.json", "--session", f"only-{user}", *whose(user))
        cli("import", "said.json", "--session", "work", *whose(user))
        cli("remember", f"Water the {word}.", "--session", "work", *whose(user))
    with closing(open_store(store_place())) as store:
        yield store


def whose(user):
    return ["--user", user] if user else []


def held(root, user):
    store = root.of_user(user)
    rows = {each.id: store.transfer.rows(each.id) for each in store.sessions()}
    return rows, store.rules.of(str(Path.cwd()))


def holding(word, folder):
    return [f for f in folder.rglob("*") if f.is_file() and word.encode() in f.read_bytes()]


@on_both
def test_no_command_reads_or_changes_what_is_anothers(root):
    lines = [f"{line} --session {{id}}" for line in ON_A_SESSION] + ON_A_USER
    untried = set(SHELL_ACTIONS) - {line.split()[0] for line in lines}
    assert untried == {"import", "migrate", "diagnose"}
    chance = random.Random(21)
    tries = [(chance.choice(["ann", "bob"]), line, "work") for line in lines]
    tries += [("bob", line, "only-ann") for line in lines if "{id}" in line]
    state = {user: held(root, user) for user in WORDS}
    for user, line, name in chance.sample(tries, len(tries)):
        others, before = [each for each in WORDS if each != user], state
        arguments = shlex.split(line.format(id=name, word=WORDS[user]))
        result = cli(*arguments, "--user", user, fails=True if name == "only-ann" else None)
        written = "".join(file.read_text() for file in Path().glob("out.*") if file.stat().st_size)
        assert not any(WORDS[each] in result.output + written for each in others), line
        state = {each: held(root, each) for each in WORDS}
        assert all(state[each] == before[each] for each in others), line
        if name == "work" and arguments[:2] in (["expand", "m1"], ["grep", "keep"]):
            assert WORDS[user] in result.stdout
        for file in Path().glob("out.*"):
            file.unlink()


@on_both
def test_without_a_user_the_others_are_not_passed_over_in_silence(root):
    for line in ("sessions", "status", "grep keep", "report --all", "forget", "panel"):
        result = cli(*line.split())
        assert "--user NAME" in result.stderr and "annsaster" not in result.stdout
    counts = cli_json("diagnose", "--repair")["store"]
    assert (counts["users"], counts["sessions"]) == (2, 5)
    assert ("PostgreSQL" in cli("diagnose").stdout) == root.is_shared


def test_a_mistyped_user_is_an_error_and_makes_nothing(root):
    for line in ("sessions", "remember Sow.", "import said.json", "gc", "panel"):
        assert "did you mean 'ann'" in cli(*line.split(), "--user", "anne", fails=True).stderr
    assert root.users() == ["ann", "bob"]


def test_a_user_of_a_store_that_is_not_there_makes_none(home):
    assert "no user 'ann'" in cli("remember", "Sow.", "--user", "ann", fails=True).stderr
    assert not home.exists()


def test_the_operators_folder_names_no_project_of_a_users(root, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert len(cli_json("sessions", "--user", "ann")["sessions"]) == 2
    assert cli_json("status", "--user", "ann")["id"] == "work"
    assert "--session" in cli("remember", "Sow.", "--user", "ann", fails=True).stderr
    assert "--session" in cli("config", "skill", "off", "--user", "ann", fails=True).stderr
    assert "annsaster" in cli("memory", "--user", "ann", "--session", "work").stdout


def test_a_users_rules_can_be_dropped_when_no_session_is_left(root):
    cli("gc", "--older-than", "0s", "--apply", "--user", "ann")
    (project,) = cli_json("memory", "--user", "ann")["projects"]
    assert [each["words"] for each in project["rules"]] == ["Water the annsaster."]
    cli("memory", "drop", str(project["rules"][0]["number"]), "--user", "ann")
    assert cli("memory", "--user", "ann").stdout == "No rules.\n"
    assert "bobsbegonia" in cli("memory", "--user", "bob").stdout


def test_a_users_stored_paths_lead_to_no_file_here(old_export, tmp_path, monkeypatch):
    cli("token", "create", "ann")
    (project := tmp_path / "annsfolder").mkdir()
    (mirror := tmp_path / "mine" / ("0" * 8) / folder_name("theirs", "ann")).mkdir(parents=True)
    lines = edit("session", project=str(project))(old_export.read_text().splitlines())
    lines = edit("session", "last_turn", "settings", mirror_dir=str(tmp_path / "mine"))(lines)
    Path("theirs.jsonl").write_text("\n".join(lines))
    theirs = ["--session", "theirs", "--user", "ann"]
    looked_at = []
    for name in ("stat", "lstat", "scandir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *a, _=real, **k: looked_at.append(a) or _(*a, **k))
    cli("import", "theirs.jsonl", *theirs)
    for line in ON_A_SESSION:
        cli(*shlex.split(line.format(word="Sow")), *theirs, fails=None)
    for line in (*ON_A_USER, "sessions", "status"):
        cli(*line.split(), "--user", "ann")
    cli("diagnose", "--repair")
    for erase in (["forget", *theirs], ["gc", "--older-than", "30d"]):
        assert "theirs of ann" in cli(*erase, "--apply").stdout
        cli("import", "theirs.jsonl", *theirs)
    assert looked_at and "annsfolder" not in str(looked_at)
    assert mirror.exists()


@on_both
def test_gc_covers_every_user_and_forget_then_finds_only_that_users_export(root, home):
    said = cli("gc", "--older-than", "0s", "--apply").stdout
    assert ("WAL" in said) == root.is_shared
    assert not any(root.of_user(user).sessions() for user in WORDS)
    said = cli("forget", "--session", "work", "--apply", "--user", "ann").stdout
    assert ("standbys" in said) == root.is_shared
    cli("forget", "--session", "work", "--apply")
    exports = {u: [f for f in holding(w, home) if f.suffix == ".jsonl"] for u, w in WORDS.items()}
    assert {user: len(files) for user, files in exports.items()} == {"": 0, "ann": 1, "bob": 2}
    cli("import", *exports["ann"], "--user", "ann")
    assert [each.id for each in root.of_user("ann").sessions()] == ["only-ann"]
    # Of bob, nothing but the exports is left.
    root.of_user("bob").upkeep.erase_all()
    cli("token", "revoke", "bob")
    cli("forget", "--all", "--user", "bob", "--apply")
    assert holding(WORDS["bob"], home) == []


def test_gc_of_one_user_leaves_the_others_and_their_folders(root):
    for user in WORDS:
        dumps_folder("work", user).mkdir(parents=True)
    cli("gc", "--older-than", "0s", "--apply", "--user", "ann")
    assert [len(root.of_user(user).sessions()) for user in WORDS] == [1, 0, 2]
    assert [dumps_folder("work", user).exists() for user in WORDS] == [True, False, True]


def test_the_dry_run_of_forget_prints_a_command_for_the_same_user(root):
    command = cli("forget", "--session", "work", "--user", "ann").stdout.rpartition("run: ")[2]
    cli(*shlex.split(command)[1:])
    assert [bool(root.of_user(user).session("work")) for user in WORDS] == [True, False, True]


@on_both
def test_all_of_one_users_data_can_be_erased(root, home):
    cli("remember", "Prune the annsaster.", "--session", "only-ann", "--user", "ann")
    cli("gc", "--older-than", "0s", "--apply", "--user", "ann")
    cli("import", *[f for f in holding("annsaster", home) if f.suffix == ".jsonl"], "--user", "ann")
    before = [held(root, user) for user in WORDS]
    assert "--user" in cli("forget", "--all", "--apply", fails=True).stderr
    assert "Nothing was deleted" in cli("forget", "--all", "--user", "ann").stdout
    assert [held(root, user) for user in WORDS] == before
    cli("forget", "--all", "--user", "ann", "--apply")
    assert [each["user"] for each in cli_json("token", "list")["users"]] == ["bob"]
    assert holding("annsaster", home) == []
    assert [held(root, user) for user in WORDS] == [before[0], ({}, []), before[2]]


def test_backup_covers_every_user(root):
    made = cli_json("backup")
    for user, file in {"": made["file"], **made["users"]}.items():
        assert [w for w in WORDS.values() if w.encode() in Path(file).read_bytes()] == [WORDS[user]]
    assert list(made["users"]) == ["ann", "bob"]


def test_diagnose_reports_a_users_damaged_store_without_the_name_and_goes_on(home):
    for user in ("ann", "bob"):
        cli("token", "create", user)
        cli("sessions", "--user", user)
    (home / "users/ann/store.db").write_bytes(b"junk" * 2000)
    report = cli("diagnose", fails=True).stdout
    assert "for user 1 of `token list`, the store is damaged" in report
    assert "users 2" in report and "ann" not in report.split()


@pytest.mark.postgres
def test_exports_carry_sessions_both_ways_with_the_same_rows(postgres_url, old_export, exports_2):
    there = ["--store", postgres_url, "--user", "ann"]
    cli("token", "create", "ann", *there[:2])
    assert "pg_dump" in cli("backup", *there[:2], fails=True).stderr
    for number, text in enumerate([old_export.read_text(), min(exports_2.values(), key=len)]):
        Path("released.jsonl").write_text(text)
        for name, place in ((f"s{number}", []), (f"s{number}", there)):
            cli("import", "released.jsonl", "--session", name, *place)
        cli("export", "local.jsonl", "--force", "--session", name)
        cli("export", "there.jsonl", "--force", "--session", name, *there)
        cli("forget", "--session", name, "--apply")
        cli("import", "there.jsonl")
        cli("export", "back.jsonl", "--force", "--session", name)
        files = ("local.jsonl", "there.jsonl", "back.jsonl")
        assert len({Path(each).read_text().partition("\n")[2] for each in files}) == 1


@pytest.mark.postgres
def test_the_python_api_keeps_sessions_where_the_commands_look(postgres_url, monkeypatch, home):
    monkeypatch.setenv("UNABRIDGED_STORE", postgres_url)
    with Context("anthropic", session="mine") as context:
        context.prepare({"model": "m", "messages": [{"role": "user", "content": "Sow peas."}]})
    assert "Sow peas." in cli("expand", "m1", "--session", "mine").stdout
    assert not (home / "store.db").exists()


def every_command(*more):
    for name in ENTRIES.keys() - {"run", "install", "uninstall", "mcp", "replay", "serve"}:
        yield [*shlex.split(example_of(name))[1:], *more]


@pytest.mark.postgres
@pytest.mark.parametrize("fault", ["wrong password", "no server", "option", "bracket"])
def test_no_command_shows_the_password(fault, postgres_url, caplog):
    caplog.set_level("DEBUG")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        login = f"postgresql://gateway:{PASSWORD}@"
        url = {
            "wrong password": postgres_url.replace(PASSWORD, f"{PASSWORD}2"),
            "no server": f"{login}{address}/db",
            "option": f"{postgres_url}?password={PASSWORD}&nonsense",
            "bracket": f"{login}[::1/db",
        }[fault]
        for arguments in every_command("--store", url):
            assert PASSWORD not in cli(*arguments, fails=True).output + caplog.text, arguments
        serve = ["serve", "--port=0", "--verbose", "--upstream", f"http://{address}"]
        command = [sys.executable, "-m", "unabridged", *serve, "--store", url]
        with subprocess.Popen(command, stdout=PIPE, stderr=STDOUT, text=True) as served:
            said = ""
            # A replica waits for a server that is down.
            if fault == "no server":
                while "cannot use the store" not in said and (line := served.stdout.readline()):
                    said += line
                served.terminate()
            said += served.communicate(timeout=60)[0]
        assert PASSWORD not in said
        assert served.returncode == 1 or (fault == "no server" and "cannot use the store" in said)


def test_a_url_in_the_wrong_place_is_not_repeated():
    url = f"postgresql://gateway:{PASSWORD}@%2Fnowhere/db?password={PASSWORD}"
    misplaced = [[url], ["--store", url, "status"], ["run", f"--store={url}"], ["backup", url]]
    misplaced += [[name, url] for name in ("import", "checkpoint", "replay", "token", "panel")]
    misplaced += [["status", "--session", url], ["status", "--user", url], ["config", "store", url]]
    cli("remember", "Sow.")
    for arguments in [*misplaced, *every_command("one", "two", url)]:
        assert PASSWORD not in cli(*arguments, fails=True).output, arguments
