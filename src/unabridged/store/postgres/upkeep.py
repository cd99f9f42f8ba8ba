"""Deleting for good, and checking. Nothing here takes a lock that would hold up other users."""

from collections.abc import Collection, Sequence
from pathlib import Path

from unabridged.store.errors import StoreError
from unabridged.store.postgres.database import Database
from unabridged.store.postgres.search import recount
from unabridged.store.records import Listed
from unabridged.store.sql.database import among
from unabridged.store.sql.upkeep import SqlUpkeep, adding_text, listed_sessions


class PostgresUpkeep(SqlUpkeep):
    database: Database
    TEXT_TYPE = "bytea"

    def listed_sessions(self) -> list[Listed]:
        return listed_sessions(self.database)

    def has_fingerprints(self) -> bool:
        return False

    def adding_text(self, texts: Sequence[str]) -> set[str]:
        return adding_text(self.database, texts)

    def erase(self, sessions: Collection[str]) -> None:
        # One statement, which is tried again if it meets a commit in a deadlock.
        self.database.rows(
            f"WITH said AS (DELETE FROM rules WHERE session {among('?1')}) "
            f"DELETE FROM sessions WHERE id {among('?1')}",
            list(sessions),
        )

    def erase_all(self) -> None:
        super().erase_all()
        # They would keep the user's name.
        self.database.rows("DELETE FROM counters WHERE NOT EXISTS (SELECT FROM rules)")

    def scrub(self) -> None:
        recount(self.database)
        with self.database.transaction():
            # Waits for whoever is storing one of them again.
            self.database.rows("SELECT 1 FROM long_names ORDER BY key FOR UPDATE")
            self.database.rows(
                "DELETE FROM long_names "
                "WHERE NOT EXISTS (SELECT FROM sessions WHERE key IN (id, project)) "
                "AND NOT EXISTS (SELECT FROM rules WHERE key IN (session, project))"
            )
        sql = "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname = ?"
        tables = ", ".join(name for (name,) in self.database.rows(sql, "unabridged"))
        with self.database.server.connection() as connection:
            # Giving the end of a file back would lock its table.
            connection.execute(f"VACUUM (ANALYZE, TRUNCATE false, INDEX_CLEANUP on) {tables}")

    def back_up(self, target: Path) -> None:
        raise StoreError("a store in PostgreSQL is backed up with pg_dump --schema unabridged")

    def is_sound(self) -> bool:
        """The server checks its pages and keys. An index whose rebuilding failed is marked."""
        return not self.database.rows(
            "SELECT 1 FROM pg_index JOIN pg_class c ON c.oid = indrelid "
            "WHERE relnamespace = 'unabridged'::regnamespace AND NOT indisvalid"
        )

    def index_is_sound(self) -> bool:
        return not self.database.rows(
            "SELECT 1 FROM passages p JOIN contents c ON c.id = content "
            "WHERE start + length > length(text) LIMIT 1"
        )

    def rebuild_indexes(self) -> None:
        """The server's own serve all users, and are left to its administrator."""
        self.database.rows("DELETE FROM passages")
