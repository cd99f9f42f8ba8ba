"""The store's files, and copies of them."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from unabridged.store.errors import StoreError
from unabridged.store.files import file_identity
from unabridged.store.sqlite.database import FILE_NAME, JOURNAL_SUFFIXES, USERS, Database
from unabridged.store.sqlite.migrations import MIGRATIONS
from unabridged.store.sqlite.upkeep import Copy, SqliteErasable


class SqliteStorage:
    name = FILE_NAME
    latest_format = len(MIGRATIONS)
    database_version = sqlite3.sqlite_version

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def exists(self) -> bool:
        return (self.folder / FILE_NAME).exists()

    def size(self) -> int:
        return sum(file.stat().st_size for file in self.folder.glob(f"{FILE_NAME}*"))

    def others_can_read(self) -> bool:
        file = self.folder / FILE_NAME
        return bool(file.stat().st_mode & 0o077 and self.folder.stat().st_mode & 0o011)

    def format(self, *, refuse_newer: bool = False) -> int:
        with closing(Database(self.folder, migrate=False)) as database:
            if refuse_newer:
                database.refuse_newer()
            return database.format

    def migrate(self) -> Path | None:
        with closing(Database(self.folder, migrate=False)) as database:
            return database.migrate()

    def is_off_limits(self, path: Path) -> bool:
        # SQLite reads and empties a journal with its database.
        is_journal = path.name.endswith((*JOURNAL_SUFFIXES, "-journal"))
        if path == self.folder / USERS or (
            is_journal and Path(str(path).rpartition("-")[0]).exists()
        ):
            return True
        # Closing a descriptor of the store, by any name, would drop this process's locks on it.
        live = (self.folder / f"{FILE_NAME}{suffix}" for suffix in ("", *JOURNAL_SUFFIXES))
        return file_identity(path) in map(file_identity, live)

    def is_database(self, opening: bytes) -> bool:
        return opening.startswith(b"SQLite format 3\0")

    @contextmanager
    def open_copy(self, path: Path) -> Iterator[SqliteErasable | None]:
        try:
            uri = f"{path.absolute().as_uri()}?mode=rw"
            with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
                connection.execute("PRAGMA foreign_keys = ON")
                # If we are stopped before the scrub, nothing would show that the copy needs one.
                connection.execute("PRAGMA secure_delete = ON")
                copy = Copy(connection)
                yield SqliteErasable(copy) if copy.is_a_store else None
        except sqlite3.Error as error:
            raise StoreError(str(error)) from error
