"""Machines unlike this one: Windows' rule on open files, an old SQLite, a network folder."""

import gzip
import os
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.support.rig import cli, cli_json
from unabridged.store import mounts, open_store
from unabridged.store.files import whole_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they rely on /proc")


@pytest.fixture
def old_store(home):
    home.mkdir(0o700)
    packed = Path(__file__).parents[1] / "fixtures" / "store-1.db.gz"
    (home / "store.db").write_bytes(gzip.decompress(packed.read_bytes()))


@pytest.fixture
def refused(monkeypatch):
    """The files that were renamed, replaced or deleted while open, which Windows refuses."""
    found = []

    def open_files():
        for link in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                yield link.readlink()

    def guarded(call):
        def unless_open(*paths, dir_fd=None):
            folder = Path(f"/proc/self/fd/{dir_fd}") if dir_fd else Path()
            if busy := {(folder / path).resolve() for path in paths} & set(open_files()):
                found.append(busy)
                raise PermissionError(13, "The file is being used by another process")
            return call(*paths, **({"dir_fd": dir_fd} if dir_fd else {}))

        return unless_open

    for name in ("rename", "replace", "unlink", "remove"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return found


def look_after_it():
    cli("migrate", "--apply")
    cli("backup")
    for _ in range(2):
        cli("export", "work.jsonl", "--session", "work", "--force")
    cli("diagnose", "--repair", "--save")
    cli("forget", "--session", "fork", "--apply")
    cli("gc", "--older-than", "1h", "--apply")
    assert cli("export", "gone.jsonl", "--session", "work", fails=True)
    cli("import", "work.jsonl")


def test_no_open_file_is_renamed_or_deleted(old_store, start, refused, home):
    look_after_it()
    start(mode="mirror").host(session="new").say("Sow.").work(2)
    cli("forget", "--session", "new", "--apply")
    with pytest.raises(ZeroDivisionError), whole_file(home / "failed"):
        raise ZeroDivisionError
    assert (refused, list(home.rglob("*.partial"))) == ([], [])


def test_an_old_sqlite_is_named_with_the_cure(old_store, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "needs SQLite 3.35 or later" in cli("sessions", fails=True).stderr


def test_a_sqlite_without_fts5_is_named_with_the_cure(old_store, monkeypatch):
    def connect(*given, real=sqlite3.connect, **named):
        connection = real(*given, **named)
        connection.create_function("fts5_source_id", 0, lambda: 1 / 0)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect)
    assert "with FTS5" in cli("sessions", fails=True).stderr


@pytest.fixture
def mount(tmp_path, monkeypatch):
    def mounted(point, how):
        table = f"/dev/sda / ext4 rw 0 0\nserver:/export {point} {how} 0 0\n"
        (tmp_path / "mounts").write_text(table)
        monkeypatch.setattr(mounts, "_TABLE", tmp_path / "mounts")

    return mounted


def test_on_a_network_folder_the_store_works_without_wal(old_store, start, mount, home):
    mount(home.parent, "nfs4 rw,hard,local_lock=none")
    look_after_it()
    rig = start(budget="10k")
    rig.host(session="new").say("Sow.").work(7)
    assert cli_json("grep", "result-3", "--session", "new")["hits"]
    assert not list(home.glob("store.db-[ws]*"))


@pytest.mark.parametrize("how", ["nfs rw,nolock", "cifs rw,nobrl", "fuse.sshfs rw"])
def test_a_network_folder_without_locks_is_refused_and_left_alone(old_store, mount, home, how):
    mount(home, how)
    before = (home / "store.db").read_bytes()
    assert "set UNABRIDGED_HOME" in cli("sessions", fails=True).stderr
    assert "without locks" in cli("diagnose", fails=True).stdout
    assert (home / "store.db").read_bytes() == before


@pytest.mark.parametrize(
    ("point", "how"), [("{}-beside", "nfs rw,nolock"), ("{}", "overlay rw,lowerdir=/srv/nfs/a")]
)
def test_a_local_folder_keeps_wal(mount, home, point, how):
    mount(point.format(home), how)
    with closing(open_store(home)) as store:
        assert store.database.value("PRAGMA journal_mode") == "wal"
