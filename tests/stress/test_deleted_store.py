"""The store's files are deleted or replaced while they are in use."""

import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.host import prose, sent_text
from tests.support.rig import cli, cli_json
from unabridged import Context
from unabridged.actions.proxies import settings_in_a_proxy
from unabridged.store import StoreError, open_store
from unabridged.store.sqlite.database import Database
from unabridged.store.sqlite.migrations import MIGRATIONS

MISHAPS = {
    "every file": "rm store.db*",
    "the database": "rm store.db",
    "the journals": "rm store.db-wal store.db-shm",
    "the shared memory": "rm store.db-shm",
    "the folder": 'rm -r "$PWD"',
    "the folder moved": 'mv "$PWD" ../moved',
    "a backup restored": "rm store.db* && cp ../early.db store.db",
    "a backup moved over it": "mv ../early.db store.db",
}


@pytest.fixture(params=MISHAPS)
def mishap(request, home):
    return lambda: subprocess.run(MISHAPS[request.param], shell=True, cwd=home, check=True)


def elsewhere(*arguments):
    """A command in another process, which can see only the files that are at the path."""
    command = [sys.executable, "-m", "unabridged", *arguments, "--session", "work"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_proxy_logs_the_history_afresh(start, home, tmp_path, mishap):
    rig = start(budget="12k", process=True)
    host = rig.host().say("Go.")
    host.work(1)
    cli("backup", tmp_path / "early.db")
    host.work(9)
    mishap()
    host.promises.host_changed_history()
    host.promises.check, check = lambda *given: None, host.promises.check
    text = sent_text(host.work(1)[0])
    assert "x-unabridged-warning" not in host.answer.headers
    assert "result-0\n" not in text
    whole = elsewhere("expand", "m3", "--raw")
    assert whole == prose(1500, "result-0")
    assert set(map(int, re.findall(r"\bm(\d+)\b", text))) <= rig.store.log("work").messages.keys()
    host.promises.check = check
    host.promises.host_changed_history()
    host.work(6)
    assert cli_json("diagnose")["problems"] == []
    assert home.stat().st_mode & 0o777 == 0o700
    assert settings_in_a_proxy("work")


def test_a_context_logs_the_history_afresh(tmp_path, mishap):
    messages = [{"role": "user", "content": "Go."}]
    with Context("chat", session="work", budget="9k") as context:
        for number in range(12):
            if number == 1:
                cli("backup", tmp_path / "early.db")
            if number == 11:
                mishap()
            messages.append({"role": "assistant", "content": prose(1500, f"reply-{number}")})
            messages.append({"role": "user", "content": "Go on."})
            sent = str(context.prepare({"model": "m", "messages": messages}).request)
        assert "<checkpoint>" in sent
        assert elsewhere("expand", "m6", "--raw") == prose(1500, "reply-2")


def test_two_proxies_move_to_one_new_store(start, tmp_path, mishap):
    rigs = [start(budget="12k", process=True), start(budget="12k")]
    hosts = [rig.host(session=f"s{number}").say("Go.") for number, rig in enumerate(rigs)]
    cli("backup", tmp_path / "early.db")
    for host in hosts:
        host.work(2)
        host.promises.check = lambda *given: None
    rigs[1].drain()
    mishap()
    for host in hosts * 2:
        host.work(1)
        assert "x-unabridged-warning" not in host.answer.headers
    assert [each["messages"] for each in cli_json("sessions", "--all")["sessions"]] == [8, 8]
    assert cli_json("diagnose")["problems"] == []


def test_a_session_begun_again_by_another_proxy_does_not_pass_for_the_old(start, home):
    first, second = start(), start()
    host = first.host().say("The old task.")
    host.finish()
    first.drain()
    for file in home.glob("store.db*"):
        file.unlink()
    second.host().say("A new task.").finish("Another reply.")
    second.drain()
    host.promises.check = lambda *given: None
    host.say("Go on.").finish()
    assert cli_json("grep", "--literal", "The old task.", "--session", "work")["hits"]


def test_losing_the_journals_loses_no_other_session(start, home):
    rig = start()
    rig.host(session="ended").say("Keep the tulips.").finish()
    rig.drain()
    for file in home.glob("store.db-*"):
        file.unlink()
    rig.host().say("Go.").finish()
    assert cli_json("grep", "tulips", "--session", "ended")["hits"]


def test_a_database_that_is_moved_away_from_its_journal_is_whole(start, home, tmp_path):
    rig = start()
    rig.host(session="ended").say("Keep the tulips.").finish()
    rig.drain()
    (tmp_path / "moved").mkdir()
    (home / "store.db").rename(tmp_path / "moved/store.db")
    rig.host().say("Go.").finish()
    rig.close()
    with closing(open_store(tmp_path / "moved")) as moved:
        assert [each.id for each in moved.sessions()] == ["ended"]
        assert moved.upkeep.is_sound()


def test_a_newer_store_that_is_put_in_its_place_is_refused_until_it_goes(home, tmp_path):
    Database(tmp_path / "newer", (*MIGRATIONS, "CREATE TABLE later (x);\n")).close()
    with closing(open_store(home)) as store:
        shutil.rmtree(home)
        Path(tmp_path / "newer").rename(home)
        for _ in range(2):
            with pytest.raises(StoreError, match="upgrade unabridged"):
                store.version("work")
        shutil.rmtree(home)
        assert store.version("work") == 0


def test_a_process_that_lost_its_journals_does_not_undo_what_another_wrote_since(home):
    with closing(open_store(home)) as idle:
        for file in home.glob("store.db-*"):
            file.unlink()
        write = "from unabridged import Context; Context('chat', session='work').prepare(%r)"
        request = {"model": "m", "messages": [{"role": "user", "content": "Sow."}]}
        subprocess.run([sys.executable, "-c", write % request], check=True)
        with pytest.raises(StoreError, match="start it again"):
            idle.version("work")
        assert elsewhere("expand", "m1", "--raw") == "Sow."
