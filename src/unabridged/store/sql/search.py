"""The part of search that needs no text index."""

from collections.abc import Iterator, Sequence
from typing import Any

from unabridged.core.summaries.tree import Summary
from unabridged.core.text import encodable
from unabridged.store.codec import parse
from unabridged.store.search import Filter, Passage, Unindexed
from unabridged.store.sql.contents import CONTENT_OF_BODY
from unabridged.store.sql.database import Database, Whole, among
from unabridged.store.sql.packing import unpacked

# Recall's own traffic repeats what it found, so it is searched only when asked for by tool.
FILTER = (
    "?2 IN ('', role) AND created >= ?4 AND created < ?5 AND number <= ?6 AND "
    "CASE ?3 WHEN '' THEN NOT recalled ELSE instr(lower(tools), ' ' || ?3 || ' ') > 0 END"
)


def filter_values(where: Filter) -> tuple[object, ...]:
    """For `FILTER`. As in the databases, only ASCII letters are made small."""
    tool = Whole(encodable(where.tool).encode().lower().decode())
    return where.role, tool, where.since, where.until, where.last


class SqlSearch:
    def __init__(self, database: Database) -> None:
        self.database = database

    def around(self, passage: Passage, before: int, after: int) -> tuple[str, str]:
        before, length = min(before, passage.start), len(passage.text.encode())
        data = self.database.value(
            "SELECT substr(CAST(text AS BLOB), CAST(? AS INT), CAST(? AS INT)) "
            f"FROM {CONTENT_OF_BODY}",
            *(passage.start - before + 1, before + length + after),
            *(passage.session, passage.message, passage.variant),
        )
        sides = (data or b"")[:before], (data or b"")[before + length :]
        return sides[0].decode(errors="ignore"), sides[1].decode(errors="ignore")

    def unindexed(self, sessions: Sequence[str], size: int) -> Iterator[list[Unindexed]]:
        # Look-ups, since PostgreSQL could answer joins by reading all of the user's rows.
        lacking = self.database.rows(
            "SELECT DISTINCT content, coalesce((SELECT length(wire) FROM contents "
            f"WHERE id = content), 0) FROM bodies b WHERE session {among()} AND CASE "
            "WHEN (SELECT 1 FROM passages WHERE content = b.content LIMIT 1) IS NULL THEN NOT "
            "(SELECT recalled FROM messages WHERE session = b.session AND number = message) END "
            "ORDER BY content",
            list(sessions),
        )
        sql = f"SELECT id, name, protocol, wire FROM contents WHERE id {among()} ORDER BY id"
        batch, room = [], size
        for ids in in_batches(lacking, size):
            for *row, wire in self.database.rows(sql, [id for id, _ in ids]):
                batch.append(Unindexed._make((*row, unpacked(wire))))
                room -= len(batch[-1].wire)
                if room <= 0:
                    yield batch
                    batch, room = [], size
        if batch:
            yield batch

    def handovers(self, sessions: Sequence[str]) -> list[tuple[str, Summary]]:
        found = self.database.rows(
            "SELECT session, summary FROM summaries "
            f"WHERE session {among()} "
            "AND CAST(json_extract(summary, '$.is_handover') AS INT) = 1 "
            "ORDER BY session, number DESC",
            list(sessions),
        )
        return [(session, parse(Summary, text)) for session, text in found]


def in_batches(rows: Sequence[Any], size: int) -> Iterator[list[Any]]:
    """Of about `size` bytes, for rows that end in the number of bytes that they stand for."""
    batch, room = [], size
    for row in rows:
        batch.append(row)
        room -= row[-1]
        if room <= 0:
            yield batch
            batch, room = [], size
    if batch:
        yield batch
