"""Search, by FTS5 and by a scan of the bodies."""

from collections.abc import Iterator, Sequence
from typing import Literal

from unabridged.core.summaries.tree import Summary
from unabridged.store.codec import dump, parse
from unabridged.store.search import Filter, Found
from unabridged.store.sqlite.database import Database

_COLUMNS = "b.session, message, variant, role, tools, CAST(b.text AS BLOB)"
_JOIN = "JOIN messages m ON m.session = b.session AND number = message"
# Recall's own traffic repeats what it found, so it is searched only when asked for by tool.
_WHERE = (
    "b.session IN (SELECT value FROM json_each(?1)) AND ?2 IN ('', role) AND "
    "CASE ?3 WHEN '' THEN NOT recalled ELSE instr(lower(tools), lower(' ' || ?3 || ' ')) END"
)


class SqliteSearch:
    def __init__(self, database: Database) -> None:
        self.database = database

    def ranked(
        self, where: Filter, words: Sequence[str], limit: int, joint: Literal["AND", "OR"] = "AND"
    ) -> list[Found]:
        # Quoting keeps the user's text from being read as search syntax.
        query = f" {joint} ".join(
            '"{}"'.format(word.replace('"', '""').replace("\0", " ")) for word in words
        )
        found = self.database.rows(
            f"SELECT {_COLUMNS} FROM search CROSS JOIN bodies b ON id = search.rowid {_JOIN} "
            f"WHERE search MATCH ?4 AND {_WHERE} ORDER BY rank LIMIT ?5",
            *(dump(where.sessions), where.role, where.tool, query, limit),
        )
        return [Found(*row) for row in found]

    def newest_first(self, where: Filter) -> Iterator[Found]:
        sql = f"SELECT {_COLUMNS} FROM bodies b {_JOIN} WHERE b.session = ?4 AND {_WHERE}"
        for session in where.sessions:
            parameters = dump([session]), where.role, where.tool, session
            for row in self.database.scan(f"{sql} ORDER BY message DESC", *parameters):
                yield Found(*row)

    def handovers(self, sessions: Sequence[str]) -> list[tuple[str, Summary]]:
        found = self.database.rows(
            "SELECT session, summary FROM summaries "
            "WHERE session IN (SELECT value FROM json_each(?)) "
            "AND json_extract(summary, '$.is_handover') ORDER BY session, number DESC",
            dump(sessions),
        )
        return [(session, parse(Summary, text)) for session, text in found]
