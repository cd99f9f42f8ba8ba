"""What commands and background work leave for a session's next turn."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import inf

from unabridged.core.editing.annotations import Annotation
from unabridged.core.summaries.tree import Summary
from unabridged.store.codec import (
    dump,
)
from unabridged.store.records import Proposal
from unabridged.store.sql.database import Database, Whole, replacing


class SqlBetweenTurns:
    database: Database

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
