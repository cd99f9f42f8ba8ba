"""Opening the database, its transactions, and the migration runner."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unabridged.store.migrations import MIGRATIONS

FILE_NAME = "store.db"
_BUSY_SECONDS = 5


class StoreError(Exception):
    """The store cannot be opened, read or written."""


class Database:
    """One connection, shared by threads. Without a folder it lives in memory."""

    def __init__(self, folder: Path | None, migrations: Sequence[str] = MIGRATIONS) -> None:
        self.path = folder / FILE_NAME if folder else None
        self._lock = threading.RLock()
        with self._errors():
            if self.path:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # SQLite gives its journal files the mode of this one. Closing a descriptor drops
                # the process's locks on the file, so one that exists is not opened here.
                if not self.path.exists():
                    os.close(os.open(self.path, os.O_CREAT, 0o600))
            self._connection = sqlite3.connect(
                self.path or ":memory:",
                _BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            self._use_wal()
            # A commit survives the death of the process; only a power cut can undo the last few.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute("PRAGMA foreign_keys = ON")
        self._migrate(migrations)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock, self._errors():
            return self._connection.execute(sql, parameters).fetchall()

    def scan(self, sql: str, *parameters: object) -> Iterator[Any]:
        """Rows one at a time, for results too large to hold."""
        with self._lock, self._errors():
            yield from self._connection.execute(sql, parameters)

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            with self._lock, self._errors():
                self._connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        with self._lock, self._errors():
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self._connection.execute("COMMIT")
            finally:
                self._connection.rollback()

    def _use_wal(self) -> None:
        # This switch does not wait for a lock, and two processes can make a new store at once.
        for attempts_left in reversed(range(100)):
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                    raise
                time.sleep(0.02)

    def _migrate(self, migrations: Sequence[str]) -> None:
        while (version := self._version()) < len(migrations):
            with self.transaction():
                # Another process may have run this step while we waited for the lock.
                if self._version() == version:
                    for statement in _statements(migrations[version]):
                        self._connection.execute(statement)
                    self._connection.execute(f"PRAGMA user_version = {version + 1}")
        if version > len(migrations):
            raise StoreError(
                f"{self.path} has format {version}, and this release reads up to "
                f"{len(migrations)}; upgrade unabridged"
            )

    def _version(self) -> int:
        return int(self.rows("PRAGMA user_version")[0][0])

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"cannot use the store {self.path}: {error}") from error


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit, and a step must be all or nothing."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
