from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.rig import cli
from unabridged.store import StoreError
from unabridged.store.sqlite.database import Database
from unabridged.store.sqlite.migrations import MIGRATIONS

LATEST = len(MIGRATIONS)


def version(database):
    return database.rows("PRAGMA user_version")[0][0]


def test_a_new_store_has_the_latest_format_and_a_write_ahead_log(home):
    database = Database(home)
    assert (version(database), database.rows("PRAGMA journal_mode")) == (LATEST, [("wal",)])


def test_a_migration_runs_once_and_keeps_the_data(home):
    Database(home).insert("forgotten", "hash", [("5eed",)])
    later = (
        *MIGRATIONS,
        "ALTER TABLE forgotten ADD note TEXT;\nUPDATE forgotten SET note = 'a;b';\n",
    )
    Database(home, later)
    assert Database(home, later).rows("SELECT hash, note FROM forgotten") == [("5eed", "a;b")]


def test_a_migration_that_fails_leaves_the_store_as_it_was(home):
    Database(home).close()
    with pytest.raises(StoreError):
        Database(home, (*MIGRATIONS, "DROP TABLE forgotten;\n", "NOT SQL;\n"))
    database = Database(home)
    assert (version(database), database.rows("SELECT * FROM forgotten")) == (LATEST, [])


def test_a_newer_format_is_refused(home):
    Database(home, (*MIGRATIONS, "CREATE TABLE later (x);\n"))
    assert "upgrade unabridged" in cli("sessions", fails=True).stderr


def test_a_damaged_store_gets_one_line(home):
    home.mkdir()
    (home / "store.db").write_bytes(b"not a database" * 100)
    (line,) = cli("sessions", fails=True).stderr.splitlines()
    assert "cannot use the store" in line


def test_several_openers_can_make_the_store_at_once(home):
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: version(Database(home)), range(6))) == {LATEST}


def test_a_store_opens_while_another_process_writes(home):
    with closing(Database(home)) as writer, writer.transaction(), closing(Database(home)) as reader:
        assert reader.format == len(MIGRATIONS)
