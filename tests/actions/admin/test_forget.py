"""forget erases the session that was named, from every copy, and nothing else."""

import gzip
import shlex
import shutil
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.actions.admin.test_deleting import SECRET, holding, secret_session, write
from tests.support.host import PATHS, prose
from tests.support.rig import cli, cli_json
from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.config.scope import Scope
from unabridged.core.model.rules import Rule
from unabridged.present.calls import run_line
from unabridged.store import open_store

TULIPS = "Keep the tulips."


def forget(name="work", **options):
    return cli("forget", "--session", name, "--apply", **options)


def bystander(rig, name="other"):
    host = rig.host(session=name, system="Working directory: /srv/other").say(TULIPS)
    host.work(2, 300)
    return host


def subagent(rig, name, parent):
    host = rig.host(session=None)
    host.headers |= {"thread-id": name, "x-codex-parent-thread-id": parent}
    host.promises.session = name
    host.say(f"As {name}, look for {SECRET}.").finish()
    assert rig.store.session(name).parent == parent


def restored(backup, folder):
    """Each session's rows, as a store that is restored from the backup has them."""
    folder.mkdir()
    shutil.copy(backup, folder / "store.db")
    with closing(open_store(folder)) as store:
        assert store.upkeep.is_sound()
        assert store.upkeep.index_is_sound()
        return {each.id: store.transfer.rows(each.id) for each in store.sessions()}


def test_apply_never_takes_the_latest_session(start):
    rig = start()
    rig.host(session="it's mine").say(SECRET).finish()
    command = cli("forget").stdout.splitlines()[-1].partition("run: ")[2]
    rig.provider.now += 1
    bystander(rig)
    assert "--session" in cli("forget", "--apply", fails=True).stderr
    with pytest.raises(ActionError, match="--session"):
        run_line(Caller(rig.store, Scope.local()), "forget --apply")
    for unnamed in ("", "o"):
        forget(unnamed, fails=True)
    assert len(rig.store.sessions()) == 2
    cli(*shlex.split(command)[1:])
    assert [each.id for each in rig.store.sessions()] == ["other"]


@pytest.mark.parametrize("name", ["", "wor"])
def test_in_a_host_only_its_own_conversation_is_erased(start, name):
    rig = start()
    rig.host().say("Sow.").finish()
    with pytest.raises(ActionError, match="nothing is stored for this conversation"):
        run_line(Caller(rig.store, Scope.local(), name, in_host=True), "forget --apply")
    run_line(Caller(rig.store, Scope.local(), "work", in_host=True), "forget --apply")
    assert rig.store.sessions() == []


def test_no_file_of_the_data_folder_keeps_the_session_or_its_subagents(start, home, tmp_path):
    rig = start(budget="9k", mirror="on", dump_requests="on")
    bystander(rig, "work-2")
    secret_session(rig)
    for name, parent in (("child", "work"), ("grandchild", "child"), ("last", "grandchild")):
        subagent(rig, name, parent)
    rig.drain()
    backup = Path(cli_json("backup")["file"])
    cli("backup", home / "old/mine.sqlite")
    cli("export", home / "work.md", "--session", "work")
    cli("export", home / "exports/renamed", "--session", "last")
    cli("export", kept := home / "exports/kept.jsonl", "--session", "work-2")
    # A store that was put aside with its journal, and what a killed backup leaves.
    (home / "aside").mkdir()
    subprocess.run(["cp", *home.glob("store.db*"), home / "aside"], check=True)
    write(home / "backups/tmpk3j2.partial")
    write(home / "backups/tmpk3j2.partial-journal")
    # Only the backups now say whose subagent the grandchild is.
    rig.store.upkeep.erase(["child"])
    before, export = restored(backup, tmp_path / "before"), kept.read_bytes()

    found = holding(home)
    assert {"store.db-wal", "mine.sqlite", "work.md", "renamed", backup.name} <= set(found)
    plan = cli_json("forget", "--session", "work")
    assert plan["subagents"] == ["child", "grandchild", "last"]
    assert holding(home) != []
    assert len(restored(backup, tmp_path / "unchanged")) == 5
    forget()
    assert holding(home) == []
    for number, copy in enumerate((backup, home / "old/mine.sqlite", home / "aside/store.db")):
        assert restored(copy, tmp_path / f"after-{number}") == {"work-2": before["work-2"]}
    assert (kept.read_bytes(), backup.stat().st_mode & 0o777) == (export, 0o600)
    assert [each.id for each in rig.store.sessions()] == ["work-2"]


@pytest.mark.parametrize(
    ("fixture", "format", "name", "text"),
    [("old_store", 1, "chat", b"Sow chat."), ("store_2", 2, "anthropic", b"Count the seeds.")],
)
def test_a_copy_of_an_older_format_is_cleaned_and_keeps_its_format(
    request, home, tmp_path, fixture, format, name, text
):
    (home_store := request.getfixturevalue(fixture)).with_name("backups").mkdir()
    copy = Path(shutil.copy(home_store, home / "backups/earlier.db"))
    before = restored(copy, tmp_path / "before")
    assert text in copy.read_bytes()
    forget(name)
    assert [path for path in home.rglob("*") if path.is_file() and text in path.read_bytes()] == []
    with closing(sqlite3.connect(copy)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (format,)
    for number, backup in enumerate((home / "backups").iterdir()):
        assert restored(backup, tmp_path / f"after-{number}") == {
            each: rows for each, rows in before.items() if not each.startswith(name)
        }


def test_an_older_copy_loses_the_file_names_of_a_session_that_it_no_longer_holds(store_2, home):
    copy = Path(shutil.copy(store_2, home / "earlier.db"))
    with closing(sqlite3.connect(copy)) as database, database:
        database.execute("DELETE FROM sessions WHERE id = 'chat'")
        database.execute("INSERT INTO projects VALUES ('/srv', ?, 1e12)", [f"{SECRET}.py"])
    assert holding(home) == [copy.name]
    forget("chat")
    assert holding(home) == []


def test_a_session_that_gc_retired_can_be_forgotten(start, home):
    rig = start(budget="9k")
    bystander(rig)
    secret_session(rig)
    subagent(rig, "child", "work")
    rig.restart()
    exports = {row["id"]: row["export"] for row in cli_json("gc", "--apply")["sessions"]}
    # The backup has no session, and still a rule that was said in one.
    rig.store.rules.add(Rule("/srv", f"Never tell {SECRET}.", 1, "work", 1))
    assert Path(cli_json("backup")["file"]).name in holding(home)
    assert "--session work --apply" in cli("forget", "--session", "wo").stdout
    forget()
    assert holding(home) == []
    cli("import", exports["other"])
    assert cli_json("grep", "tulips", "--session", "other")["hits"]
    assert "no session is named" in forget(fails=True).stderr


def test_a_session_that_only_a_backup_holds_can_be_forgotten(store_2, home, tmp_path):
    (tmp_path / "larger-disk").mkdir()
    (home / "backups").symlink_to(tmp_path / "larger-disk")
    backup = cli_json("backup")["file"]
    store_2.unlink()
    forget("epoch")
    assert b"Now the labels." not in Path(backup).read_bytes()
    assert len(restored(backup, tmp_path / "after")) == 7
    assert not store_2.exists()


def test_another_users_session_of_the_same_id_stays(store_2, home):
    (theirs := home / "users/theirs").mkdir(parents=True)
    shutil.copy(store_2, theirs)
    backup = Path(cli_json("backup")["file"])
    with closing(open_store(theirs)) as store:
        run_line(Caller(store, Scope.local(), "epoch", in_host=True), "forget --apply")
        assert b"Now the labels." in backup.read_bytes()
        forget("chat")
        assert (store.session("epoch"), store.session("chat").id) == (None, "chat")


def test_what_cannot_be_cleaned_is_named_and_the_rest_is_cleaned(start, home):
    rig = start(budget="9k")
    bystander(rig)
    secret_session(rig)
    whole = Path(cli_json("backup")["file"]).read_bytes()
    (damaged := home / "backups/a-damaged.db").write_bytes(whole[:100] + bytes(9000) + whole[9100:])
    (packed := home / "backups/packed.db.gz").write_bytes(gzip.compress(whole))
    for name in ("work", "other"):
        cli("export", name, "--session", name)
    (joined := home / "both.jsonl").write_text(Path("work").read_text() + Path("other").read_text())
    (home / "backups/.DS_Store").write_text("Not ours.")
    (home / "config.toml").write_text("")

    said = [cli("forget", "--session", "work").stdout, forget(fails=True).stderr]
    assert all(str(path) in each for path in (damaged, packed, joined) for each in said)
    assert "DS_Store" not in said[1]
    assert (holding(home), packed.exists()) == ([damaged.name, joined.name], True)


def test_forget_succeeds_beside_a_proxy_that_takes_turns_all_the_while(start, home):
    rig = start(process=True, budget="30k")
    large = {"model": "m", "messages": [{"role": "user", "content": prose(400_000)}]}
    # The rewritten store must be large enough to make the proxy start a checkpoint of its own.
    rig.post(PATHS["chat"], large, {"X-Unabridged-Session": "large"})
    names = [f"secret-{number}" for number in range(12)]
    for name in names:
        rig.host(session=name).say(SECRET).finish()
    host, done = bystander(rig), threading.Event()

    def take_turns():
        turns = 0
        while not done.is_set():
            turns += len(host.work(1, 100))
        return turns

    with ThreadPoolExecutor(1) as pool:
        turns = pool.submit(take_turns)
        try:
            for name in names:
                forget(name)
        finally:
            done.set()
    # How many turns get in between depends on who wins each lock.
    assert turns.result() > 0
    assert holding(home) == []
    assert cli_json("diagnose")["problems"] == []
