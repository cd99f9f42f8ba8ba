"""Parts of a session, read without loading its log. What a page shows decides the rows fetched."""

import json
from collections.abc import Iterable

from unabridged.core.model.view import Patch, Revision
from unabridged.core.summaries.tree import Summary
from unabridged.store.codec import dump, parse
from unabridged.store.outline import Column, Heading, RevisionHeading, Whereabouts
from unabridged.store.sqlite.database import Database

_IN_LIST = "IN (SELECT value FROM json_each(?2))"
# From message ?2 towards the root, as far as the messages after ?3.
_CHAIN = """WITH RECURSIVE chain (number) AS (
    SELECT ?2 UNION ALL
    SELECT parent FROM chain JOIN messages m ON session = ?1 AND m.number = chain.number
    WHERE parent > ?3)"""

_RECORDED = """
SELECT id, kind, json_extract(detail, '$.message') AS message,
    json_extract(detail, '$.tokens') AS tokens,
    json_extract(detail, '$.host_tokens') AS host_tokens,
    json_extract(detail, '$.budget') AS budget,
    iif(kind = 'request', json_extract(detail, '$.revision'), 0) AS revision,
    kind = 'request' AND json_extract(detail, '$.human_turn') AS human,
    CASE kind WHEN 'edit' THEN json_extract(detail, '$.text')
        WHEN 'overflow' THEN 'The provider found a request too long.' END AS refusal
FROM events WHERE session = ?1 AND kind IN ('request', 'epoch', 'overflow', 'edit')
    AND NOT (kind = 'edit' AND json_extract(detail, '$.accepted'))"""
# For a session that was read in whole: a request before each reply, holding all before it.
_INFERRED = """
SELECT number AS id, 'request' AS kind, number AS message, tokens, tokens AS host_tokens,
    0 AS budget, 0 AS revision, role = 'user' AS human, NULL AS refusal
FROM (
    SELECT number, role, sum(tokens) OVER earlier AS tokens, lead(role) OVER earlier AS next
    FROM messages m JOIN bodies b ON b.session = ?1 AND message = number AND variant = 1
    WHERE m.session = ?1 WINDOW earlier AS (ORDER BY number)
) WHERE role != 'assistant' AND coalesce(next, 'assistant') = 'assistant'"""
_COLUMNS = """
WITH numbered AS MATERIALIZED (
    SELECT kind, message, tokens, host_tokens, budget, revision, human, refusal,
        sum(kind = 'request') OVER earlier + (kind != 'request') AS n,
        sum(human) OVER earlier AS turn
    FROM ({source}) WINDOW earlier AS (ORDER BY id ROWS UNBOUNDED PRECEDING)
), whole AS (SELECT max(n) AS total FROM numbered WHERE kind = 'request'
), grouped AS MATERIALIZED (
    SELECT {slot} AS slot, min(n) FILTER (WHERE kind = 'request') AS first,
        max(n) FILTER (WHERE kind = 'request') AS last, total, max(message) AS message,
        max(tokens) AS tokens, max(host_tokens) AS host_tokens, max(budget) AS budget,
        sum(human) AS user_turns, max(revision) AS revision,
        sum(kind = 'epoch') AS host_compactions, count(refusal) AS refusals,
        max(refusal) AS refusal
    FROM numbered, whole GROUP BY slot
), earlier AS MATERIALIZED (
    SELECT slot, coalesce(max(revision) OVER (
        ORDER BY slot ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS earlier_revision
    FROM grouped
)
SELECT {columns} FROM grouped JOIN earlier USING (slot) WHERE slot >= (
    SELECT min(max(slot) FILTER (WHERE first <= ?3) - ?2 / 2, max(slot) - ?2 + 1) FROM grouped
) ORDER BY slot LIMIT ?2"""
_WHEREABOUTS = """
SELECT id, project, (
    SELECT json_extract(detail, '$.name') FROM events
    WHERE session = s.id AND kind = 'branch' ORDER BY id DESC LIMIT 1
), json_extract(last_turn, '$.traces') FROM sessions s
WHERE parent = '' AND json_valid(last_turn)
    AND coalesce(json_extract(settings, '$.mode'), json_extract(last_turn, '$.settings.mode'))
        IS NOT 'off'
    AND (host = '' OR json_extract(last_turn, '$.caller') = ''
        OR json_extract(last_turn, '$.has_tools'))
    AND EXISTS (SELECT 1 FROM messages WHERE session = s.id AND role = 'assistant')
ORDER BY updated DESC, rowid DESC"""
_SLOTS = {
    "all": "(min(n, total) - 1) * min(?2, total) / total",
    "detail": "min(n, total)",
    "turns": "max(turn, 1)",
}


class SqliteOutline:
    def __init__(self, database: Database) -> None:
        self.database = database

    def whereabouts(self) -> list[Whereabouts]:
        return [
            Whereabouts(name, folder, branch or "", json.loads(traces or "[]"))
            for name, folder, branch, traces in self.database.rows(_WHEREABOUTS)
        ]

    def has_requests(self, session: str) -> bool:
        sql = "SELECT 1 FROM events WHERE session = ? AND kind = 'request' LIMIT 1"
        return bool(self.database.rows(sql, session))

    def columns(self, session: str, zoom: str, most: int, around: float) -> list[Column]:
        source = _RECORDED if self.has_requests(session) else _INFERRED
        sql = _COLUMNS.format(source=source, slot=_SLOTS[zoom], columns=", ".join(Column._fields))
        return [Column(*row) for row in self.database.rows(sql, session, most, around)]

    def headings(self, session: str, numbers: Iterable[int]) -> dict[int, Heading]:
        patch = (
            "(SELECT patch FROM patches p WHERE p.session = ?1 AND p.message = number "
            "AND binds {} '' ORDER BY rowid DESC)"
        )
        found = self.database.rows(
            "SELECT number, parent, key = '', role, max(variant), tokens, bound_tokens, "
            f"made_under, {patch.format('!=')}, {patch.format('=')} "
            "FROM messages m JOIN bodies b ON b.session = ?1 AND b.message = number "
            f"WHERE m.session = ?1 AND number {_IN_LIST} GROUP BY number",
            *(session, dump(list(numbers))),
        )
        headings = (
            Heading._make([*facts, _patch(patch), _patch(notice)])
            for *facts, patch, notice in found
        )
        return {heading.number: heading for heading in headings}

    def branch(self, session: str, tip: int, after: int = 0) -> list[int]:
        found = self.database.value(
            f"{_CHAIN} SELECT json_group_array(number) FROM messages WHERE session = ?1 "
            "AND number > ?3 "
            "AND (number IN chain OR key = '' AND (parent = ?3 OR parent IN chain))",
            *(session, tip, after),
        )
        return sorted(json.loads(found))

    def epoch_start(self, session: str, newest: int) -> int:
        sql = (
            "SELECT max(json_extract(detail, '$.after')) FROM events "
            "WHERE session = ? AND kind = 'epoch' AND json_extract(detail, '$.after') < ?"
        )
        return int(self.database.value(sql, session, newest) or 0)

    def revision(self, session: str, number: int) -> tuple[Revision, int] | None:
        found = self.database.rows(
            "SELECT revision, message FROM revisions r JOIN identities i "
            "ON i.session = ?1 AND identity = tip WHERE r.session = ?1 AND number = ?2",
            *(session, number),
        )
        return next(((parse(Revision, text), message) for text, message in found), None)

    def revision_numbers(self, session: str) -> list[int]:
        sql = "SELECT json_group_array(number) FROM revisions WHERE session = ?"
        return sorted(json.loads(self.database.value(sql, session)))

    def revision_headings(self, session: str, numbers: Iterable[int]) -> list[RevisionHeading]:
        names = ("author", "reason", "tokens_before", "tokens_after")
        fields = ", ".join(f"json_extract(revision, '$.{name}')" for name in names)
        sql = f"SELECT number, {fields}, created FROM revisions WHERE session = ?1 AND number "
        found = self.database.rows(
            f"{sql} {_IN_LIST} ORDER BY number", session, dump(list(numbers))
        )
        return [RevisionHeading(*row) for row in found]

    def summaries(self, session: str) -> list[Summary]:
        found = self.database.rows(
            "SELECT json_set(summary, '$.text', substr(json_extract(summary, '$.text'), 1, 1000), "
            "'$.written', substr(json_extract(summary, '$.written'), 1, 1000)) "
            "FROM summaries WHERE session = ? ORDER BY number",
            session,
        )
        return [parse(Summary, text) for (text,) in found]


def _patch(text: str | None) -> Patch | None:
    return parse(Patch, text) if text else None
