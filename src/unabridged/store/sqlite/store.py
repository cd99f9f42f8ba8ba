"""The store in a folder, with a folder of their own for each other user."""

import threading
from pathlib import Path
from urllib.parse import quote, unquote

from unabridged.store.sql.between_turns import SqlBetweenTurns
from unabridged.store.sql.logs import SqlLogs
from unabridged.store.sql.outline import SqlOutline
from unabridged.store.sql.rules import SqlRules
from unabridged.store.sql.tokens import SqlTokens
from unabridged.store.sql.transfer import SqlTransfer
from unabridged.store.sqlite.database import FILE_NAME, USERS, Database
from unabridged.store.sqlite.search import SqliteSearch
from unabridged.store.sqlite.upkeep import SqliteUpkeep


class SqliteStore(SqlLogs, SqlBetweenTurns):
    database: Database
    is_shared = False

    def __init__(self, folder: Path | None) -> None:
        self.database = database = Database(folder)
        self.search, self.outline = SqliteSearch(database), SqlOutline(database)
        self.transfer, self.upkeep = SqlTransfer(database), SqliteUpkeep(database)
        self.rules, self.tokens = SqlRules(database), SqlTokens(database)
        self.folder, self.is_temporary = folder, folder is None
        self.location = str(database.path or "")
        self._lock = threading.Lock()
        self._of_users: dict[str, SqliteStore] = {}

    def of_user(self, user: str) -> "SqliteStore":
        if not user:
            return self
        with self._lock:
            if user not in self._of_users:
                name = quote(user, safe="").replace(".", "%2E")
                folder = self.folder / USERS / name if self.folder else None
                self._of_users[user] = SqliteStore(folder)
            return self._of_users[user]

    def users(self) -> list[str]:
        files = self.folder.glob(f"{USERS}/*/{FILE_NAME}") if self.folder else ()
        return sorted({*self._of_users, *(unquote(file.parent.name) for file in files)})

    def close(self) -> None:
        for store in (self, *self._of_users.values()):
            store.database.close()

    def version(self, session_id: str) -> int:
        # A turn trusts its cached log on the strength of this answer.
        sql = "SELECT version FROM sessions WHERE id = ?"
        return self.database.value(sql, session_id, check_files=True) or 0
