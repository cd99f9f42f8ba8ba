"""Reading and writing sessions. `interface.py` says what each method promises."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from typing import Any, TypeVar

from unabridged.core.editing.annotations import Annotation
from unabridged.core.model.view import Patch, Revision
from unabridged.core.summaries.tree import Summary
from unabridged.store.codec import (
    dump,
    event_detail,
    load_event,
    load_session,
    parse,
    session_state,
)
from unabridged.store.errors import Conflict, StoreError
from unabridged.store.events import Event
from unabridged.store.log import Changes, Log
from unabridged.store.records import BodyRow, Content, MessageRow, ModelFact, Proposal, Session
from unabridged.store.sql.contents import BODY, CONTENT_OF_BODY, as_text, save_bodies
from unabridged.store.sql.database import Database, Statement, Whole, among, replacing
from unabridged.store.sql.packing import unpacked

E = TypeVar("E", bound=Event)

_PLAIN_COLUMNS = (
    *("id", "parent", "host", "project", "started_in"),
    *("created", "updated", "version", "tip", "inherited"),
)
_SESSION = ", ".join((*_PLAIN_COLUMNS, "settings", "last_turn"))
_CONTENT = ", ".join(Content._fields)
_MESSAGE = ", ".join(MessageRow._fields)
_RECENT_SESSIONS = 100
_RECENT = (
    "(SELECT id, tip, updated FROM sessions WHERE updated IS NOT NULL "
    f"ORDER BY updated DESC LIMIT {_RECENT_SESSIONS})"
)
_MESSAGE_OF_M = ", ".join(f"m.{name}" for name in MessageRow._fields)
_TOUCHED = "FROM messages WHERE session = ?1 AND touched > ?2"
# The first test spares a scan of the session when no message has changed.
_OF_TOUCHED = (
    f"EXISTS (SELECT 1 {_TOUCHED}) AND session = ?1 AND message IN (SELECT number {_TOUCHED})"
)


class SqlSessions:
    def __init__(self, database: Database) -> None:
        self.database = database

    # Sessions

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
        found = self.database.rows(f"SELECT {_SESSION} FROM sessions {clause}", *parameters)
        return list(map(_session, found))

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

    # The log

    def log(self, session_id: str, known: Log | None = None) -> Log | None:
        if known and known.session.version == self.version(session_id) != 0:
            return known
        since = session_id, known.session.version if known else -1
        revised = session_id, known.revisions[-1].number if known and known.revisions else 0
        newest = known.messages.get(known.newest) if known else None

        def select(columns: str, table: str, rest: str, given: Sequence[object]) -> Statement:
            return f"SELECT {columns} FROM {table} WHERE session = ?1 {rest}", given

        sessions, only_grew, *changed = self.database.read_together(
            [
                (f"SELECT {_SESSION} FROM sessions WHERE id = ?", [session_id]),
                # Not so if rows have been taken back or replaced, or a backup has been restored.
                (
                    "SELECT 1 FROM sessions JOIN messages m ON session = id WHERE id = ?1 "
                    "AND rewritten <= ?2 AND version > ?2 AND number = ?3 AND m.created = ?4",
                    (*since, newest and newest.number, newest and newest.created),
                ),
                (f"SELECT {_MESSAGE} {_TOUCHED}", since),
                (f"SELECT identity, message FROM identities WHERE {_OF_TOUCHED}", since),
                (f"SELECT {BODY} FROM bodies WHERE {_OF_TOUCHED}", since),
                (
                    f"SELECT message, patch FROM patches WHERE {_OF_TOUCHED} ORDER BY 1, binds",
                    since,
                ),
                select("revision", "revisions", "AND number > ?2 ORDER BY number", revised),
                select(
                    "number, summary", "summaries", f"AND {self.database.changed_summaries}", since
                ),
                select("id, proposal", "proposals", "ORDER BY id", [session_id]),
                select("annotation", "annotations", "ORDER BY number", [session_id]),
            ]
        )
        if not sessions:
            return None
        if known and not only_grew:
            return self.log(session_id)
        session = _session(sessions[0])
        return _caught_up(known or Log(session), session, changed)

    def content(self, session_id: str, number: int, variant: int) -> Content | None:
        found = self.database.rows(
            f"SELECT {_CONTENT} FROM {CONTENT_OF_BODY}",
            *(session_id, number, variant),
        )
        return next(
            (Content(name, as_text(text), unpacked(wire)) for name, text, wire in found), None
        )

    def commit(self, version: int, changes: Changes) -> int:
        name, now = changes.session.id, changes.session.updated

        def insert(table: str, columns: str, rows: Iterable[Iterable[object]]) -> None:
            self.database.insert(table, f"session, {columns}", [(name, *row) for row in rows])

        with self._racing(name):
            version = self._save_session(version, changes.session)
            insert("identities", "identity, message", changes.identities.items())
            insert("messages", f"touched, {_MESSAGE}", [(version, *m) for m in changes.messages])
            save_bodies(self.database, name, changes.bodies)
            patches = [(number, each.binds, dump(each)) for number, each in changes.patches]
            insert("patches", "message, binds, patch", patches)
            self._touch_earlier_messages(version, changes)
            revisions = [(each.number, each.tip, dump(each), now) for each in changes.revisions]
            insert("revisions", "number, tip, revision, created", revisions)
            summaries = [(each.number, each.last, dump(each)) for each in changes.summaries]
            insert("summaries", "number, last, summary", summaries)
            annotations = [(each.number, each.anchor, dump(each)) for each in changes.annotations]
            insert("annotations", "number, anchor, annotation", annotations)
            for event in changes.events:
                self.add_event(name, event, event.time or now)
            for proposal in changes.settled:
                self.database.rows("DELETE FROM proposals WHERE id = ?", proposal)
            for fact in changes.model_facts:
                self.learn(fact)
        return version

    @contextmanager
    def _racing(self, session_id: str) -> Iterator[None]:
        """A transaction whose caller can plan again."""
        try:
            with self.database.transaction():
                yield
        except StoreError as error:
            if error.code in self.database.races:
                raise Conflict(session_id) from error
            raise

    def _save_session(self, version: int, session: Session) -> int:
        new = replace(session, version=self.database.version_after(version))
        state = dump(session_state(new))
        if version:
            saved = self.database.rows(
                "UPDATE sessions SET version = ?, updated = ?, tip = ?, last_turn = ? "
                "WHERE id = ? AND version = ? RETURNING 1",
                *(new.version, new.updated, new.tip, Whole(state), new.id, version),
            )
        else:
            plain = [getattr(new, name) for name in _PLAIN_COLUMNS]
            row = *plain, dump(new.settings), state, new.version
            ending = "ON CONFLICT DO NOTHING RETURNING 1"
            saved = self.database.insert("sessions", f"{_SESSION}, rewritten", [row], ending)
        if not saved:
            raise Conflict(session.id)
        return new.version

    def _touch_earlier_messages(self, version: int, changes: Changes) -> None:
        attached = {*changes.confirmed, *changes.identities.values()}
        attached |= {row.message for row in changes.bodies} | {n for n, _ in changes.patches}
        if earlier := attached - {row.number for row in changes.messages}:
            self.database.rows(
                f"UPDATE messages SET touched = ?, provisional = provisional AND NOT number "
                f"{among()} WHERE session = ? AND number {among()}",
                *(version, changes.confirmed, changes.session.id, list(earlier)),
            )

    def take_back(self, version: int, changes: Changes, before: Log) -> None:
        name = changes.session.id

        def delete(table: str, columns: str, keys: Iterable[Sequence[object]]) -> None:
            for key in keys:
                marks = ", ".join("?" * len(key))
                sql = f"DELETE FROM {table} WHERE session = ? AND ({columns}) = ({marks})"
                self.database.rows(sql, name, *key)

        with self._racing(name):
            self._save_session(version, before.session)
            if not before.session.version:
                self.database.rows("DELETE FROM sessions WHERE id = ?", name)
                return
            self.database.rows("UPDATE sessions SET rewritten = version WHERE id = ?", name)
            delete("identities", "identity", [(each,) for each in changes.identities])
            delete("messages", "number", [(row.number,) for row in changes.messages])
            delete("bodies", "message, variant", [(b.message, b.variant) for b in changes.bodies])
            delete("patches", "message, binds", [(n, p.binds) for n, p in changes.patches])
            delete("revisions", "number", [(each.number,) for each in changes.revisions])
            delete("summaries", "number", [(each.number,) for each in changes.summaries])
            now = changes.session.updated
            events = [(each.KIND, now, Whole(dump(event_detail(each)))) for each in changes.events]
            delete("events", "kind, time, detail", events)
            self.database.rows(
                f"UPDATE messages SET provisional = TRUE WHERE session = ? AND number {among()}",
                *(name, changes.confirmed),
            )
            waiting = [(id, name, dump(before.proposals[id])) for id in changes.settled]
            self.database.insert("proposals", "id, session, proposal", waiting)

    # What other processes leave for the engine

    @contextmanager
    def _between_turns(self, session_id: str) -> Iterator[None]:
        """The version moves first, which keeps the session's other writers out."""
        with self.database.transaction():
            self.database.rows("UPDATE sessions SET version = version + 1 WHERE id = ?", session_id)
            yield

    def propose(self, session_id: str, proposal: Proposal) -> None:
        with self._between_turns(session_id):
            self.database.insert("proposals", "session, proposal", [(session_id, dump(proposal))])

    def annotate(self, session_id: str, annotation: Annotation) -> Annotation:
        with self._between_turns(session_id):
            if not annotation.number:
                sql = "SELECT coalesce(max(number), 0) + 1 FROM annotations WHERE session = ?"
                annotation = replace(annotation, number=self.database.value(sql, session_id))
            self.database.insert(
                "annotations",
                "session, number, anchor, annotation",
                [(session_id, annotation.number, annotation.anchor, dump(annotation))],
                replacing("session, number", "anchor", "annotation"),
            )
        return annotation

    def set_setting(self, session_id: str, name: str, value: str | None) -> None:
        with self._between_turns(session_id):
            stored = self.database.value("SELECT settings FROM sessions WHERE id = ?", session_id)
            settings = json.loads(stored or "{}") | {name: value}
            if value is None:
                del settings[name]
            sql = "UPDATE sessions SET settings = ? WHERE id = ?"
            self.database.rows(sql, Whole(dump(settings)), session_id)

    def update_summaries(self, session_id: str, summaries: Sequence[Summary]) -> None:
        # A try that came to nothing must not erase what another has written meanwhile.
        sql = (
            "UPDATE summaries SET summary = ? WHERE session = ? AND number = ? "
            "AND (? OR json_extract(summary, '$.written') = '')"
        )
        with self._between_turns(session_id):
            for each in summaries:
                self.database.rows(
                    sql, Whole(dump(each)), session_id, each.number, bool(each.written)
                )

    def lease(self, session_id: str, work: str, expires: float, unless_after: float = inf) -> bool:
        sql = (
            "INSERT INTO leases (session, work, expires) VALUES (?1, ?2, ?3) "
            f"{replacing('session, work', 'expires')} WHERE leases.expires <= ?4 RETURNING 1"
        )
        return bool(self.database.rows(sql, session_id, work, expires, unless_after))

    # Events

    def add_event(self, session_id: str, event: Event, now: float) -> None:
        row = session_id, now, event.KIND, dump(event_detail(event))
        self.database.insert("events", "session, time, kind, detail", [row])

    def events(self, session_id: str, *kinds: type[E]) -> list[E]:
        by_name = {kind.KIND: kind for kind in kinds}
        sql = f"SELECT kind, detail, time FROM events WHERE session = ? AND kind {among()}"
        found = self.database.rows(f"{sql} ORDER BY id", session_id, list(by_name))
        return [load_event(by_name[name], json.loads(detail), at) for name, detail, at in found]

    def active_since(self, start: float) -> set[str]:
        reply = (
            "CASE WHEN kind = 'charge' AND json_valid(detail) "
            "THEN json_extract(detail, '$.reply') END"
        )
        sql = (
            "SELECT DISTINCT session FROM events WHERE time >= ?1 "
            f"OR {reply} IN (SELECT {reply} FROM events WHERE time >= ?1)"
        )
        return {name for (name,) in self.database.rows(sql, start)}

    # What is known of models

    def model_facts(self, upstream: str, model: str, now: float) -> dict[str, float]:
        sql = "SELECT fact, value FROM models WHERE upstream = ? AND model = ? AND expires > ?"
        return dict(self.database.rows(sql, upstream, model, now))

    def learn(self, fact: ModelFact) -> None:
        ending = replacing("upstream, model, fact", "value", "expires")
        self.database.insert("models", ", ".join(fact._fields), [fact], ending)


def _session(row: Sequence[Any]) -> Session:
    *plain, settings, last_turn = row
    return load_session(
        dict(zip(_PLAIN_COLUMNS, plain, strict=True))
        | {"settings": json.loads(settings), "last_turn": json.loads(last_turn)}
    )


def _caught_up(known: Log, session: Session, changed: Sequence[list[Any]]) -> Log:
    messages, identities, bodies, patches, revisions, summaries, proposals, annotations = changed
    changes = Changes(
        session,
        identities=dict(identities),
        messages=sorted(MessageRow(*row) for row in messages),
        bodies=dict.fromkeys(sorted(BodyRow(*row) for row in bodies), session.id),
        patches=[(number, parse(Patch, text)) for number, text in patches],
        revisions=[parse(Revision, text) for (text,) in revisions],
    )
    by_number = {each.number: each for each in known.summaries}
    by_number |= {number: parse(Summary, text) for number, text in summaries}
    return replace(
        known.after(changes),
        summaries=[by_number[number] for number in sorted(by_number)],
        proposals={id: parse(Proposal, text) for id, text in proposals},
        annotations=[parse(Annotation, text) for (text,) in annotations],
    )
