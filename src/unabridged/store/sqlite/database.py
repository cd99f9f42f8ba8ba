"""Opening the database, its transactions, its backups, and the migration runner."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from unabridged.core.text import encodable
from unabridged.store.codec import dump
from unabridged.store.errors import Cause, StoreError
from unabridged.store.files import BACKUPS, file_identity, locked_folder, whole_file
from unabridged.store.mounts import place_of
from unabridged.store.sql.database import Statement, insertions
from unabridged.store.sqlite.migrations import MIGRATIONS, name_of, title_of

FILE_NAME = "store.db"
USERS = "users"
"""Holds a folder for each user of a shared proxy, with a store of their own."""
JOURNAL_SUFFIXES = ("-wal", "-shm")
_BUSY_SECONDS = 5
_STILL_BUSY_SECONDS = 0.02
# Long enough for another opener to back up a large store.
_MIGRATION_SECONDS = 60
# The statements of one turn come closer together than this, and share one look at the files.
_TRUSTED_SECONDS = 0.01
# By SQLite's primary result code. An extended one, such as SQLITE_BUSY_SNAPSHOT, has a third word.
_CAUSES: dict[str, Cause] = {
    "SQLITE_BUSY": "locked",
    "SQLITE_NOTADB": "not a store",
    "SQLITE_CORRUPT": "damaged",
    "SQLITE_FULL": "full",
    "SQLITE_READONLY": "read-only",
    "SQLITE_CANTOPEN": "cannot open",
}


class Database:
    """One connection, shared by threads. Without a folder it lives in memory.

    If its files are deleted or replaced, it reopens the path: SQLite would go on writing to files
    that no other process can read. Every transaction checks for that; a lone statement does so
    unless there has just been a check.
    """

    races = ()
    changed_summaries = "?2 IS NOT NULL"

    def __init__(
        self, folder: Path | None, migrations: Sequence[str] = MIGRATIONS, *, migrate: bool = True
    ) -> None:
        _check_library()
        self.path = folder / FILE_NAME if folder else None
        self._lock = threading.RLock()
        self._migrations = migrations if migrate else ()
        self._patience: float = _BUSY_SECONDS
        self._depth = 0
        """How many uses of the connection are under way, one inside another."""
        self._opened: dict[str, object] = {}
        """The identity of each file that the connection has open, by its path."""
        self._trusted_until = 0.0
        self._connection, self._is_migrated = _connect(":memory:"), False
        if self.path:
            try:
                self._open(self.path)
            except (sqlite3.Error, OSError) as error:
                raise self._explained(error) from error
        # Any use migrates it. One is made now, so that a store we cannot read is refused now.
        self.rows("SELECT 1")

    def close(self) -> None:
        with self._lock:
            self._opened = {}
            self._connection.close()

    def rows(self, sql: str, *parameters: object, check_files: bool = False) -> list[Any]:
        with self._using(check_files=check_files):
            return self._connection.execute(sql, _bindable(parameters)).fetchall()

    def value(self, sql: str, *parameters: object, check_files: bool = False) -> Any:
        """The first column of the first row; None if there is no row."""
        for value, *_ in self.rows(sql, *parameters, check_files=check_files):
            return value
        return None

    def scan(self, sql: str, *parameters: object) -> Iterator[Any]:
        """Rows one at a time, for results too large to hold."""
        with self._using():
            yield from self._connection.execute(sql, _bindable(parameters))

    def read_together(self, statements: Sequence[Statement]) -> list[list[Any]]:
        with self.transaction(write=False):
            return [self.rows(sql, *parameters) for sql, parameters in statements]

    def insert(
        self,
        table: str,
        columns: str,
        rows: Sequence[Sequence[object]],
        ending: str = "",
        marks: str = "",
    ) -> list[Any]:
        statements = insertions(table, columns, rows, ending, marks)
        return [row for sql, values in statements for row in self.rows(sql, *values)]

    def lock(self, name: str) -> None:
        """There is only one writer at a time."""

    def version_after(self, version: int) -> int:
        return max(version + 1, time.time_ns())

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        with self._using(check_files=True):
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                if write:
                    self._wait_for_locks(_BUSY_SECONDS)
                yield
                self._connection.execute("COMMIT")
            finally:
                self._connection.rollback()

    @property
    def format(self) -> int:
        return int(self.value("PRAGMA user_version"))

    def refuse_newer(self, latest: int = len(MIGRATIONS)) -> None:
        if (found := self.format) > latest:
            raise StoreError(
                f"{self.path} has format {found}, and this release reads up to {latest}; "
                "upgrade unabridged"
            )

    def migrate(self, migrations: Sequence[str] = MIGRATIONS) -> Path | None:
        """All steps or none. Returns the backup, if there was a store to back up."""
        backup = None
        if self.format < len(migrations):
            self._wait_for_locks(_MIGRATION_SECONDS)
            with ExitStack() as on_failure:
                with self.transaction():
                    # Another process may have done it all while we waited for the lock.
                    steps = migrations[(found := self.format) :]
                    if steps and found and self.path:
                        backup = _unused_name(self.path.with_name(BACKUPS), f"format-{found}")
                        self.back_up(backup, f"; the store is unchanged, at format {found}")
                        # A failed try changes nothing, and its backup would only fill the disk.
                        on_failure.callback(backup.unlink, missing_ok=True)
                    for number, step in enumerate(steps, found + 1):
                        for statement in _statements(step):
                            self._connection.execute(statement)
                        self._connection.execute(f"PRAGMA user_version = {number}")
                on_failure.pop_all()
        self.refuse_newer(len(migrations))
        return backup

    def back_up(self, target: Path, consequence: str = "") -> None:
        """A copy of one moment, through a connection of its own, so that no writer waits."""
        import shutil

        try:
            with whole_file(target) as file, closing(self._reader()) as reader:
                sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                (size,), free = reader.execute(sql).fetchone(), shutil.disk_usage(file).free
                if size > free:
                    raise OSError(f"it needs {size / 1e6:.1f} MB, and {free / 1e6:.1f} MB are free")
                _copy(reader, file)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"cannot write the backup {target}: {error}{consequence}") from error

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """A temporary copy, page for page."""
        try:
            with closing(self._reader()) as reader, closing(sqlite3.connect("")) as copy:
                reader.backup(copy)
                yield copy
        except (sqlite3.Error, OSError) as error:
            raise self._explained(error) from error

    def _reader(self) -> sqlite3.Connection:
        if not self.path:
            raise StoreError("nothing is stored yet")
        with self._using(check_files=True):
            return sqlite3.connect(self.path, timeout=_BUSY_SECONDS)

    @contextmanager
    def _using(self, *, check_files: bool = False) -> Iterator[None]:
        with self._lock:
            self._depth += 1
            try:
                if self._depth == 1 and (check_files or time.monotonic() > self._trusted_until):
                    self._follow_path()
                if self._depth == 1 and self._migrations and not self._is_migrated:
                    self.migrate(self._migrations)
                    self._is_migrated = True
                yield
            except (sqlite3.Error, OSError) as error:
                raise self._explained(error) from error
            finally:
                self._depth -= 1

    def _follow_path(self) -> None:
        self._trusted_until = 0
        if self.path and self._lost_files():
            self._open(self.path)
        self._trusted_until = time.monotonic() + _TRUSTED_SECONDS

    def _lost_files(self) -> list[str]:
        return [path for path, opened in self._opened.items() if file_identity(path) != opened]

    def _open(self, path: Path) -> None:
        files = [f"{path}{suffix}" for suffix in ("", *JOURNAL_SUFFIXES)]
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (place := place_of(path.parent)) == "network without locks":
            raise StoreError(
                f"{path.parent} is a network folder without file locks, where a store would be "
                "damaged; move it to a local disk, and set UNABRIDGED_HOME to the new place",
                "no locks",
            )
        with locked_folder(path.parent):
            self._put_in_order(path)
            earlier, self._connection = self._connection, _connect(path, place == "local")
            self._opened = {file: file_identity(file) for file in files}
        earlier.close()
        self._patience, self._is_migrated = _BUSY_SECONDS, False

    def _put_in_order(self, path: Path) -> None:
        """Leaves a database at the path, and beside it no journal of another."""
        journals = [f"{path}{suffix}" for suffix in JOURNAL_SUFFIXES]
        lost, is_missing = self._lost_files(), not path.exists()
        if str(path) in lost:
            # It may only have been moved, and is then to be whole without its journal.
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA wal_checkpoint")
        if lost and str(path) not in lost:
            if (wal := Path(journals[0])).exists() and str(wal) in lost and wal.stat().st_size:
                raise StoreError(f"{wal} was replaced while this process used it; start it again")
            # Only a journal is lost, so this connection alone still sees every commit.
            with whole_file(path) as file:
                _copy(self._connection, file)
                _remove(journals)
        elif is_missing:
            _remove(journals)
            # SQLite gives its journal files the mode of this one. Closing a descriptor drops
            # the process's locks on the file, so one that exists is not opened here.
            os.close(os.open(path, os.O_CREAT, 0o600))
        elif lost:
            _remove([each for each in journals if each not in lost])

    def _wait_for_locks(self, seconds: float) -> None:
        with self._lock:
            if seconds != self._patience:
                self._connection.execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")
                self._patience = seconds

    def _explained(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorname", type(error).__name__)
        cause = _CAUSES.get("_".join(code.split("_")[:2]), "other")
        if cause == "locked":
            # Wait only briefly until a write succeeds, so that queued requests fail fast.
            self._wait_for_locks(_STILL_BUSY_SECONDS)
        advice = " (see `unabridged diagnose`)" if cause in ("damaged", "not a store") else ""
        message = f"cannot use the store {self.path}: {error}{advice}"
        return StoreError(message, cause, code)


def _bindable(parameters: Sequence[object]) -> list[object]:
    """SQLite takes only UTF-8. A message's exact bytes are stored beside its text."""
    return [
        encodable(each) if isinstance(each, str) else dump(each) if type(each) is list else each
        for each in parameters
    ]


def _check_library() -> None:
    with closing(sqlite3.connect(":memory:")) as probe, suppress(sqlite3.OperationalError):
        probe.execute("SELECT fts5_source_id(), json_valid('')")
        if sqlite3.sqlite_version_info >= (3, 35):
            return
    raise StoreError(
        "the store needs SQLite 3.35 or later with FTS5 and JSON, which this Python's SQLite "
        f"{sqlite3.sqlite_version} is not; install unabridged with a Python that brings its own, "
        "as `uv tool install --managed-python` does"
    )


def _connect(path: Path | str, is_local: bool = True) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    # WAL needs memory that all its users share, which two machines do not.
    _use_journal(connection, "WAL" if is_local else "DELETE")
    connection.create_function("title_of", 1, title_of, deterministic=True)
    connection.create_function("name_of", 3, name_of, deterministic=True)
    # A commit survives the death of the process; only a power cut can undo the last few.
    connection.execute(f"PRAGMA synchronous = {'NORMAL' if is_local else 'FULL'}")
    connection.execute("PRAGMA foreign_keys = ON")
    # The first read makes the journal files.
    connection.execute("PRAGMA user_version").fetchall()
    return connection


def _use_journal(connection: sqlite3.Connection, mode: str) -> None:
    # This switch does not wait for a lock, and two processes can make a new store at once.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode = {mode}")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _copy(connection: sqlite3.Connection, target: Path) -> None:
    connection.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(target.absolute()),))


def _remove(files: Sequence[str]) -> None:
    for file in files:
        Path(file).unlink(missing_ok=True)


def _unused_name(folder: Path, stem: str) -> Path:
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(path for name in names if not (path := folder / f"{name}.db").exists())


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit, and a step must be all or nothing."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
