"""Reading and writing sessions."""

import json
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from math import inf
from pathlib import Path
from typing import Any

from unabridged.core.editing.annotations import Annotation
from unabridged.core.model.messages import Json, stable_hash
from unabridged.core.summaries.tree import Summary
from unabridged.core.text import encodable
from unabridged.store import rows
from unabridged.store.database import FILE_NAME, USERS, Database
from unabridged.store.log import Changes, Log
from unabridged.store.rows import (
    BodyRow,
    Content,
    Event,
    MessageRow,
    ModelFact,
    Proposal,
    Session,
    bounded,
    dump,
)

_BODY = ", ".join(BodyRow._fields)
_MESSAGE = ", ".join(MessageRow._fields)
_IN_LIST = "IN (SELECT value FROM json_each(?))"
_RECENT_SESSIONS = 100
_RECENT = f"(SELECT id, tip, updated FROM sessions ORDER BY updated DESC LIMIT {_RECENT_SESSIONS})"
_MESSAGE_OF_M = ", ".join(f"m.{name}" for name in MessageRow._fields)


class Conflict(Exception):
    """Another process wrote to the session after it was read."""


class Store:
    def __init__(self, folder: Path | None) -> None:
        self.database = Database(folder)
        self._folder, self._lock = folder, threading.Lock()
        self._of_users: dict[str, Store] = {}

    @classmethod
    def existing(cls, folder: Path) -> "Store":
        """For look-ups, which must create nothing: an empty store stands in for a missing one."""
        return cls(folder if (folder / FILE_NAME).exists() else None)

    def of_user(self, user: str) -> "Store":
        """Each user of a shared proxy has a database of their own. The local user has no name."""
        if not user:
            return self
        with self._lock:
            if user not in self._of_users:
                folder = self._folder / USERS / stable_hash(user) if self._folder else None
                self._of_users[user] = Store(folder)
            return self._of_users[user]

    def close(self) -> None:
        for store in (self, *self._of_users.values()):
            store.database.close()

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

    def holding(self, identity: str) -> Iterator[tuple[Session, MessageRow]]:
        """The sessions with this message: first those that end in it, then the latest."""
        # Thousands can share a message, so the recent ones are tried before all are sorted.
        shared = "SELECT count(*) FROM (SELECT 1 FROM identities WHERE identity = ? LIMIT ?)"
        if self.database.rows(shared, identity, _RECENT_SESSIONS)[0][0] == _RECENT_SESSIONS:
            yield from self._holders(f"{_RECENT} s CROSS JOIN identities i", identity)
        yield from self._holders("identities i CROSS JOIN sessions s", identity)

    def unanswered(self, identity: str, *, had_reply: bool) -> Iterator[Session]:
        """Recent sessions with this message, to which the host has sent back no reply.

        Without `had_reply`, only those to which the provider has given none.
        """
        replies = "SELECT 1 FROM messages r WHERE r.session = id AND r.role = 'assistant'"
        none = f"NOT EXISTS ({replies} AND NOT (r.provisional AND {had_reply:d}))"
        source = f"{_RECENT} s CROSS JOIN identities i"
        return (session for session, _ in self._holders(source, identity, none))

    def _holders(
        self, source: str, identity: str, condition: str = "TRUE"
    ) -> Iterator[tuple[Session, MessageRow]]:
        found = self.database.rows(
            f"SELECT id, {_MESSAGE_OF_M} FROM {source} "
            "CROSS JOIN messages m ON m.session = id AND number = message "
            f"WHERE i.session = id AND identity = ? AND {condition} "
            "ORDER BY tip = message DESC, updated DESC",
            identity,
        )
        return self._with_sessions(found)

    def holding_key(self, key: str) -> Iterator[tuple[Session, MessageRow]]:
        """The sessions with a message of these words, wherever it stands. The latest first."""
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

    def log(self, session_id: str, known: Log | None = None) -> Log | None:
        """Given an earlier snapshot, it reads only the messages that have changed since."""
        if known and known.session.version == self.version(session_id) != 0:
            return known
        with self.database.transaction(write=False):
            found = self.database.rows("SELECT * FROM sessions WHERE id = ?", session_id)
            if not found:
                return None
            session, rewritten = rows.load_session(found[0]), found[0][-1]
            if not (
                known and rewritten <= known.session.version and self._grew_from(known, session)
            ):
                known = Log(replace(session, version=-1))
            return self._caught_up(known, session)

    def _grew_from(self, known: Log, session: Session) -> bool:
        """Not so if the store has been put back from a backup."""
        sql = "SELECT created FROM messages WHERE session = ? AND number = ?"
        newest = known.messages.get(known.newest)
        found = self.database.rows(sql, session.id, known.newest)
        return known.session.version < session.version and found == [(newest and newest.created,)]

    def _caught_up(self, known: Log, session: Session) -> Log:
        def select(columns: str, table: str, rest: str, *more: object) -> list[Any]:
            sql = f"SELECT {columns} FROM {table} WHERE session = ? {rest}"
            return self.database.rows(sql, session.id, *more)

        def stored(column: str, table: str, after: int = 0) -> list[Json]:
            found = select(column, table, "AND number > ? ORDER BY number", after)
            return [json.loads(text) for (text,) in found]

        changes = Changes(session)
        touched = select(_MESSAGE, "messages", "AND touched > ?", known.session.version)
        changes.messages = sorted(MessageRow(*row) for row in touched)
        if touched:
            of_these = f"AND message {_IN_LIST}", dump([row.number for row in changes.messages])
            changes.identities = dict(select("identity, message", "identities", *of_these))
            bodies = sorted(BodyRow(*row) for row in select(_BODY, "bodies", *of_these))
            changes.bodies = dict.fromkeys(bodies, session.id)
            for number, patch in select("message, patch", "patches", *of_these):
                changes.patches.append((number, rows.load_patch(json.loads(patch))))
        newest = known.revisions[-1].number if known.revisions else 0
        changes.revisions = list(map(rows.load_revision, stored("revision", "revisions", newest)))
        proposals = select("id, proposal", "proposals", "ORDER BY id")
        return replace(
            known.after(changes),
            summaries=list(map(rows.load_summary, stored("summary", "summaries"))),
            proposals={id: Proposal(**json.loads(text)) for id, text in proposals},
            annotations=[Annotation(**each) for each in stored("annotation", "annotations")],
        )

    def content(self, session_id: str, number: int, variant: int) -> Content | None:
        found = self.database.rows(
            "SELECT protocol, text, wire FROM bodies "
            "WHERE session = ? AND message = ? AND variant = ?",
            *(session_id, number, variant),
        )
        return Content(*found[0]) if found else None

    def commit(self, version: int, changes: Changes) -> int:
        """All or nothing, and only if the session still has `version`. Returns its new one."""
        database, name, now = self.database, changes.session.id, changes.session.updated
        with database.transaction():
            version = self._save_session(version, changes.session)
            database.insert("identities", [(name, *each) for each in changes.identities.items()])
            database.insert("messages", [(name, *row, version) for row in changes.messages])
            self._save_bodies(name, changes.bodies)
            database.insert("patches", [(name, n, p.binds, dump(p)) for n, p in changes.patches])
            self._touch_earlier_messages(version, changes)
            database.insert(
                "revisions", [(name, r.number, r.tip, dump(r), now) for r in changes.revisions]
            )
            database.insert(
                "summaries", [(name, s.number, s.last, dump(s)) for s in changes.summaries]
            )
            database.insert(
                "annotations", [(name, a.number, a.anchor, dump(a)) for a in changes.annotations]
            )
            for event in changes.events:
                self.add_event(name, event, now)
            for proposal in changes.settled:
                database.rows("DELETE FROM proposals WHERE id = ?", proposal)
            for fact in changes.model_facts:
                self.learn(fact)
        return version

    def _save_session(self, version: int, session: Session) -> int:
        # From the clock, so that a session which is begun again repeats no version of the old one.
        new = replace(session, version=max(version + 1, time.time_ns()))
        if version:
            saved = self.database.rows(
                "UPDATE sessions SET version = ?, updated = ?, tip = ?, last_turn = ? "
                "WHERE id = ? AND version = ? RETURNING 1",
                *(new.version, new.updated, new.tip, rows.dump_state(new), new.id, version),
            )
        else:
            saved = self.database.rows(
                "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?8) "
                "ON CONFLICT DO NOTHING RETURNING 1",
                *[getattr(new, each.name) for each in fields(new)[:10]],
                *(dump(new.settings), rows.dump_state(new)),
            )
        if not saved:
            raise Conflict(session.id)
        return new.version

    def _save_bodies(self, session_id: str, bodies: Mapping[BodyRow, Content | str]) -> None:
        new = []
        for row, content in bodies.items():
            if isinstance(content, Content):
                new.append((None, session_id, *row, *content))
            elif not self.database.rows(
                f"INSERT INTO bodies SELECT NULL, ?, {_BODY}, protocol, text, wire FROM bodies "
                "WHERE session = ? AND message = ? AND variant = ? AND digest = ? RETURNING 1",
                *(session_id, content, row.message, row.variant, row.digest),
            ):
                raise Conflict(content)
        self.database.insert("bodies", new)

    def _touch_earlier_messages(self, version: int, changes: Changes) -> None:
        attached = {*changes.confirmed, *changes.identities.values()}
        attached |= {row.message for row in changes.bodies} | {n for n, _ in changes.patches}
        if earlier := attached - {row.number for row in changes.messages}:
            self.database.rows(
                f"UPDATE messages SET touched = ?, provisional = provisional AND number NOT "
                f"{_IN_LIST} WHERE session = ? AND number {_IN_LIST}",
                *(version, dump(changes.confirmed), changes.session.id, dump(list(earlier))),
            )

    def take_back(self, version: int, changes: Changes, before: Log) -> None:
        """Undoes the commit of `changes` to `before`, if the session still has `version`."""
        name = changes.session.id

        def delete(table: str, columns: str, keys: Iterable[Sequence[object]]) -> None:
            for key in keys:
                marks = ", ".join("?" * len(key))
                sql = f"DELETE FROM {table} WHERE session = ? AND ({columns}) = ({marks})"
                self.database.rows(sql, name, *key)

        with self.database.transaction():
            self._save_session(version, before.session)
            if not before.session.version:
                self.database.rows("DELETE FROM sessions WHERE id = ?", name)
                return
            self.database.rows("UPDATE sessions SET rewritten = version WHERE id = ?", name)
            delete("identities", "identity", [(each,) for each in changes.identities])
            delete("messages", "number", [(row.number,) for row in changes.messages])
            delete("bodies", "message, variant", [row[:2] for row in changes.bodies])
            delete("patches", "message, binds", [(n, p.binds) for n, p in changes.patches])
            delete("revisions", "number", [(each.number,) for each in changes.revisions])
            delete("summaries", "number", [(each.number,) for each in changes.summaries])
            now = changes.session.updated
            events = [(each.kind, now, dump(bounded(each.detail))) for each in changes.events]
            delete("events", "kind, time, detail", events)
            self.database.rows(
                f"UPDATE messages SET provisional = 1 WHERE session = ? AND number {_IN_LIST}",
                *(name, dump(changes.confirmed)),
            )
            waiting = [(id, name, dump(before.proposals[id])) for id in changes.settled]
            self.database.insert("proposals", waiting)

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
        for kind, detail, at in self.database.rows(f"{sql} ORDER BY id", session_id, dump(kinds)):
            yield Event(kind, json.loads(detail), at)

    # What is known of models and projects

    def model_facts(self, upstream: str, model: str, now: float) -> dict[str, float]:
        sql = "SELECT fact, value FROM models WHERE upstream = ? AND model = ? AND expires > ?"
        return dict(self.database.rows(sql, upstream, encodable(model), now))

    def learn(self, fact: ModelFact) -> None:
        sql = "INSERT OR REPLACE INTO models VALUES (?, ?, ?, ?, ?)"
        self.database.rows(sql, *fact._replace(model=encodable(fact.model)))

    def fingerprint(self, folder: str, now: float) -> Json | None:
        sql = "SELECT fingerprint FROM projects WHERE folder = ? AND expires > ?"
        found = self.database.rows(sql, folder, now)
        return json.loads(found[0][0]) if found else None

    def save_fingerprint(self, folder: str, fingerprint: object, expires: float) -> None:
        sql = "INSERT OR REPLACE INTO projects VALUES (?, ?, ?)"
        self.database.rows(sql, folder, dump(fingerprint), expires)
