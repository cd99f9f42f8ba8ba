"""Finding a session."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from unabridged.store.codec import (
    load_session,
)
from unabridged.store.records import MessageRow, Session
from unabridged.store.sql.database import Database

PLAIN_COLUMNS = (
    *("id", "parent", "host", "project", "started_in"),
    *("created", "updated", "version", "tip", "inherited"),
)
SESSION = ", ".join((*PLAIN_COLUMNS, "settings", "last_turn"))
_RECENT_SESSIONS = 100
_RECENT = (
    "(SELECT id, tip, updated FROM sessions WHERE updated IS NOT NULL "
    f"ORDER BY updated DESC LIMIT {_RECENT_SESSIONS})"
)
_MESSAGE_OF_M = ", ".join(f"m.{name}" for name in MessageRow._fields)


class SqlSessions:
    database: Database

    def session(self, session_id: str) -> Session | None:
        return next(iter(self._sessions("WHERE id = ?", session_id)), None)

    def sessions(self, *, bare: bool = False) -> list[Session]:
        order = "ORDER BY updated DESC, rowid DESC"
        if not bare:
            return self._sessions(order)
        # They share their empty parts, which take most of the time to make.
        blank = vars(Session(""))
        found = self.database.rows(f"SELECT id, parent, project FROM sessions {order}")
        return [Session(**blank | {"id": id, "parent": up, "project": at}) for id, up, at in found]

    def with_summary(self, name: str) -> list[Session]:
        summary = (
            "CASE WHEN json_valid(last_turn) THEN json_extract(last_turn, '$.host_summary') END"
        )
        return self._sessions(f"WHERE id = ?1 OR {summary} = ?1", name)

    def _sessions(self, clause: str, *parameters: object) -> list[Session]:
        found = self.database.rows(f"SELECT {SESSION} FROM sessions {clause}", *parameters)
        return list(map(session_of, found))

    def version(self, session_id: str) -> int:
        return self.database.value("SELECT version FROM sessions WHERE id = ?", session_id) or 0

    def counts(self, session_id: str) -> dict[str, int]:
        sql = "SELECT count(*) FROM {} WHERE session = ?"
        tables = ("messages", "revisions", "summaries", "patches", "proposals")
        return {name: self.database.value(sql.format(name), session_id) for name in tables}

    def holding(self, identity: str) -> Iterator[tuple[Session, MessageRow]]:
        # Thousands can share a message, so the recent ones are tried before all are sorted.
        shared = "SELECT count(*) FROM (SELECT 1 FROM identities WHERE identity = ? LIMIT ?) i"
        if self.database.value(shared, identity, _RECENT_SESSIONS) == _RECENT_SESSIONS:
            yield from self._holders(f"{_RECENT} s CROSS JOIN identities i", identity)
        yield from self._holders("identities i CROSS JOIN sessions s", identity)

    def unanswered(self, identity: str, *, had_reply: bool) -> Iterator[Session]:
        replies = "SELECT 1 FROM messages r WHERE r.session = id AND r.role = 'assistant'"
        none = f"NOT EXISTS ({replies} AND NOT (r.provisional AND {had_reply}))"
        source = f"{_RECENT} s CROSS JOIN identities i"
        return (session for session, _ in self._holders(source, identity, none))

    def _holders(
        self, source: str, identity: str, condition: str = "TRUE"
    ) -> Iterator[tuple[Session, MessageRow]]:
        found = self.database.rows(
            f"SELECT id, {_MESSAGE_OF_M} FROM {source} "
            "CROSS JOIN messages m WHERE m.session = id AND number = message "
            f"AND i.session = id AND identity = ? AND {condition} "
            "ORDER BY tip = message DESC, updated DESC",
            identity,
        )
        return self._with_sessions(found)

    def holding_key(self, key: str) -> Iterator[tuple[Session, MessageRow]]:
        found = self.database.rows(
            f"SELECT id, {_MESSAGE_OF_M} FROM messages m JOIN sessions ON id = session "
            "WHERE key = ? ORDER BY updated DESC",
            key,
        )
        return self._with_sessions(found)

    def _with_sessions(self, found: list[Any]) -> Iterator[tuple[Session, MessageRow]]:
        for session_id, *message in found:
            if session := self.session(session_id):
                yield session, MessageRow(*message)

    def awaiting_results(self, since: float) -> list[tuple[str, int, int]]:
        return self.database.rows(
            "SELECT s.id, tip, max(variant) FROM sessions s "
            "JOIN messages m ON m.session = s.id AND number = tip "
            "JOIN bodies b ON b.session = s.id AND message = tip "
            "WHERE updated > ? AND role = 'assistant' AND tools != '' GROUP BY s.id, tip",
            since,
        )

    def awaits_a_reply(self, since: float) -> bool:
        sql = (
            "SELECT 1 FROM sessions JOIN messages ON session = id AND number = tip "
            "WHERE updated > ? AND role != 'assistant' LIMIT 1"
        )
        return bool(self.database.rows(sql, since))


def session_of(row: Sequence[Any]) -> Session:
    *plain, settings, last_turn = row
    return load_session(
        dict(zip(PLAIN_COLUMNS, plain, strict=True))
        | {"settings": json.loads(settings), "last_turn": json.loads(last_turn)}
    )
