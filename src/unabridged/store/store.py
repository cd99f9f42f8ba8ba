"""Reading and writing sessions."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from math import inf
from pathlib import Path
from time import time_ns

from unabridged.core.annotations import Annotation
from unabridged.core.messages import Json
from unabridged.core.summaries import Summary
from unabridged.core.text import encodable
from unabridged.store import rows
from unabridged.store.database import FILE_NAME, Database
from unabridged.store.log import Changes, Log
from unabridged.store.rows import (
    BodyRow,
    Content,
    Event,
    MessageRow,
    Proposal,
    Session,
    bounded,
    dump,
)

_BODY = ", ".join(BodyRow._fields)
_IN_LIST = "IN (SELECT value FROM json_each(?))"


class Conflict(Exception):
    """Another process wrote to the session after it was read."""


class Store:
    def __init__(self, folder: Path | None) -> None:
        self.database = Database(folder)

    @classmethod
    def existing(cls, folder: Path) -> "Store":
        """For look-ups, which must create nothing: an empty store stands in for a missing one."""
        return cls(folder if (folder / FILE_NAME).exists() else None)

    def close(self) -> None:
        self.database.close()

    # Sessions

    def session(self, session_id: str) -> Session | None:
        found = self.database.rows("SELECT * FROM sessions WHERE id = ?", encodable(session_id))
        return rows.load_session(found[0]) if found else None

    def sessions(self) -> list[Session]:
        """The latest first."""
        found = self.database.rows("SELECT * FROM sessions ORDER BY updated DESC, rowid DESC")
        return [rows.load_session(row) for row in found]

    def version(self, session_id: str) -> int:
        found = self.database.rows("SELECT version FROM sessions WHERE id = ?", session_id)
        return int(found[0][0]) if found else 0

    def counts(self, session_id: str) -> dict[str, int]:
        sql = "SELECT count(*) FROM {} WHERE session = ?"
        tables = ("messages", "revisions", "summaries", "patches", "proposals")
        return {name: self.database.rows(sql.format(name), session_id)[0][0] for name in tables}

    def holding(self, identity: str) -> list[str]:
        """The sessions with this message: first those that end in it, then the latest."""
        found = self.database.rows(
            "SELECT id FROM identities JOIN sessions ON id = session WHERE identity = ? "
            "ORDER BY tip = message DESC, updated DESC",
            identity,
        )
        return [session_id for (session_id,) in found]

    def unanswered(self, identity: str) -> list[tuple[str, bool]]:
        """Sessions with this message and no reply sent back, and whether each has had a reply."""
        replies = "SELECT 1 FROM messages m WHERE m.session = id AND role = 'assistant'"
        return self.database.rows(
            f"SELECT id, EXISTS ({replies}) FROM identities JOIN sessions ON id = session "
            f"WHERE identity = ? AND NOT EXISTS ({replies} AND NOT provisional) "
            "ORDER BY updated DESC",
            identity,
        )

    def holding_key(self, key: str) -> list[str]:
        found = self.database.rows(
            "SELECT id FROM messages JOIN sessions ON id = session WHERE key = ? "
            "ORDER BY updated DESC",
            key,
        )
        return [session_id for (session_id,) in found]

    def awaiting_results(self, since: float) -> list[tuple[str, int, int]]:
        """Each recent session that ends in a reply with calls: its id, the reply, its variant."""
        return self.database.rows(
            "SELECT s.id, tip, max(variant) FROM sessions s "
            "JOIN messages m ON m.session = s.id AND number = tip "
            "JOIN bodies b ON b.session = s.id AND message = tip "
            "WHERE updated > ? AND role = 'assistant' AND tools != '' GROUP BY s.id",
            since,
        )

    def awaits_a_reply(self, since: float) -> bool:
        sql = (
            "SELECT 1 FROM sessions JOIN messages ON session = id AND number = tip "
            "WHERE updated > ? AND role != 'assistant'"
        )
        return bool(self.database.rows(sql, since))

    # The log

    def log(self, session_id: str) -> Log | None:
        def select(columns: str, table: str, order: str) -> list[tuple]:  # type: ignore[type-arg]
            sql = f"SELECT {columns} FROM {table} WHERE session = ? ORDER BY {order}"
            return self.database.rows(sql, session_id)

        def stored(column: str, table: str) -> list[Json]:
            return [json.loads(text) for (text,) in select(column, table, "number")]

        with self.database.transaction(write=False):
            if not (session := self.session(session_id)):
                return None
            messages = select(", ".join(MessageRow._fields), "messages", "number")
            patches = select("message, patch", "patches", "message")
            changes = Changes(
                session,
                dict(select("identity, message", "identities", "identity")),
                [MessageRow(*row) for row in messages],
                {BodyRow(*row): None for row in select(_BODY, "bodies", "message, variant")},
                [(number, rows.load_patch(json.loads(patch))) for number, patch in patches],
                [rows.load_revision(each) for each in stored("revision", "revisions")],
                [rows.load_summary(each) for each in stored("summary", "summaries")],
            )
            proposals = select("id, proposal", "proposals", "id")
            annotations = [Annotation(**each) for each in stored("annotation", "annotations")]
        log = Log(session, proposals={id: Proposal(**json.loads(text)) for id, text in proposals})
        log.annotations = annotations
        log.apply(changes)
        return log

    def content(self, session_id: str, number: int, variant: int) -> Content | None:
        found = self.database.rows(
            "SELECT protocol, text, wire FROM bodies "
            "WHERE session = ? AND message = ? AND variant = ?",
            *(session_id, number, variant),
        )
        return Content(*found[0]) if found else None

    def commit(self, log: Log, changes: Changes, now: float) -> None:
        """All or nothing. The log in memory changes only once the store has."""
        database, name = self.database, log.session.id
        # From the clock, so that a session which is begun again repeats no version of the old one.
        version = max(log.session.version + 1, time_ns())
        changes.session = replace(changes.session, version=version, updated=now)
        with database.transaction():
            if self.version(name) != log.session.version:
                raise Conflict(name)
            self._save_session(changes.session)
            database.insert("identities", [(name, *each) for each in changes.identities.items()])
            for row in changes.messages:
                if row.number in log.messages:
                    sql = "UPDATE messages SET provisional = 0 WHERE session = ? AND number = ?"
                    database.rows(sql, name, row.number)
                else:
                    database.insert("messages", [(name, *row)])
            bodies = changes.bodies.items()
            database.insert("bodies", [(None, name, *row, *body) for row, body in bodies if body])
            database.insert("patches", [(name, n, p.binds, dump(p)) for n, p in changes.patches])
            database.insert(
                "revisions", [(name, r.number, r.tip, dump(r), now) for r in changes.revisions]
            )
            database.insert(
                "summaries", [(name, s.number, s.last, dump(s)) for s in changes.summaries]
            )
            for event in changes.events:
                self.add_event(name, event, now)
            for proposal in changes.settled:
                database.rows("DELETE FROM proposals WHERE id = ?", proposal)
        log.apply(changes)

    def _save_session(self, session: Session) -> None:
        self.database.rows(
            "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE "
            "SET (updated, version, tip, settings, last_turn) = (excluded.updated, "
            "excluded.version, excluded.tip, excluded.settings, excluded.last_turn)",
            *[getattr(session, each.name) for each in fields(session)[:10]],
            dump(session.settings),
            dump(session.last_turn),
        )

    def fork(self, source: Log, tip: int, session: Session, *, with_view: bool = True) -> None:
        """Start `session` with a copy of one branch, and of all that shaped its view."""
        numbers = dump(source.branch(tip))
        body = f"{_BODY}, protocol, text, wire"
        tips = f"(SELECT identity FROM identities WHERE session = ?1 AND message {_IN_LIST})"
        copies = [
            ("messages", "?1, " + ", ".join(MessageRow._fields), f"number {_IN_LIST}"),
            ("bodies", f"NULL, ?1, {body}", f"message {_IN_LIST}"),
            ("summaries", "?1, number, last, summary", f"last {_IN_LIST}"),
            ("annotations", "?1, number, anchor, annotation", f"anchor {_IN_LIST}"),
        ]
        if with_view:
            copies += [
                ("identities", "?1, identity, message", f"message {_IN_LIST}"),
                ("patches", "?1, message, binds, patch", f"message {_IN_LIST}"),
                ("revisions", "?1, number, tip, revision, created", f"tip IN {tips}"),
            ]
        with self.database.transaction():
            if self.version(session.id):
                return
            self._save_session(replace(session, version=1, tip=tip))
            for table, columns, chosen in copies:
                sql = f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE session = ?2"
                self.database.rows(f"{sql} AND {chosen}", session.id, source.session.id, numbers)

    # What other processes leave for the engine

    def propose(self, session_id: str, proposal: Proposal) -> None:
        with self.database.transaction():
            self.database.insert("proposals", [(None, session_id, dump(proposal))])
            self.database.rows("UPDATE sessions SET version = version + 1 WHERE id = ?", session_id)

    def annotate(self, session_id: str, annotation: Annotation) -> Annotation:
        """Stores a changed one, or numbers and stores a new one."""
        with self.database.transaction():
            if not annotation.number:
                sql = "SELECT coalesce(max(number), 0) + 1 FROM annotations WHERE session = ?"
                annotation = replace(annotation, number=self.database.rows(sql, session_id)[0][0])
            self.database.rows(
                "INSERT OR REPLACE INTO annotations VALUES (?, ?, ?, ?)",
                *(session_id, annotation.number, annotation.anchor, dump(annotation)),
            )
            self.database.rows("UPDATE sessions SET version = version + 1 WHERE id = ?", session_id)
        return annotation

    def set_setting(self, session_id: str, name: str, value: str | None) -> None:
        self.database.rows(
            "UPDATE sessions SET settings = json_patch(settings, ?), version = version + 1 "
            "WHERE id = ?",
            *(dump({name: value}), session_id),
        )

    def update_summaries(self, session_id: str, summaries: Sequence[Summary]) -> None:
        # A try that came to nothing must not erase what another has written meanwhile.
        sql = (
            "UPDATE summaries SET summary = ?1 WHERE session = ?2 AND number = ?3 AND "
            "(json_extract(?1, '$.written') != '' OR json_extract(summary, '$.written') = '')"
        )
        with self.database.transaction():
            for summary in summaries:
                self.database.rows(sql, dump(summary), session_id, summary.number)
            self.database.rows("UPDATE sessions SET version = version + 1 WHERE id = ?", session_id)

    def lease(self, session_id: str, work: str, expires: float, unless_after: float = inf) -> bool:
        """Takes, renews or ends a lease, unless one is held that runs past `unless_after`."""
        sql = (
            "INSERT INTO leases VALUES (?1, ?2, ?3) "
            "ON CONFLICT DO UPDATE SET expires = ?3 WHERE expires <= ?4 RETURNING 1"
        )
        return bool(self.database.rows(sql, session_id, work, expires, unless_after))

    # Events

    def add_event(self, session_id: str, event: Event, now: float) -> None:
        detail = dump(bounded(event.detail))
        self.database.insert("events", [(None, session_id, now, event.kind, detail)])

    def events(self, session_id: str, kinds: Sequence[str]) -> Iterator[Event]:
        """The oldest first."""
        sql = f"SELECT kind, detail, time FROM events WHERE session = ? AND kind {_IN_LIST}"
        for kind, detail, time in self.database.rows(f"{sql} ORDER BY id", session_id, dump(kinds)):
            yield Event(kind, json.loads(detail), time)

    # What is known of models and projects

    def model_facts(self, upstream: str, model: str, now: float) -> dict[str, float]:
        sql = "SELECT fact, value FROM models WHERE upstream = ? AND model = ? AND expires > ?"
        return dict(self.database.rows(sql, upstream, encodable(model), now))

    def learn(self, upstream: str, model: str, fact: str, value: float, expires: float) -> None:
        sql = "INSERT OR REPLACE INTO models VALUES (?, ?, ?, ?, ?)"
        self.database.rows(sql, upstream, encodable(model), fact, value, expires)

    def fingerprint(self, folder: str, now: float) -> Json | None:
        sql = "SELECT fingerprint FROM projects WHERE folder = ? AND expires > ?"
        found = self.database.rows(sql, folder, now)
        return json.loads(found[0][0]) if found else None

    def save_fingerprint(self, folder: str, fingerprint: object, expires: float) -> None:
        sql = "INSERT OR REPLACE INTO projects VALUES (?, ?, ?)"
        self.database.rows(sql, folder, dump(fingerprint), expires)
