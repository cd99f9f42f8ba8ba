"""A store that is full, locked or damaged, at the start and in the middle of a session."""

import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.support.host import PATHS, prose, sent_text
from tests.support.mirror import Copy
from tests.support.rig import cli, cli_json
from unabridged.store import StoreError, open_store
from unabridged.store.sqlite import database

STARTS = (["serve", "--port=0", "--upstream=http://127.0.0.1:1"], ["run", "--", "true"])


@contextmanager
def no_room(size=1):
    """No file of this process can be written past this size."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def locked(home, mode="NORMAL"):
    with closing(sqlite3.connect(home / "store.db")) as other:
        other.execute(f"PRAGMA locking_mode = {mode}")
        other.execute("BEGIN EXCLUSIVE")
        yield


def works_through(host, trouble):
    """What was logged keeps its view, what cannot be logged goes whole, and the log catches up."""
    host.work(9)
    host.rig.drain()
    host.promises.expects_fault = True
    with trouble:
        host.step(prose(9000, "whole"), thinking="Hm.")
        text = sent_text(host.work(2)[-1])
        host.rig.drain()
    assert prose(9000, "whole") in text
    assert "result-0\n" not in text
    assert "cannot use the store" in host.answer.headers["x-unabridged-warning"]
    host.promises.expects_fault = False
    host.work(2)
    assert cli_json("grep", "whole")["hits"]
    assert host.rig.store.upkeep.is_sound()


@pytest.mark.parametrize("mode", ["auto", "mirror"])
def test_a_full_disk(start, mode):
    works_through(start(budget="12k", mode=mode, dump_requests="on").host().say("Go."), no_room())


def test_an_edit_of_the_mirror_waits_for_room(start):
    host = start(budget="64k", mode="mirror", remind_at="off").host().say("Go.")
    host.work(4, 300)
    Copy(path := Path(cli("path").stdout.strip())).delete("c00001x00.py", "result-0").save()
    host.promises.expects_fault = True
    with no_room():
        assert "result-0" in sent_text(host.work(2, 300)[-1])
    host.promises.expects_fault = False
    text = sent_text(host.work(1, 300)[0])
    assert [f"result-{n}\n" in text for n in range(6)] == [False] + [True] * 5
    assert list(path.parent.iterdir()) == [path]


def test_a_locked_store(start, home, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.2)
    works_through(start(budget="12k").host().say("Go."), locked(home))


def test_a_lock_is_waited_for_once_and_not_by_each_request(home, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.2)
    with closing(open_store(home)) as store:
        with locked(home), pytest.raises(StoreError, match="locked"), store.database.transaction():
            pass
        assert store.database.rows("PRAGMA busy_timeout") == [(20,)]
        with store.database.transaction():
            assert store.database.rows("PRAGMA busy_timeout") == [(200,)]


@pytest.mark.parametrize("session", ["work", None])
def test_a_store_that_is_damaged_under_a_session_leaves_it_its_view(start, home, session):
    rig = start(budget="12k")
    host = rig.host(session=session).say("Go.")
    host.work(9)
    rig.drain()
    rig.store.database.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    # By another process: closing the file here would drop this one's locks on it.
    damage = "import sys; f = open(sys.argv[1], 'r+b'); f.seek(4096); f.write(b'\\xff' * 2**20)"
    subprocess.run([sys.executable, "-c", damage, home / "store.db"], check=True)
    rig.engine.store.database.rows("PRAGMA shrink_memory")
    answer = rig.post(PATHS["anthropic"], host.body(), host.headers)
    assert answer.status == 200
    assert "unabridged diagnose" in answer.headers["x-unabridged-warning"]
    assert "<checkpoint>" in sent_text(rig.provider.exchanges[-1])


@pytest.mark.parametrize("command", STARTS)
@pytest.mark.parametrize("trouble", ["damaged", "locked", "full", "no launches"])
def test_trouble_at_the_start_gets_one_line(home, monkeypatch, command, trouble):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.2)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with closing(open_store(home)) as store:
        if trouble == "full":
            # The open store has its journal files, so it is the token that finds no room.
            store.sessions()
            with no_room():
                said = cli(*command, fails=True).stderr
        elif trouble == "no launches":
            (home / "launches").touch()
            said = cli(*command, fails=True).stderr
    if trouble == "damaged":
        os.truncate(home / "store.db", 5000)
        said = cli(*command, fails=True).stderr
    elif trouble == "locked":
        with locked(home, "EXCLUSIVE"):
            said = cli(*command, fails=True).stderr
    (line,) = said.splitlines()
    assert {"damaged": "diagnose", "locked": "locked"}.get(trouble, "cannot write in") in line
