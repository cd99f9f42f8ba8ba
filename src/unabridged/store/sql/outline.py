"""Parts of a session, read without loading its log. What a page shows decides the rows fetched."""

import json
from collections.abc import Iterable
from dataclasses import replace

from unabridged.core.model.view import Patch, Revision
from unabridged.core.summaries.tree import Summary
from unabridged.store.codec import parse
from unabridged.store.outline import Column, Heading, RevisionHeading, Whereabouts
from unabridged.store.sql.database import Database, among

# From message ?2 towards the root, as far as the messages after ?3.
# As a join, PostgreSQL could read the whole session at each step.
_PARENT = "(SELECT parent FROM messages m WHERE session = ?1 AND m.number = chain.number)"
_CHAIN = f"""WITH RECURSIVE chain (number) AS (
    SELECT CAST(?2 AS BIGINT) UNION ALL SELECT {_PARENT} FROM chain WHERE {_PARENT} > ?3)"""


def _number(name: str, column: str = "detail") -> str:
    """A flag is 1 or 0."""
    return f"CAST(json_extract({column}, '$.{name}') AS BIGINT)"


_RECORDED = f"""
SELECT id, kind, {_number("message")} AS message, {_number("tokens")} AS tokens,
    {_number("host_tokens")} AS host_tokens, {_number("budget")} AS budget,
    CASE kind WHEN 'request' THEN {_number("revision")} ELSE 0 END AS revision,
    kind = 'request' AND {_number("human_turn")} = 1 AS human,
    CASE kind WHEN 'edit' THEN json_extract(detail, '$.text')
        WHEN 'overflow' THEN 'The provider found a request too long.' END AS refusal
FROM events WHERE session = ?1 AND kind IN ('request', 'epoch', 'overflow', 'edit')
    AND NOT (kind = 'edit' AND {_number("accepted")} = 1)"""
# For a session that was read in whole: a request before each reply, holding all before it.
_INFERRED = """
SELECT number AS id, 'request' AS kind, number AS message, tokens, tokens AS host_tokens,
    0 AS budget, 0 AS revision, role = 'user' AS human, NULL AS refusal
FROM (
    SELECT number, role, CAST(sum(tokens) OVER earlier AS BIGINT) AS tokens,
        lead(role) OVER earlier AS next
    FROM messages m JOIN bodies b ON b.session = ?1 AND message = number AND variant = 1
    WHERE m.session = ?1 WINDOW earlier AS (ORDER BY number)
) sized WHERE role != 'assistant' AND coalesce(next, 'assistant') = 'assistant'"""
_COLUMNS = """
WITH numbered AS MATERIALIZED (
    SELECT kind, message, tokens, host_tokens, budget, revision, human, refusal,
        sum(CAST(kind = 'request' AS INT)) OVER earlier + CAST(kind != 'request' AS INT) AS n,
        sum(CAST(human AS INT)) OVER earlier AS turn
    FROM ({source}) source WINDOW earlier AS (ORDER BY id ROWS UNBOUNDED PRECEDING)
), whole AS (SELECT max(n) AS total FROM numbered WHERE kind = 'request'
), grouped AS MATERIALIZED (
    SELECT {slot} AS slot, min(n) FILTER (WHERE kind = 'request') AS first,
        max(n) FILTER (WHERE kind = 'request') AS last, total, max(message) AS message,
        max(tokens) AS tokens, max(host_tokens) AS host_tokens, max(budget) AS budget,
        sum(CAST(human AS INT)) AS user_turns, max(revision) AS revision,
        sum(CAST(kind = 'epoch' AS INT)) AS host_compactions, count(refusal) AS refusals,
        max(refusal) AS refusal
    FROM numbered, whole GROUP BY slot, total
), earlier AS MATERIALIZED (
    SELECT slot, coalesce(max(revision) OVER (
        ORDER BY slot ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS earlier_revision
    FROM grouped
)
SELECT {columns} FROM grouped JOIN earlier USING (slot) WHERE slot >= (
    SELECT min(max(slot) FILTER (WHERE first <= ?3) - ?2 / 2, max(slot) - ?2 + 1) FROM grouped
) ORDER BY slot LIMIT ?2"""
_WHEREABOUTS = f"""
SELECT id, project, (
    SELECT json_extract(detail, '$.name') FROM events
    WHERE session = s.id AND kind = 'branch' ORDER BY id DESC LIMIT 1
), json_extract(last_turn, '$.traces') FROM sessions s
WHERE parent = '' AND json_valid(last_turn)
    AND coalesce(json_extract(settings, '$.mode'), json_extract(last_turn, '$.settings.mode'), '')
        != 'off'
    AND (host = '' OR json_extract(last_turn, '$.caller') = ''
        OR {_number("has_tools", "last_turn")} = 1)
    AND EXISTS (SELECT 1 FROM messages WHERE session = s.id AND role = 'assistant')
ORDER BY updated DESC, rowid DESC"""
_SLOTS = {
    "all": "(min(n, total) - 1) * min(?2, total) / total",
    "detail": "min(n, total)",
    "turns": "max(turn, 1)",
}


class SqlOutline:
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
            "AND binds {} '' ORDER BY rowid DESC LIMIT 1)"
        )
        found = self.database.rows(
            "SELECT number, parent, key = '', role, variant, tokens, bound_tokens, "
            f"made_under, {patch.format('!=')}, {patch.format('=')} "
            "FROM messages m JOIN bodies b ON b.session = ?1 AND b.message = number "
            f"WHERE m.session = ?1 AND number {among('?2')} "
            "AND variant = "
            "(SELECT max(variant) FROM bodies WHERE session = ?1 AND message = number)",
            *(session, list(numbers)),
        )
        headings = (
            Heading._make([*facts, _patch(patch), _patch(notice)])
            for *facts, patch, notice in found
        )
        return {heading.number: heading for heading in headings}

    def branch(self, session: str, tip: int, after: int = 0) -> list[int]:
        return self._numbers(
            f"{_CHAIN} SELECT json_group_array(number) FROM messages WHERE session = ?1 "
            "AND number > ?3 AND (number IN (SELECT number FROM chain) "
            "OR key = '' AND (parent = ?3 OR parent IN (SELECT number FROM chain)))",
            *(session, tip, after),
        )

    def _numbers(self, sql: str, *parameters: object) -> list[int]:
        return sorted(json.loads(self.database.value(sql, *parameters) or "[]"))

    def epoch_start(self, session: str, newest: int) -> int:
        sql = (
            f"SELECT max({_number('after')}) FROM events "
            f"WHERE session = ? AND kind = 'epoch' AND {_number('after')} < ?"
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
        return self._numbers(sql, session)

    def revision_headings(self, session: str, numbers: Iterable[int]) -> list[RevisionHeading]:
        texts = [f"json_extract(revision, '$.{name}')" for name in ("author", "reason")]
        sizes = [_number(name, "revision") for name in ("tokens_before", "tokens_after")]
        fields = ", ".join(texts + sizes)
        sql = f"SELECT number, {fields}, created FROM revisions WHERE session = ?1 AND number "
        found = self.database.rows(f"{sql} {among('?2')} ORDER BY number", session, list(numbers))
        return [RevisionHeading(*row) for row in found]

    def summaries(self, session: str) -> list[Summary]:
        sql = "SELECT summary FROM summaries WHERE session = ? ORDER BY number"
        found = (parse(Summary, text) for (text,) in self.database.rows(sql, session))
        return [replace(each, text=each.text[:1000], written=each.written[:1000]) for each in found]


def _patch(text: str | None) -> Patch | None:
    return parse(Patch, text) if text else None
