import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.rig import cli, cli_json
from unabridged.actions.caller import Caller
from unabridged.config.scope import Scope
from unabridged.present.calls import run_line
from unabridged.store import open_store
from unabridged.store.sqlite import database


def change(home, sql):
    with closing(open_store(home)) as store:
        store.database.rows(sql)


def test_the_report_holds_nothing_private(start, tmp_path, monkeypatch):
    rig = start()
    rig.host(session="project-wombat").say("The wombat is secret.").finish()
    monkeypatch.setenv("UNABRIDGED_SUMMARIZER_URL", "http://127.0.0.1:9/wombat")
    monkeypatch.setenv("UNABRIDGED_MIRROR_DIR", str(tmp_path / "wombat"))
    monkeypatch.setenv("UNABRIDGED_BUDGET", "64k")
    saved = Path(cli_json("diagnose", "--save")["saved"])
    report = json.loads(saved.read_text())
    assert (report["store"]["messages"], report["settings"]["budget"]) == (2, "64k")
    assert saved.stat().st_mode & 0o777 == 0o600
    shown = saved.read_text() + run_line(Caller(rig.store, Scope.local()), "diagnose")
    rig.store.database.rows("UPDATE sessions SET last_turn = 'wombat'")
    monkeypatch.setenv("UNABRIDGED_BUDGET", "wombat")
    shown += (broken := cli("diagnose", fails=True).stdout)
    assert "does not load" in broken
    assert "a setting is bad" in broken
    assert "wombat" not in shown
    assert str(tmp_path) not in shown


@pytest.mark.parametrize(
    "damage",
    [
        "INSERT INTO search (search) VALUES ('delete-all')",
        "UPDATE search_data SET block = zeroblob(length(block)) WHERE id > 10",
        "UPDATE search_data SET block = x'ffffffffffffffffff'",
        "DELETE FROM search_config",
        "DROP TABLE search_idx",
        "UPDATE contents SET text = ''",
    ],
)
def test_repair_rebuilds_the_index_from_the_log(old_store, home, damage):
    cli("grep", "giant", "--session", "work")
    change(home, damage)
    assert "--repair" in cli("diagnose", fails=True).stdout
    assert "the ledgers of 4 sessions" in cli("diagnose", "--repair").stdout
    assert cli_json("grep", "giant", "--session", "work")["hits"][0]["address"] == "m15"


@pytest.mark.parametrize("flags", [(), ("--repair",)])
@pytest.mark.parametrize("table", ["", "messages", "contents"])
def test_a_damaged_file_is_named_as_such(old_store, table, flags):
    cli("migrate", "--apply")
    with closing(sqlite3.connect(old_store)) as database:
        sql = (
            "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        )
        (start_at,) = database.execute(sql, [table]).fetchone() or [0]
    with old_store.open("r+b") as file:
        file.seek(start_at)
        file.write(b"\xff" * 30_000)
    report = cli("diagnose", *flags, fails=True).stdout
    assert "the store is damaged" in report
    assert "backups 1" in report


def test_a_locked_store_is_named_as_such(home, monkeypatch):
    open_store(home).close()
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0)
    with closing(sqlite3.connect(home / "store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "locked by another process" in cli("diagnose", fails=True).stdout


def test_an_old_store_with_a_damaged_index_migrates_and_is_searched(old_store):
    with closing(sqlite3.connect(old_store)) as other, other:
        other.execute("UPDATE search_data SET block = x'ffffffffffffffffff'")
    assert cli_json("grep", "any giants?", "--session", "work")["hits"][0]["address"] == "m15"
    assert cli_json("diagnose")["problems"] == []
