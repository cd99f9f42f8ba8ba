"""What the first release stored still works, and a migration can be undone."""

import json
import resource
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.provider import Provider
from tests.support.rig import cli, cli_json
from unabridged.store import open_store
from unabridged.store.events import RequestEvent
from unabridged.store.sqlite.database import Database
from unabridged.store.sqlite.migrations import MIGRATIONS

LATEST = len(MIGRATIONS)


def format_and_rows(path):
    with closing(sqlite3.connect(path)) as database:
        sql = "SELECT (SELECT * FROM pragma_user_version), count(*) FROM messages"
        return database.execute(sql).fetchone()


def send(rig, name, next_requests):
    request = json.loads(next_requests)[name]
    answer = rig.post(request["path"], request["body"].encode(), {"X-Unabridged-Session": name})
    assert (answer.status, answer.headers.get("x-unabridged-warning")) == (200, None)
    return rig.provider.exchanges[-1].raw, request["sent"].encode()


def test_a_store_of_format_1_opens_whole_after_a_backup(old_store, home):
    counted = ("messages", "revisions", "summaries", "patches", "proposals")
    sessions = cli_json("sessions", "--all")["sessions"]
    assert {each["id"]: [each[name] for name in counted] for each in sessions} == {
        "work": [22, 1, 1, 1, 0],
        "fork": [22, 1, 1, 1, 1],
        "chat": [17, 1, 1, 0, 0],
        "responses": [16, 1, 1, 0, 0],
    }
    assert cli_json("grep", "giant", "--session", "work")["hits"][0]["address"] == "m15"
    assert "Never touch the schema." in cli("checkpoint", "--session", "fork").stdout
    assert cli_json("diagnose", "--repair")["problems"] == []
    backup = home / "backups/format-1.db"
    assert (format_and_rows(backup), backup.stat().st_mode & 0o777) == ((1, 77), 0o600)


def test_the_next_requests_get_the_bytes_that_the_release_sent(old_store, start, next_requests):
    rig = start(Provider(foreign_signatures=True), budget="9k")
    for name in ("work", "chat", "responses"):
        sent, expected = send(rig, name, next_requests)
        assert sent == expected
        assert b"<checkpoint>" in sent
    # A new checkpoint may be worded otherwise now, but the waiting command must make one.
    send(rig, "fork", next_requests)
    log = rig.store.log("fork")
    assert (log.proposals, log.revisions[-1].author) == ({}, "user")


def test_an_export_of_version_1_goes_on_with_the_same_bytes(old_export, start, next_requests):
    assert cli_json("import", old_export)["added"] == 22
    rig = start(Provider(foreign_signatures=True), budget="9k")
    sent, expected = send(rig, "work", next_requests)
    assert sent == expected


def test_events_and_revisions_of_the_first_release_are_completed(old_store, home):
    call = {"purpose": "prose", "model": "m", "seconds": 2.5, "input": 70, "output": 0}
    with closing(sqlite3.connect(old_store)) as old, old:
        for failed in (True, False):
            detail = json.dumps(call | {"failed": failed})
            old.execute("INSERT INTO events VALUES (NULL, 'work', 0, 'model_call', ?)", (detail,))
    report = cli_json("report", "--session", "work")
    assert (report["summarizer"]["calls"], report["summarizer"]["failures"]) == (2, {"failed": 1})
    assert report["cost"]["own_calls"]["input_tokens"] == 140
    with closing(open_store(home)) as store:
        log, requests = store.log("work"), store.events("work", RequestEvent)
    assert {(each.reason, each.kind) for each in log.revisions} == {("over budget", "cut")}
    assert [each.human_turn for each in requests[:2]] == [True, False]
    assert all(row.relayed == (row.role == "assistant") for row in log.messages.values())


def test_migrate_is_a_dry_run_until_it_is_applied(old_store, home):
    assert "--apply" in cli("migrate").stdout
    assert "older format" in cli("diagnose", fails=True).stdout
    assert (format_and_rows(old_store), (home / "backups").exists()) == ((1, 77), False)
    result = cli_json("migrate", "--apply")
    assert (result["format"], result["latest"], result["applied"]) == (1, LATEST, True)
    assert format_and_rows(result["backup"]) == (1, 77)
    assert format_and_rows(old_store) == (LATEST, 77)
    assert cli_json("migrate", "--apply")["applied"] is False


@pytest.mark.parametrize("command", ["migrate", "migrate --apply", "diagnose", "gc --apply"])
def test_care_of_a_missing_store_creates_nothing(home, command):
    cli(*command.split())
    assert not home.exists()


@pytest.mark.parametrize("command", ["migrate", "migrate --apply", "diagnose --repair"])
def test_a_newer_format_is_refused(home, command):
    Database(home, (*MIGRATIONS, "CREATE TABLE later (x);\n")).close()
    assert "upgrade unabridged" in cli(*command.split(), fails=True).output


def test_several_openers_make_one_backup_of_the_old_format(old_store, home):
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: Database(home).format, range(6))) == {LATEST}
    assert [format_and_rows(path) for path in (home / "backups").iterdir()] == [(1, 77)]


def test_with_no_room_for_the_backup_the_store_stays_as_it_was(old_store, home):
    before = old_store.read_bytes()
    done = subprocess.run(
        [sys.executable, "-m", "unabridged", "sessions"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    (line,) = done.stderr.splitlines()
    assert "cannot write the backup" in line
    assert "the store is unchanged" in line
    assert (old_store.read_bytes(), list((home / "backups").iterdir())) == (before, [])


def test_a_migration_does_not_replace_the_backup_of_an_earlier_one(old_store, home):
    released = old_store.read_bytes()
    cli("migrate", "--apply")
    old_store.write_bytes(released)
    with closing(sqlite3.connect(old_store)) as database, database:
        database.execute("DELETE FROM messages")
    assert format_and_rows(cli_json("migrate", "--apply")["backup"]) == (1, 0)
    assert format_and_rows(home / "backups/format-1.db") == (1, 77)
