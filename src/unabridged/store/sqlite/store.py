"""Reading and writing sessions. `interface.py` says what each method promises."""

import json
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote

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
from unabridged.store.errors import Conflict
from unabridged.store.events import Event
from unabridged.store.log import Changes, Log
from unabridged.store.records import BodyRow, Content, MessageRow, ModelFact, Proposal, Session
from unabridged.store.sqlite.contents import WITH_CONTENTS, save_contents
from unabridged.store.sqlite.database import FILE_NAME, USERS, Database
from unabridged.store.sqlite.outline import SqliteOutline
from unabridged.store.sqlite.packing import unpacked
from unabridged.store.sqlite.rules import SqliteRules
from unabridged.store.sqlite.search import SqliteSearch
from unabridged.store.sqlite.tokens import SqliteTokens
from unabridged.store.sqlite.transfer import SqliteTransfer
from unabridged.store.sqlite.upkeep import SqliteUpkeep

T = TypeVar("T")
E = TypeVar("E", bound=Event)

_PLAIN_COLUMNS = (
    *("id", "parent", "host", "project", "started_in"),
    *("created", "updated", "version", "tip", "inherited"),
)
_SESSION = ", ".join((*_PLAIN_COLUMNS, "settings", "last_turn"))
_BODY = "message, variant, digest, tokens, bound_tokens, made_under"
_CONTENT = ", ".join(Content._fields)
_MESSAGE = ", ".join(MessageRow._fields)
_IN_LIST = "IN (SELECT value FROM json_each(?))"
_RECENT_SESSIONS = 100
_RECENT = f"(SELECT id, tip, updated FROM sessions ORDER BY updated DESC LIMIT {_RECENT_SESSIONS})"
_MESSAGE_OF_M = ", ".join(f"m.{name}" for name in MessageRow._fields)


class SqliteStore:
    is_shared = False

    def __init__(self, folder: Path | None) -> None:
        self.database = database = Database(folder)
        self.search, self.outline = SqliteSearch(database), SqliteOutline(database)
        self.transfer, self.upkeep = SqliteTransfer(database), SqliteUpkeep(database)
        self.rules, self.tokens = SqliteRules(database), SqliteTokens(database)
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

    # Sessions

    def session(self, session_id: str) -> Session | None:
        return next(iter(self._sessions("WHERE id = ?", session_id)), None)

    def sessions(self) -> list[Session]:
        return self._sessions("ORDER BY updated DESC, rowid DESC")

    def _sessions(self, clause: str, *parameters: object) -> list[Session]:
        found = self.database.rows(f"SELECT {_SESSION} FROM sessions {clause}", *parameters)
        return [
            load_session(
                dict(zip(_PLAIN_COLUMNS, plain, strict=True))
                | {"settings": json.loads(settings), "last_turn": json.loads(last_turn)}
            )
            for *plain, settings, last_turn in found
        ]

    def version(self, session_id: str) -> int:
        # A turn trusts its cached log on the strength of this answer.
        sql = "SELECT version FROM sessions WHERE id = ?"
        return self.database.value(sql, session_id, check_files=True) or 0

    def counts(self, session_id: str) -> dict[str, int]:
        sql = "SELECT count(*) FROM {} WHERE session = ?"
        tables = ("messages", "revisions", "summaries", "patches", "proposals")
        return {name: self.database.value(sql.format(name), session_id) for name in tables}

    def holding(self, identity: str) -> Iterator[tuple[Session, MessageRow]]:
        # Thousands can share a message, so the recent ones are tried before all are sorted.
        shared = "SELECT count(*) FROM (SELECT 1 FROM identities WHERE identity = ? LIMIT ?)"
        if self.database.value(shared, identity, _RECENT_SESSIONS) == _RECENT_SESSIONS:
            yield from self._holders(f"{_RECENT} s CROSS JOIN identities i", identity)
        yield from self._holders("identities i CROSS JOIN sessions s", identity)

    def unanswered(self, identity: str, *, had_reply: bool) -> Iterator[Session]:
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
        if known and known.session.version == self.version(session_id) != 0:
            return known
        with self.database.transaction(write=False):
            if not (session := self.session(session_id)):
                return None
            if not (known and self._only_grew(known, session)):
                known = Log(replace(session, version=-1))
            return self._caught_up(known, session)

    def _only_grew(self, known: Log, session: Session) -> bool:
        """Not so if rows have been taken back or replaced, or a backup has been put in place."""
        newest = known.messages.get(known.newest)
        sql = (
            "SELECT 1 FROM sessions JOIN messages m ON session = id "
            "WHERE id = ?1 AND rewritten <= ?2 AND version > ?2 AND number = ?3 AND m.created = ?4"
        )
        facts = session.id, known.session.version, known.newest, newest and newest.created
        return bool(self.database.rows(sql, *facts))

    def _caught_up(self, known: Log, session: Session) -> Log:
        def select(columns: str, table: str, rest: str, *more: object) -> list[Any]:
            sql = f"SELECT {columns} FROM {table} WHERE session = ? {rest}"
            return self.database.rows(sql, session.id, *more)

        def stored(kind: type[T], column: str, table: str, after: int = 0) -> list[T]:
            found = select(column, table, "AND number > ? ORDER BY number", after)
            return [parse(kind, text) for (text,) in found]

        changes = Changes(session)
        touched = select(_MESSAGE, "messages", "AND touched > ?", known.session.version)
        changes.messages = sorted(MessageRow(*row) for row in touched)
        if touched:
            of_these = f"AND message {_IN_LIST}", dump([row.number for row in changes.messages])
            changes.identities = dict(select("identity, message", "identities", *of_these))
            bodies = sorted(BodyRow(*row) for row in select(_BODY, "bodies", *of_these))
            changes.bodies = dict.fromkeys(bodies, session.id)
            for number, patch in select("message, patch", "patches", *of_these):
                changes.patches.append((number, parse(Patch, patch)))
        newest = known.revisions[-1].number if known.revisions else 0
        changes.revisions = stored(Revision, "revision", "revisions", newest)
        proposals = select("id, proposal", "proposals", "ORDER BY id")
        return replace(
            known.after(changes),
            summaries=stored(Summary, "summary", "summaries"),
            proposals={id: parse(Proposal, text) for id, text in proposals},
            annotations=stored(Annotation, "annotation", "annotations"),
        )

    def content(self, session_id: str, number: int, variant: int) -> Content | None:
        found = self.database.rows(
            f"SELECT {_CONTENT} FROM {WITH_CONTENTS} "
            "WHERE session = ? AND message = ? AND variant = ?",
            *(session_id, number, variant),
        )
        return next((Content(name, text, unpacked(wire)) for name, text, wire in found), None)

    def commit(self, version: int, changes: Changes) -> int:
        name, now = changes.session.id, changes.session.updated

        def insert(table: str, columns: str, rows: Iterable[Iterable[object]]) -> None:
            self.database.insert(table, f"session, {columns}", [(name, *row) for row in rows])

        with self.database.transaction():
            version = self._save_session(version, changes.session)
            insert("identities", "identity, message", changes.identities.items())
            insert("messages", f"touched, {_MESSAGE}", [(version, *m) for m in changes.messages])
            self._save_bodies(name, changes.bodies)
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

    def _save_session(self, version: int, session: Session) -> int:
        # From the clock, so that a session which is begun again repeats no version of the old one.
        new = replace(session, version=max(version + 1, time.time_ns()))
        state = dump(session_state(new))
        if version:
            saved = self.database.rows(
                "UPDATE sessions SET version = ?, updated = ?, tip = ?, last_turn = ? "
                "WHERE id = ? AND version = ? RETURNING 1",
                *(new.version, new.updated, new.tip, state, new.id, version),
            )
        else:
            saved = self.database.rows(
                f"INSERT INTO sessions ({_SESSION}, rewritten) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1",
                *[getattr(new, name) for name in _PLAIN_COLUMNS],
                *(dump(new.settings), state, new.version),
            )
        if not saved:
            raise Conflict(session.id)
        return new.version

    def _save_bodies(self, session_id: str, bodies: Mapping[BodyRow, Content | str]) -> None:
        new = {row: each for row, each in bodies.items() if isinstance(each, Content)}
        contents = dict(zip(new, save_contents(self.database, list(new.values())), strict=True))
        for row, source in bodies.items():
            if isinstance(source, str):
                contents[row] = self.database.value(
                    "SELECT content FROM bodies "
                    "WHERE session = ? AND message = ? AND variant = ? AND digest = ?",
                    *(source, row.message, row.variant, row.body_hash),
                )
                if not contents[row]:
                    raise Conflict(source)
        rows = [(session_id, *row, content) for row, content in contents.items()]
        self.database.insert("bodies", f"session, {_BODY}, content", rows)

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
            delete("bodies", "message, variant", [(b.message, b.variant) for b in changes.bodies])
            delete("patches", "message, binds", [(n, p.binds) for n, p in changes.patches])
            delete("revisions", "number", [(each.number,) for each in changes.revisions])
            delete("summaries", "number", [(each.number,) for each in changes.summaries])
            now = changes.session.updated
            events = [(each.KIND, now, dump(event_detail(each))) for each in changes.events]
            delete("events", "kind, time, detail", events)
            self.database.rows(
                f"UPDATE messages SET provisional = 1 WHERE session = ? AND number {_IN_LIST}",
                *(name, dump(changes.confirmed)),
            )
            waiting = [(id, name, dump(before.proposals[id])) for id in changes.settled]
            self.database.insert("proposals", "id, session, proposal", waiting)

    # What other processes leave for the engine

    def propose(self, session_id: str, proposal: Proposal) -> None:
        with self.database.transaction():
            self.database.insert("proposals", "session, proposal", [(session_id, dump(proposal))])
            self.database.rows("UPDATE sessions SET version = version + 1 WHERE id = ?", session_id)

    def annotate(self, session_id: str, annotation: Annotation) -> Annotation:
        with self.database.transaction():
            if not annotation.number:
                sql = "SELECT coalesce(max(number), 0) + 1 FROM annotations WHERE session = ?"
                annotation = replace(annotation, number=self.database.value(sql, session_id))
            self.database.rows(
                "INSERT OR REPLACE INTO annotations (session, number, anchor, annotation) "
                "VALUES (?, ?, ?, ?)",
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
        sql = (
            "INSERT INTO leases (session, work, expires) VALUES (?1, ?2, ?3) "
            "ON CONFLICT DO UPDATE SET expires = ?3 WHERE expires <= ?4 RETURNING 1"
        )
        return bool(self.database.rows(sql, session_id, work, expires, unless_after))

    # Events

    def add_event(self, session_id: str, event: Event, now: float) -> None:
        row = session_id, now, event.KIND, dump(event_detail(event))
        self.database.insert("events", "session, time, kind, detail", [row])

    def events(self, session_id: str, *kinds: type[E]) -> list[E]:
        by_name = {kind.KIND: kind for kind in kinds}
        sql = f"SELECT kind, detail, time FROM events WHERE session = ? AND kind {_IN_LIST}"
        found = self.database.rows(f"{sql} ORDER BY id", session_id, dump(list(by_name)))
        return [load_event(by_name[name], json.loads(detail), at) for name, detail, at in found]

    def active_since(self, start: float) -> set[str]:
        reply = "iif(kind = 'charge' AND json_valid(detail), json_extract(detail, '$.reply'), NULL)"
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
        sql = f"INSERT OR REPLACE INTO models ({', '.join(fact._fields)}) VALUES (?, ?, ?, ?, ?)"
        self.database.rows(sql, *fact)
