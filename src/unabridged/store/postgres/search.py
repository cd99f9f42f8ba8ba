"""Search, by a GIN index of terms. PostgreSQL's own ranks ignore rarity, so this computes BM25."""

import hashlib
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from unabridged.core.text import encodable
from unabridged.store.postgres.database import Database
from unabridged.store.search import PROSE, Filter, Found, IndexEntry, Needs, Passage, Unindexed
from unabridged.store.sql.database import Whole, among
from unabridged.store.sql.search import FILTER, SqlSearch, filter_values, in_batches

# A tsvector has no later position. No passage has nearly so many terms.
_MOST_TERMS = 16_383
_SCAN_BYTES = 1_000_000
# OFFSET makes it a look-up for each body. As a join it could read all of the user's messages.
_MESSAGES = """CROSS JOIN LATERAL (
    SELECT * FROM messages WHERE session = b.session AND number = message OFFSET 0) m"""
_TOTAL = "coalesce((SELECT last FROM counters WHERE name = '{}'), 0)"
_PASSAGES, _TERMS = _TOTAL.format("passages"), _TOTAL.format("terms")
# With the constants of SQLite's FTS5, so that both databases give a turn the same pointers.
_RANKED = f"""
WITH whole AS MATERIALIZED (
    SELECT {_PASSAGES}::float8 AS total, {_TERMS}::float8 / greatest({_PASSAGES}, 1) AS usual
), spellings AS MATERIALIZED (
    SELECT spelling, first, string_to_array(phrase, ' <-> ') AS parts,
        greatest(ln((total - holding + 0.5) / (holding + 0.5)), 1e-6) AS rarity
    FROM whole, unnest(?9::text[], ?9::text[]::tsquery[], ?10::text[])
        AS given (phrase, spelling, first),
        LATERAL (SELECT count(*) AS holding FROM by_terms WHERE terms @@ spelling) counted
), best AS (
    SELECT p.content, b.session, message, variant, role, start, length, first_line, weight,
        created, p.id, weight / {PROSE}.0::float8 * (
            SELECT sum(rarity * times * 2.2 / (times + 1.2 * (0.25 + 0.75 * term_count / usual)))
            FROM unnest(ts_filter(setweight(terms, 'A', ?10::text[]), '{{a}}'))
            JOIN spellings ON first = lexeme AND terms @@ spelling,
            LATERAL (
                SELECT CASE cardinality(parts) WHEN 1 THEN cardinality(positions) ELSE (
                    SELECT count(*) FROM (
                        SELECT FROM unnest(parts) WITH ORDINALITY AS part (term, place)
                        JOIN unnest(terms) held ON held.lexeme = term, unnest(held.positions) spot
                        GROUP BY spot - place HAVING count(*) = cardinality(parts)
                    ) runs
                ) END AS times OFFSET 0
            ) counted
        ) AS score
    FROM whole, passages p JOIN bodies b ON b.content = p.content {_MESSAGES}
    WHERE terms @@ ?7::tsquery AND b.session {among("?1")} AND {FILTER}
    ORDER BY score DESC, created DESC, message DESC, p.id DESC, b.session LIMIT ?8
)
SELECT session, message, variant, role, start, first_line,
    (SELECT substr(text, start + 1, length) FROM contents WHERE id = content), weight, score
FROM best ORDER BY score DESC, created DESC, message DESC, id DESC, session"""
_COUNTED = """
WITH chosen AS {chosen} SELECT {total}, ARRAY(
    SELECT (SELECT count(*) FROM (SELECT FROM chosen WHERE terms @@ word LIMIT ?2) holding)
    FROM unnest(?1::text[]::tsquery[]) WITH ORDINALITY AS given (word, place) ORDER BY place
)"""
_COUNTED_IN_ALL = _COUNTED.format(chosen="NOT MATERIALIZED (TABLE by_terms)", total=_PASSAGES)
_COUNTED_IN_SESSIONS = _COUNTED.format(
    chosen="MATERIALIZED (SELECT terms FROM passages WHERE content = "
    f"ANY(ARRAY(SELECT content FROM bodies WHERE session {among('?3')})))",
    total="(SELECT count(*) FROM chosen)",
)


def recount(database: Database) -> None:
    """After deleting. Totals are kept, since counting at each search would read every passage."""
    with database.transaction():
        database.lock("index")
        database.rows("DELETE FROM counters WHERE name != 'rules'")
        database.rows(
            "INSERT INTO counters (name, last) SELECT unnest('{passages,terms}'::text[]), "
            "unnest(ARRAY[count(*), sum(term_count)]) FROM passages HAVING count(*) > 0"
        )


class PostgresSearch(SqlSearch):
    database: Database

    def passages(
        self, where: Filter, words: Sequence[Sequence[str]], limit: int, needs: Needs = "any"
    ) -> list[Passage]:
        if not words:
            return []
        if needs == "phrase":
            words = [[" ".join(" ".join(spellings) for spellings in words)]]
        query = (" | " if needs == "any" else " & ").join(map(self._any_spelling, words))
        spellings = [self._lexemes(each) for word in words for each in word]
        found = self.database.rows(
            _RANKED,
            *(list(where.sessions), *filter_values(where), Whole(query), limit),
            [Whole(" <-> ".join(lexemes)) for lexemes in spellings],
            [lexemes[0] for lexemes in spellings],
        )
        return [
            Passage._make((*place, text.decode(errors="replace"), weight == PROSE, score))
            for *place, text, weight, score in found
        ]

    def count_passages(
        self, sessions: Sequence[str] | None, words: Sequence[Sequence[str]], most: int
    ) -> tuple[int, list[int]]:
        sql, given = _COUNTED_IN_ALL, [[Whole(self._any_spelling(word)) for word in words], most]
        if sessions is not None:
            sql, given = _COUNTED_IN_SESSIONS, [*given, list(sessions)]
        ((total, counts),) = self.database.rows(sql, *given)
        return total, counts

    def add(self, entries: Mapping[Unindexed, Sequence[IndexEntry]]) -> None:
        # An empty passage marks a body with nothing to find as done.
        rows = {
            body.id: [self._row(body, each) for each in of_body or [IndexEntry(0, 0, 1, 0, "")]]
            for body, of_body in entries.items()
        }
        with self.database.transaction():
            # Another replica may have indexed a body meanwhile, or deleted it.
            self.database.lock("index")
            lacking = self.database.rows(
                f"SELECT id FROM contents c WHERE id {among()} AND NOT EXISTS "
                "(SELECT FROM passages WHERE content = c.id) ORDER BY name FOR KEY SHARE",
                list(rows),
            )
            new = [row for (id,) in sorted(lacking) for row in rows[id]]
            totals = ("passages", len(new)), ("terms", sum(terms for *_, terms, _ in new))
            adding = "ON CONFLICT (name) DO UPDATE SET last = counters.last + excluded.last"
            self.database.insert("counters", "name, last", totals, adding)
            self.database.insert(
                "passages",
                "content, start, length, first_line, weight, term_count, terms",
                new,
                marks="?, ?, ?, ?, ?, ?, ?::tsvector",
            )

    def empty(self) -> None:
        self.database.rows("DELETE FROM passages")
        recount(self.database)

    def newest_first(self, where: Filter) -> Iterator[Found]:
        # In batches, so that a caller who stops early has read little and holds no connection.
        found = self.database.rows(
            "SELECT content, b.session, message, variant, role, tools, "
            "(SELECT length(text) FROM contents WHERE id = content) "
            f"FROM bodies b {_MESSAGES} WHERE b.session {among('?1')} AND {FILTER} "
            "ORDER BY array_position(?1, b.session), message DESC, variant DESC",
            *(list(where.sessions), *filter_values(where)),
        )
        sql = f"SELECT id, text FROM contents WHERE id {among()}"
        for batch in in_batches(found, _SCAN_BYTES):
            texts = dict(self.database.rows(sql, [row[0] for row in batch]))
            yield from (Found._make((*row, texts[id])) for id, *row, _ in batch if id in texts)

    def _row(self, body: Unindexed, entry: IndexEntry) -> tuple[Any, ...]:
        terms, positions = entry.terms.split()[:_MOST_TERMS], defaultdict(list)
        for position, term in enumerate(terms, 1):
            positions[term].append(str(position))
        vector = " ".join(f"{self._lexeme(term)}:{','.join(at)}" for term, at in positions.items())
        return body.id, *entry[:-1], len(terms), vector

    def _any_spelling(self, word: Sequence[str]) -> str:
        return f"({' | '.join(' <-> '.join(self._lexemes(spelling)) for spelling in word)})"

    def _lexemes(self, spelling: str) -> list[str]:
        return [self._lexeme(term) for term in spelling.split() or [""]]

    def _lexeme(self, term: str) -> str:
        """A hash of the user and the term.

        So a search reads no other user's entries, nothing is taken for syntax or is too long,
        and the index, which never drops a key, keeps no word of what has been forgotten.
        """
        named = encodable(f"{self.database.owner} {term}").encode()
        return b64encode(hashlib.blake2b(named, digest_size=6).digest()).decode()
