"""The part of upkeep that does not depend on how a database keeps its files."""

from collections.abc import Callable, Collection, Sequence

from unabridged.core.model.messages import stable_hash
from unabridged.store.codec import in_json
from unabridged.store.records import Listed, Session
from unabridged.store.sql.contents import WITH_CONTENTS
from unabridged.store.sql.database import Database, Readable, Whole
from unabridged.store.sql.packing import unpacked


def listed_sessions(database: Readable, *, with_rules: bool = True) -> list[Listed]:
    sql = (
        "SELECT id, parent, project, CASE WHEN json_valid(last_turn) "
        "THEN json_extract(last_turn, '$.settings.mirror_dir') END FROM sessions"
    )
    if with_rules:
        sql += " UNION SELECT session, '', project, NULL FROM rules WHERE session != ''"
    return [Listed(*row) for row in database.rows(f"{sql} ORDER BY 1")]


def adding_text(database: Readable, texts: Sequence[str]) -> set[str]:
    sql = (
        "SELECT session FROM patches WHERE instr(patch, ?1) > 0 UNION "
        "SELECT session FROM revisions WHERE instr(revision, ?1) > 0"
    )
    return {name for text in texts for (name,) in database.rows(sql, Whole(in_json(text)))}


class SqlUpkeep:
    TEXT_TYPE = "TEXT"
    """Of the column that holds a content's text."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def delete_unless_changed(self, session: Session) -> bool:
        sql = "DELETE FROM sessions WHERE id = ? AND version = ? RETURNING 1"
        return bool(self.database.rows(sql, session.id, session.version))

    def erase_all(self) -> None:
        with self.database.transaction():
            for table in ("sessions", "rules", "models", "forgotten"):
                self.database.rows(f"DELETE FROM {table}")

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
            "JOIN identities b ON b.identity = a.identity "
            "WHERE m.session = ?1 AND role = 'assistant' "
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

    def rebuild_text(self, session_id: str, text_of: Callable[[str, bytes], str]) -> None:
        sql = (
            f"SELECT id, protocol, wire, CAST(text AS BLOB) FROM {WITH_CONTENTS} WHERE session = ?"
        )
        mend = f"UPDATE contents SET text = CAST(? AS {self.TEXT_TYPE}) WHERE id = ? AND wire = ?"
        for id, protocol, wire, stored in self.database.rows(sql, session_id):
            if (text := text_of(protocol, unpacked(wire))).encode() != stored:
                self.database.rows(mend, text.encode(), id, wire)
