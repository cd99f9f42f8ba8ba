"""Search, by FTS5 and by a scan of the bodies."""

from collections.abc import Iterator, Mapping, Sequence

from unabridged.store.codec import dump
from unabridged.store.search import PROSE, Filter, Found, IndexEntry, Needs, Passage, Unindexed
from unabridged.store.sql.search import FILTER, SqlSearch, filter_values
from unabridged.store.sqlite.database import Database
from unabridged.store.sqlite.index import empty_index, has_index

# A session's passages lie in a few stretches of the index, and a search passes over the rest.
_STRETCH = 2048
_JOIN = "CROSS JOIN messages m ON m.session = b.session AND number = message"
_IN_SESSIONS = "b.session IN (SELECT value FROM json_each(?1))"


def _quoted(spelling: str) -> str:
    """So that it is not read as search syntax."""
    return '"{}"'.format(spelling.replace('"', '""').replace("\0", " "))


def _any_spelling(word: Sequence[str]) -> str:
    return f"({' OR '.join(map(_quoted, word))})"


class SqliteSearch(SqlSearch):
    database: Database

    def passages(
        self, where: Filter, words: Sequence[Sequence[str]], limit: int, needs: Needs = "any"
    ) -> list[Passage]:
        if not words or not has_index(self.database):
            return []
        query = (" OR " if needs == "any" else " AND ").join(map(_any_spelling, words))
        if needs == "phrase":
            query = _quoted(" ".join(" ".join(spellings) for spellings in words))
        firsts = (
            [first for first, _ in self._ranges(where.sessions)] if len(where.sessions) == 1 else []
        )
        # Text is read only for the best, after sorting.
        found = self.database.rows(
            "SELECT session, message, variant, role, start, first_line, "
            "substr(CAST(text AS BLOB), start + 1, length), weight, score FROM ("
            "SELECT p.*, b.session, message, variant, role, "
            f"-bm25(search) * weight / {PROSE} AS score FROM search "
            "CROSS JOIN passages p ON p.id = search.rowid "
            f"CROSS JOIN bodies b ON b.content = p.content {_JOIN} "
            f"WHERE search MATCH ?7 AND +{_IN_SESSIONS} AND {FILTER} "
            f"AND (?9 = '[]' OR search.rowid / {_STRETCH} IN "
            f"(SELECT value / {_STRETCH} FROM json_each(?9))) "
            "ORDER BY score DESC, created DESC, message DESC, p.id DESC LIMIT ?8"
            ") best CROSS JOIN contents c ON c.id = content ORDER BY score DESC",
            *(dump(where.sessions), *filter_values(where), query, limit, dump(firsts)),
        )
        return [
            Passage._make((*place, (text or b"").decode(errors="replace"), weight == PROSE, score))
            for *place, text, weight, score in found
        ]

    def count_passages(
        self, sessions: Sequence[str] | None, words: Sequence[Sequence[str]], most: int
    ) -> tuple[int, list[int]]:
        if not has_index(self.database):
            return 0, [0 for _ in words]
        ranges = self._ranges(sessions)
        sql = (
            # Or else the bounds would be parsed again for each passage.
            "WITH ranges (first, last) AS MATERIALIZED "
            "(SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)) "
            "SELECT count(*) FROM (SELECT 1 FROM ranges CROSS JOIN search "
            "WHERE search MATCH ? AND search.rowid BETWEEN first AND last LIMIT ?)"
        )
        counts = [self.database.value(sql, dump(ranges), _any_spelling(w), most) for w in words]
        return sum(last - first + 1 for first, last in ranges), counts

    def _ranges(self, sessions: Sequence[str] | None) -> list[tuple[int, int]]:
        """The ids of their first passage and their last in each stretch that has any."""
        if sessions is None:
            return self.database.rows("SELECT 1, coalesce(max(id), 0) FROM passages")
        return self.database.rows(
            "SELECT min(p.id), max(p.id) FROM bodies b CROSS JOIN passages p USING (content) "
            f"WHERE {_IN_SESSIONS} GROUP BY p.id / {_STRETCH}",
            dump(sessions),
        )

    def unindexed(self, sessions: Sequence[str], size: int) -> Iterator[list[Unindexed]]:
        if not has_index(self.database):
            with self.database.transaction():
                # Another process may have made it while we waited for the lock.
                if not has_index(self.database):
                    empty_index(self.database)
        yield from super().unindexed(sessions, size)

    def add(self, entries: Mapping[Unindexed, Sequence[IndexEntry]]) -> None:
        with self.database.transaction():
            # Another process may have indexed a body meanwhile, or deleted it.
            lacking = self.database.rows(
                "SELECT id, name FROM contents c WHERE id IN (SELECT value FROM json_each(?)) "
                "AND NOT EXISTS (SELECT 1 FROM passages WHERE content = c.id)",
                dump([body.id for body in entries]),
            )
            names = dict(lacking)
            last = self.database.value("SELECT seq FROM sqlite_sequence WHERE name = 'passages'")
            new = [
                (body.id, entry)
                for body, of_body in entries.items()
                if names.get(body.id) == body.name
                # An empty passage marks a body with nothing to find as done.
                for entry in of_body or [IndexEntry(0, 0, 1, 0, "")]
            ]
            numbered = list(enumerate(new, (last or 0) + 1))
            places = [(id, body, *entry[:-1]) for id, (body, entry) in numbered]
            self.database.insert(
                "passages", "id, content, start, length, first_line, weight", places
            )
            terms = [(id, entry.terms) for id, (_, entry) in numbered]
            self.database.insert("search", "rowid, terms", terms)

    def empty(self) -> None:
        with self.database.transaction():
            empty_index(self.database)

    def newest_first(self, where: Filter) -> Iterator[Found]:
        sql = (
            "SELECT b.session, message, variant, role, tools, CAST(text AS BLOB) "
            f"FROM bodies b {_JOIN} CROSS JOIN contents c ON c.id = b.content "
            f"WHERE b.session = ?1 AND {FILTER} ORDER BY message DESC"
        )
        for session in where.sessions:
            for row in self.database.scan(sql, session, *filter_values(where)):
                yield Found(*row)
