import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.host import PATHS, prose, sent_text
from tests.support.provider import Reply
from tests.support.rig import cli, cli_json
from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.config import dumps_folder, mirror_file
from unabridged.config.scope import Scope
from unabridged.core.settings.table import Settings
from unabridged.present.calls import run_line
from unabridged.store import open_store
from unabridged.store.sqlite import database, upkeep

# The index keeps a word without the start that it shares with the one before, so look for its end.
SECRET, TRACE = "zqxwombatsecret", b"wombatsecret"


def holding(folder):
    """Read by another process, since closing a file here would drop SQLite's locks on it."""
    found = subprocess.run(["grep", "-rla", TRACE, folder], capture_output=True, text=True)
    return sorted(Path(line).name for line in found.stdout.splitlines())


def write(path, age_days=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(SECRET)
    for each in (path, path.parent):
        os.utime(each, (0, path.stat().st_mtime - age_days * 86400))
    return path


def secret_session(rig):
    host = rig.host().say(f"Never tell {SECRET}.")
    for _ in range(5):
        host.step(prose(1800, SECRET), arguments={"path": f"src/{SECRET}.py"})
    host.finish()
    rig.drain()
    return host


def test_forget_leaves_no_trace_in_any_file(start, home, tmp_path):
    rig = start(budget="9k", mirror="on", mirror_dir=tmp_path / "mirrors", dump_requests="on")
    other = rig.host(session="other", system="Working directory: /srv/other").say(
        "Keep the tulips."
    )
    other.work(2, 300)
    secret_session(rig)
    other.work(2, 300)
    write(mirror_file(Settings(), "/earlier", "work"))
    assert holding(tmp_path / "mirrors") == ["LIVE_CONTEXT.md"]
    assert holding(dumps_folder("work"))
    assert rig.store.counts("work")["revisions"]

    before = holding(tmp_path)
    assert "Nothing was deleted" in cli("forget", "--session", "work").stdout
    assert "Nothing was deleted" in run_line(Caller(rig.store, Scope.local(), "work"), "forget")
    assert holding(tmp_path) == before != []
    cli("forget", "--session", "work", "--apply")
    assert holding(tmp_path) == []
    other.finish()
    assert cli_json("grep", "tulips", "--session", "other")["hits"]
    assert cli_json("diagnose")["problems"] == []


def test_forget_lists_the_forks_and_the_parent_that_stay(old_store, start):
    child = start().host(session="work")
    child.headers["x-claude-code-agent-id"], child.promises.session = "a", "work.a"
    child.say("Look around.").finish()
    assert "  parent work" in cli("forget", "--session", "work.a").stdout.splitlines()
    result = cli_json("forget", "--session", "work", "--apply")
    assert result["remains"] == {"forks": ["fork"], "parent": [], "files": []}


def test_forget_run_twice_does_not_take_a_session_with_a_longer_id(old_store):
    cli("export", "copy.jsonl", "--session", "work")
    cli("import", "copy.jsonl", "--session", "work-2")
    cli("forget", "--session", "work", "--apply")
    assert "whole id" in cli("forget", "--session", "work", "--apply", fails=True).stderr
    assert cli_json("forget", "--session", "work")["session"] == "work-2"


def test_forget_names_a_handoff_from_either_end(start):
    rig = start()
    rig.host().say("Sow.").finish()
    rig.engine.finder.handoff = "work"
    heir = rig.host(session="heir")
    heir.promises.typed.append("Sow.")
    heir.say("Go on.").finish("Going.")
    assert cli_json("forget", "--session", "work")["remains"]["forks"] == ["heir"]
    assert cli_json("forget", "--session", "heir")["remains"]["forks"] == ["work"]


def test_a_host_that_goes_on_after_forget_gets_a_whole_new_log(start):
    rig = start(budget="9k")
    host = secret_session(rig)
    run_line(Caller(rig.engine.store, Scope.local(), "work"), "forget --apply")
    host.promises.host_changed_history()
    assert f"Never tell {SECRET}." in sent_text(host.say("Go on.").finish())
    assert rig.store.log("work").live_branch() == list(range(1, 15))
    assert cli_json("diagnose", "--repair")["problems"] == []


def test_a_proxy_does_not_write_back_what_it_remembers(start, home):
    rig = start(budget="9k")
    secret_session(rig)
    cli("forget", "--session", "work", "--apply")
    rig.provider.now += 60
    host = rig.host().say("A fresh start.")
    history = [
        {"role": ("assistant", "user")[n % 2], "content": prose(900, str(n))} for n in range(14)
    ]
    host.history += history
    host.promises.typed += [each["content"] for each in history]
    assert "<checkpoint>" in (sent := sent_text(host.finish()))
    rig.drain()
    assert SECRET not in sent
    assert holding(home) == []


def test_a_reply_that_comes_after_forget_is_relayed_and_not_stored(start, home):
    rig = start(budget="9k")
    host = secret_session(rig).say("One more thing.")

    def forget_meanwhile(exchange):
        cli("forget", "--session", "work", "--apply")
        return Reply(f"About {SECRET}.")

    rig.provider.script = forget_meanwhile
    answer = rig.post(PATHS["anthropic"], host.body(), host.headers)
    rig.drain()
    assert (answer.status, TRACE in answer.body) == (200, True)
    assert (rig.store.sessions(), holding(home)) == ([], [])


def test_forget_admits_it_when_a_reader_keeps_the_text_alive(start, home, monkeypatch):
    monkeypatch.setattr(upkeep, "_CHECKPOINT_SECONDS", 0.1)
    rig = start()
    rig.host().say(SECRET).finish()
    rig.drain()
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.1)
    with closing(sqlite3.connect(home / "store.db")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM sessions").fetchall()
        with pytest.raises(ActionError, match="remain in the store's files"):
            run_line(Caller(rig.store, Scope.local(), "work"), "forget --apply")
    cli("diagnose", "--repair")
    assert holding(home) == []


def test_gc_exports_and_deletes_only_what_is_old_and_idle(old_store, home, start):
    rig = start()
    rig.host(session="served").say("Hello.").finish()
    rig.drain()
    rig.store.lease("chat", "heal", 1e12)
    rig.store.database.rows("UPDATE sessions SET updated = unixepoch() WHERE id = 'responses'")
    stays = [
        write(mirror_file(Settings(), "/a", "served"), 90),
        write(mirror_file(Settings(), "/a", "unknown but recent")),
        write(home / "mirrors/notes/mine/file", 90),
    ]
    goes = [
        write(mirror_file(Settings(), "/a", "work")),
        write(mirror_file(Settings(), "/a", "unknown"), 90),
        write(dumps_folder("unknown") / "1.json", 90),
    ]
    assert "Would delete session work" in run_line(Caller(rig.store, Scope.local()), "gc")
    assert (len(rig.store.sessions()), all(map(Path.exists, goes))) == (5, True)

    result = cli_json("gc", "--apply")
    exports = {row["id"]: row["export"] for row in result["sessions"]}
    assert sorted(exports) == ["fork", "work"]
    assert sorted(row["id"] for row in result["kept"]) == ["chat", "served"]
    assert {each.id for each in rig.store.sessions()} == {"served", "chat", "responses"}
    assert [path for path in stays + goes if path.exists()] == stays
    assert cli_json("import", exports["work"])["added"] == 22
    assert exports["work"] in cli_json("forget", "--session", "work")["copies"]


def test_gc_deletes_nothing_that_it_cannot_export(old_store, home):
    (home / "exports").write_text("in the way")
    assert "cannot write" in cli("gc", "--apply", fails=True).stderr
    (home / "exports").unlink()
    with closing(open_store(home)) as store:
        store.database.rows("UPDATE contents SET wire = x'00' WHERE protocol = 'responses'")
        assert "responses stays: its export" in cli("gc", "--apply").stdout
        assert [each.id for each in store.sessions()] == ["responses"]
    assert len(list((home / "exports").iterdir())) == 3


@pytest.mark.parametrize("age", ["30", "-1d", "soon", "1 month", ""])
def test_gc_refuses_an_unclear_age(age):
    assert "takes an age" in cli("gc", f"--older-than={age}", fails=True).stderr
