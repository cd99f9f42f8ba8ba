"""Deleting sessions for good, checking the database, and rebuilding what is derived."""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from unabridged.store.database import Database, StoreError
from unabridged.store.rows import Session, dump

SQLITE_VERSION = sqlite3.sqlite_version
_CHECKPOINT_SECONDS = 20
_IN_LIST = "IN (SELECT value FROM json_each(?))"


class Listed(NamedTuple):
    """What is needed of a session to forget it. A damaged one, or an old format, has this too."""

    id: str
    parent: str = ""
    project: str = ""
    mirror_dir: str | None = None


class Copy:
    """A copy of the store, of any format. It is never migrated, so its release can restore it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        return self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._connection:
            self.rows("BEGIN IMMEDIATE")
            yield

    @property
    def is_a_store(self) -> bool:
        sql = "SELECT name FROM sqlite_master WHERE name IN ('sessions', 'identities', 'bodies')"
        return len(self.rows(sql)) == 3


@contextmanager
def open_copy(path: Path) -> Iterator[Copy]:
    try:
        uri = f"{path.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            # If we are stopped before the scrub, nothing would show that the copy needs one.
            connection.execute("PRAGMA secure_delete = ON")
            yield Copy(connection)
    except sqlite3.Error as error:
        raise StoreError(str(error)) from error


def listed_sessions(database: Database | Copy) -> list[Listed]:
    mirror_dir = (
        "iif(json_valid(last_turn), json_extract(last_turn, '$.settings.mirror_dir'), NULL)"
    )
    found = database.rows(f"SELECT id, parent, project, {mirror_dir} FROM sessions")
    return [Listed(*row) for row in found]


def fingerprinted(database: Database | Copy) -> set[str]:
    return {folder for (folder,) in database.rows("SELECT folder FROM projects")}


def erase(database: Database | Copy, sessions: Collection[str], folders: Collection[str]) -> None:
    """The sessions' rows, and the folders' fingerprints. The files need a `scrub` after it."""
    with database.transaction():
        database.rows(f"DELETE FROM sessions WHERE id {_IN_LIST}", dump(list(sessions)))
        database.rows(f"DELETE FROM projects WHERE folder {_IN_LIST}", dump(list(folders)))
        _merge_index(database)


def delete_unless_changed(database: Database, session: Session) -> bool:
    sql = "DELETE FROM sessions WHERE id = ? AND version = ? RETURNING 1"
    return bool(database.rows(sql, session.id, session.version))


def scrub(database: Database | Copy) -> None:
    """Deleted text stays in the index, in free pages and in the WAL until each is written anew."""
    _merge_index(database)
    database.rows("VACUUM")
    # A large WAL makes the next writer start a checkpoint, and SQLite waits for no checkpoint.
    deadline = time.monotonic() + _CHECKPOINT_SECONDS
    while database.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
        if time.monotonic() > deadline:
            raise StoreError("another process is still reading it", "SQLITE_BUSY")
        time.sleep(0.02)


def _merge_index(database: Database | Copy) -> None:
    database.rows("INSERT INTO search (search) VALUES ('optimize')")


def leased(database: Database, now: float) -> set[str]:
    return {name for (name,) in database.rows("SELECT session FROM leases WHERE expires > ?", now)}


def sharing_replies(database: Database, session_id: str) -> list[str]:
    """In either direction. A fork shares a reply's identity; a handoff, its address and key."""
    found = database.rows(
        "SELECT b.session FROM messages m "
        "JOIN identities a ON a.session = ?1 AND a.message = m.number "
        "JOIN identities b USING (identity) WHERE m.session = ?1 AND role = 'assistant' "
        "UNION SELECT b.session FROM messages a JOIN messages b USING (key, number) "
        "JOIN sessions ON id IN (?1, b.session) AND inherited >= a.number "
        "WHERE a.session = ?1 AND a.role = 'assistant' EXCEPT SELECT ?1",
        session_id,
    )
    return sorted(name for (name,) in found)


def session_ids(database: Database) -> list[str]:
    return [name for (name,) in database.rows("SELECT id FROM sessions ORDER BY updated DESC")]


def row_counts(database: Database) -> dict[str, int]:
    tables = ("sessions", "messages", "revisions", "summaries", "events")
    return {name: database.rows(f"SELECT count(*) FROM {name}")[0][0] for name in tables}


def is_sound(database: Database) -> bool:
    pages = database.rows("PRAGMA integrity_check(1)")
    return pages == [("ok",)] and not database.rows("PRAGMA foreign_key_check")


def index_is_sound(database: Database) -> bool:
    # SQLite takes this check for a write, so it runs on a copy and holds up no turn.
    with database.snapshot() as copy:
        try:
            copy.execute("INSERT INTO search (search, rank) VALUES ('integrity-check', 1)")
        except sqlite3.DatabaseError:
            return False
    return True


def rebuild_text(database: Database, session_id: str, text_of: Callable[[str, bytes], str]) -> None:
    """The index is stale until `rebuild_indexes`."""
    sql = "SELECT id, protocol, wire, CAST(text AS BLOB) FROM bodies WHERE session = ?"
    for body, protocol, wire, stored in database.rows(sql, session_id):
        if (text := text_of(protocol, wire)).encode() != stored:
            database.rows("UPDATE bodies SET text = ? WHERE id = ? AND wire = ?", text, body, wire)


def rebuild_indexes(database: Database) -> None:
    with database.transaction():
        database.rows("REINDEX")
        database.rows("INSERT INTO search (search) VALUES ('rebuild')")
