"""Deleting sessions for good, checking the database, and rebuilding what is derived."""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unabridged.core.model.messages import stable_hash
from unabridged.store.codec import dump, in_json
from unabridged.store.errors import StoreError
from unabridged.store.records import Listed, Session
from unabridged.store.sqlite.contents import WITH_CONTENTS
from unabridged.store.sqlite.database import Database
from unabridged.store.sqlite.index import empty_index, has_index
from unabridged.store.sqlite.packing import unpacked

_CHECKPOINT_SECONDS = 20
_IN_LIST = "IN (SELECT value FROM json_each(?))"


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
        mirror_dir = (
            "iif(json_valid(last_turn), json_extract(last_turn, '$.settings.mirror_dir'), NULL)"
        )
        sql = f"SELECT id, parent, project, {mirror_dir} FROM sessions"
        if not self._is_earlier_format():
            sql += " UNION SELECT session, '', project, NULL FROM rules WHERE session != ''"
        return [Listed(*row) for row in self.database.rows(sql)]

    def has_fingerprints(self) -> bool:
        return self._is_earlier_format() and bool(self.database.rows("SELECT 1 FROM projects"))

    def adding_text(self, texts: Sequence[str]) -> set[str]:
        found = self.database.rows(
            "SELECT session FROM patches, json_each(?1) WHERE instr(patch, value) UNION "
            "SELECT session FROM revisions, json_each(?1) WHERE instr(revision, value)",
            dump(list(map(in_json, texts))),
        )
        return {name for (name,) in found}

    def erase(self, sessions: Collection[str]) -> None:
        ids = dump(list(sessions))
        with self.database.transaction():
            self.database.rows(f"DELETE FROM sessions WHERE id {_IN_LIST}", ids)
            if self._is_earlier_format():
                self.database.rows("DELETE FROM projects")
            else:
                self.database.rows(f"DELETE FROM rules WHERE session {_IN_LIST}", ids)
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


class SqliteUpkeep(SqliteErasable):
    database: Database

    def back_up(self, target: Path) -> None:
        self.database.back_up(target)

    def delete_unless_changed(self, session: Session) -> bool:
        sql = "DELETE FROM sessions WHERE id = ? AND version = ? RETURNING 1"
        return bool(self.database.rows(sql, session.id, session.version))

    def note_forgotten(self, sessions: Collection[str]) -> None:
        hashes = [(stable_hash(name),) for name in sessions]
        self.database.insert("forgotten", "hash", hashes, "ON CONFLICT DO NOTHING")

    def was_forgotten(self, session_id: str) -> bool:
        sql = "SELECT 1 FROM forgotten WHERE hash = ? EXCEPT SELECT 1 FROM sessions WHERE id = ?"
        return bool(self.database.rows(sql, stable_hash(session_id), session_id))

    def leased(self, now: float) -> set[str]:
        return {
            name
            for (name,) in self.database.rows("SELECT session FROM leases WHERE expires > ?", now)
        }

    def sharing_replies(self, session_id: str) -> list[str]:
        # A fork shares a reply's identity; a handoff, its address and key.
        found = self.database.rows(
            "SELECT b.session FROM messages m "
            "JOIN identities a ON a.session = ?1 AND a.message = m.number "
            "JOIN identities b USING (identity) WHERE m.session = ?1 AND role = 'assistant' "
            "UNION SELECT b.session FROM messages a JOIN messages b USING (key, number) "
            "JOIN sessions ON id IN (?1, b.session) AND inherited >= a.number "
            "WHERE a.session = ?1 AND a.role = 'assistant' EXCEPT SELECT ?1",
            session_id,
        )
        return sorted(name for (name,) in found)

    def session_ids(self) -> list[str]:
        with self.database.transaction():
            found = self.database.rows("SELECT id FROM sessions ORDER BY updated DESC")
        return [name for (name,) in found]

    def row_counts(self) -> dict[str, int]:
        tables = ("sessions", "messages", "revisions", "summaries", "events")
        return {name: self.database.value(f"SELECT count(*) FROM {name}") for name in tables}

    def is_sound(self) -> bool:
        pages = self.database.rows("PRAGMA integrity_check(1)")
        return pages == [("ok",)] and not self.database.rows("PRAGMA foreign_key_check")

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

    def rebuild_text(self, session_id: str, text_of: Callable[[str, bytes], str]) -> None:
        sql = (
            f"SELECT id, protocol, wire, CAST(text AS BLOB) FROM {WITH_CONTENTS} WHERE session = ?"
        )
        for id, protocol, wire, stored in self.database.rows(sql, session_id):
            if (text := text_of(protocol, unpacked(wire))).encode() != stored:
                self.database.rows(
                    "UPDATE contents SET text = ? WHERE id = ? AND wire = ?", text, id, wire
                )

    def rebuild_indexes(self) -> None:
        with self.database.transaction():
            empty_index(self.database)
            self.database.rows("REINDEX")
