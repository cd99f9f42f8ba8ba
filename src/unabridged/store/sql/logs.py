"""What a turn reads and writes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from unabridged.core.editing.annotations import Annotation
from unabridged.core.model.view import Patch, Revision
from unabridged.core.summaries.tree import Summary
from unabridged.store.codec import (
    dump,
    event_detail,
    parse,
    session_state,
)
from unabridged.store.errors import Conflict, StoreError
from unabridged.store.log import Changes, Log
from unabridged.store.records import BodyRow, Content, MessageRow, Proposal, Session
from unabridged.store.sql.contents import BODY, CONTENT_OF_BODY, as_text, save_bodies
from unabridged.store.sql.database import Statement, Whole, among
from unabridged.store.sql.observations import SqlObservations
from unabridged.store.sql.packing import unpacked
from unabridged.store.sql.sessions import PLAIN_COLUMNS, SESSION, SqlSessions, session_of

_CONTENT = ", ".join(Content._fields)
_MESSAGE = ", ".join(MessageRow._fields)
_TOUCHED = "FROM messages WHERE session = ?1 AND touched > ?2"
# The first test spares a scan of the session when no message has changed.
_OF_TOUCHED = (
    f"EXISTS (SELECT 1 {_TOUCHED}) AND session = ?1 AND message IN (SELECT number {_TOUCHED})"
)


class SqlLogs(SqlSessions, SqlObservations):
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
                (f"SELECT {SESSION} FROM sessions WHERE id = ?", [session_id]),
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
        session = session_of(sessions[0])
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
            plain = [getattr(new, name) for name in PLAIN_COLUMNS]
            row = *plain, dump(new.settings), state, new.version
            ending = "ON CONFLICT DO NOTHING RETURNING 1"
            saved = self.database.insert("sessions", f"{SESSION}, rewritten", [row], ending)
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
