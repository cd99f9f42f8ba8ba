"""Deleting sessions for good, checking the database, and rebuilding what is derived."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unabridged.store.codec import dump
from unabridged.store.errors import StoreError
from unabridged.store.records import Listed
from unabridged.store.sql.database import among
from unabridged.store.sql.upkeep import SqlUpkeep, adding_text, listed_sessions
from unabridged.store.sqlite.database import Database
from unabridged.store.sqlite.index import empty_index, has_index

_CHECKPOINT_SECONDS = 20


class Copy:
    """A copy of the store, of any format. It is never migrated, so its release can restore it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str) -> Any:
        value, *_ = self._connection.execute(sql).fetchone()
        return value

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._connection:
            self.rows("BEGIN IMMEDIATE")
            yield

    @property
    def is_a_store(self) -> bool:
        sql = "SELECT name FROM sqlite_master WHERE name IN ('sessions', 'identities', 'bodies')"
        return len(self.rows(sql)) == 3


class SqliteErasable:
    def __init__(self, database: Database | Copy) -> None:
        self.database = database

    def listed_sessions(self) -> list[Listed]:
        return listed_sessions(self.database, with_rules=not self._is_earlier_format())

    def has_fingerprints(self) -> bool:
        return self._is_earlier_format() and bool(self.database.rows("SELECT 1 FROM projects"))

    def adding_text(self, texts: Sequence[str]) -> set[str]:
        return adding_text(self.database, texts)

    def erase(self, sessions: Collection[str]) -> None:
        ids = dump(list(sessions))
        with self.database.transaction():
            self.database.rows(f"DELETE FROM sessions WHERE id {among()}", ids)
            if self._is_earlier_format():
                self.database.rows("DELETE FROM projects")
            else:
                self.database.rows(f"DELETE FROM rules WHERE session {among()}", ids)
            self._clear_index()

    def _is_earlier_format(self) -> bool:
        return int(self.database.value("PRAGMA user_version")) < 3

    def scrub(self) -> None:
        # Deleted text stays in the index, in free pages and in the WAL until each is written anew.
        with self.database.transaction():
            self._clear_index()
        self.database.rows("VACUUM")
        # A large WAL makes the next writer start a checkpoint, and SQLite waits for no checkpoint.
        deadline = time.monotonic() + _CHECKPOINT_SECONDS
        while self.database.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            if time.monotonic() > deadline:
                raise StoreError("another process is still reading it", "locked", "SQLITE_BUSY")
            time.sleep(0.02)

    def _clear_index(self) -> None:
        """Of the words of what has been deleted."""
        if self._is_earlier_format():
            # A copy of an earlier format keeps the index that its own release needs.
            self.database.rows("INSERT INTO search (search) VALUES ('optimize')")
        else:
            empty_index(self.database)


class SqliteUpkeep(SqliteErasable, SqlUpkeep):
    database: Database

    def back_up(self, target: Path) -> None:
        self.database.back_up(target)

    def is_sound(self) -> bool:
        try:
            if self.database.rows("PRAGMA integrity_check(1)") != [("ok",)]:
                return False
        except StoreError as error:
            # Newer SQLites also open the search index here, whose damage is not the store's.
            if error.cause != "other" or self.index_is_sound():
                raise
        return not self.database.rows("PRAGMA foreign_key_check")

    def index_is_sound(self) -> bool:
        if not has_index(self.database):
            return True
        astray = (
            "SELECT 1 FROM passages p JOIN contents c ON c.id = content "
            "WHERE p.id NOT IN (SELECT rowid FROM search) "
            "OR start + length > length(CAST(text AS BLOB))"
        )
        # SQLite takes this check for a write, so it runs on a copy and holds up no turn.
        with self.database.snapshot() as copy:
            try:
                copy.execute("INSERT INTO search (search) VALUES ('integrity-check')")
                return not copy.execute(astray).fetchone()
            except sqlite3.DatabaseError:
                return False

    def rebuild_indexes(self) -> None:
        with self.database.transaction():
            empty_index(self.database)
            self.database.rows("REINDEX")
