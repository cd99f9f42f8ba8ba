"""The tables of the search index. It is a cache, so it is made when first needed, by no migration.

Turns never write to it, and nothing else in the store depends on it.
"""

import sqlite3
from contextlib import suppress

from unabridged.store.errors import StoreError
from unabridged.store.sql.database import Readable

_TABLES = (
    """
CREATE TABLE passages (
    -- Never used again, since a deleted passage's terms stay in `search` until it is emptied.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    content INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
    start INTEGER NOT NULL,
    length INTEGER NOT NULL,
    first_line INTEGER NOT NULL,
    weight INTEGER NOT NULL
)""",
    "CREATE INDEX passages_by_content ON passages (content)",
    "CREATE VIRTUAL TABLE search USING fts5 (terms, content = '', tokenize = ascii)",
)
_PARTS_OF_SEARCH = ("search_data", "search_idx", "search_docsize", "search_config")


def has_index(database: Readable) -> bool:
    return bool(database.rows("SELECT 1 FROM sqlite_master WHERE name = 'passages'"))


def empty_index(database: Readable) -> None:
    """Puts new tables in the place of whatever is there. The caller holds a transaction."""
    with suppress(StoreError, sqlite3.DatabaseError):
        database.rows("DROP TABLE IF EXISTS search")
    if database.rows("SELECT 1 FROM sqlite_master WHERE name = 'search'"):
        # FTS5 cannot drop a table that is too damaged to open.
        database.rows("PRAGMA writable_schema = ON")
        database.rows("DELETE FROM sqlite_master WHERE name = 'search'")
        database.rows("PRAGMA writable_schema = RESET")
    for table in (*_PARTS_OF_SEARCH, "passages"):
        database.rows(f"DROP TABLE IF EXISTS {table}")
    for statement in _TABLES:
        database.rows(statement)
