"""Parts of a session, read without loading its log. What a page shows decides the rows fetched."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from unabridged.core.model.view import Patch, Revision
from unabridged.core.summaries.tree import Summary
from unabridged.store.rows import dump, load_patch, load_revision, load_summary
from unabridged.store.store import Store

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
    SELECT *, sum(kind = 'request') OVER earlier + (kind != 'request') AS n,
        sum(human) OVER earlier AS turn
    FROM ({source}) WINDOW earlier AS (ORDER BY id ROWS UNBOUNDED PRECEDING)
), whole AS (SELECT max(n) AS total FROM numbered WHERE kind = 'request'
), grouped AS MATERIALIZED (
    SELECT {slot} AS slot, min(n) FILTER (WHERE kind = 'request') AS first,
        max(n) FILTER (WHERE kind = 'request') AS last, total, max(message), max(tokens),
        max(host_tokens), max(budget), sum(human), max(revision) AS revision,
        sum(kind = 'epoch'), count(refusal), max(refusal)
    FROM numbered, whole GROUP BY slot
), placed AS MATERIALIZED (
    SELECT *, coalesce(max(revision) OVER (
        ORDER BY slot ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0)
    FROM grouped
)
SELECT * FROM placed WHERE slot >= (
    SELECT min(max(slot) FILTER (WHERE first <= ?3) - ?2 / 2, max(slot) - ?2 + 1) FROM placed
) ORDER BY slot LIMIT ?2"""
_SLOTS = {
    "all": "(min(n, total) - 1) * min(?2, total) / total",
    "detail": "min(n, total)",
    "turns": "max(turn, 1)",
}
ZOOMS = tuple(_SLOTS)


class Column(NamedTuple):
    """Requests `first` to `last` of `total`, by the largest, and what happened just before them."""

    first: int
    last: int
    total: int
    message: int
    tokens: int
    host_tokens: int
    budget: int
    user_turns: int
    revision: int
    host_compactions: int
    refusals: int
    refusal: str | None
    earlier_revision: int


class Heading(NamedTuple):
    """A message without its text."""

    number: int
    parent: int
    is_aside: bool
    role: str
    variant: int
    tokens: int
    bound_tokens: int
    made_under: int
    patch: Patch | None
    notice: Patch | None


class RevisionHeading(NamedTuple):
    number: int
    author: str
    reason: str
    tokens_before: int
    tokens_after: int
    time: float


def has_requests(store: Store, session: str) -> bool:
    sql = "SELECT 1 FROM events WHERE session = ? AND kind = 'request' LIMIT 1"
    return bool(store.database.rows(sql, session))


def columns(store: Store, session: str, zoom: str, most: int, around: float) -> list[Column]:
    source = _RECORDED if has_requests(store, session) else _INFERRED
    sql = _COLUMNS.format(source=source, slot=_SLOTS[zoom])
    return [Column(*row[1:]) for row in store.database.rows(sql, session, most, around)]


def headings(store: Store, session: str, numbers: Iterable[int]) -> dict[int, Heading]:
    """Each by its newest variant."""
    patch = (
        "(SELECT patch FROM patches p WHERE p.session = ?1 AND p.message = number "
        "AND binds {} '' ORDER BY rowid DESC)"
    )
    found = store.database.rows(
        "SELECT number, parent, key = '', role, max(variant), tokens, bound_tokens, made_under, "
        f"{patch.format('!=')}, {patch.format('=')} "
        "FROM messages m JOIN bodies b ON b.session = ?1 AND b.message = number "
        f"WHERE m.session = ?1 AND number {_IN_LIST} GROUP BY number",
        *(session, dump(list(numbers))),
    )
    return {
        row[0]: Heading._make([*row[:-2], *(p and load_patch(json.loads(p)) for p in row[-2:])])
        for row in found
    }


def branch(store: Store, session: str, tip: int, after: int = 0) -> list[int]:
    """The messages later than `after` on the branch that ends at `tip`, with their asides."""
    found = store.database.rows(
        f"{_CHAIN} SELECT json_group_array(number) FROM messages WHERE session = ?1 "
        "AND number > ?3 AND (number IN chain OR key = '' AND (parent = ?3 OR parent IN chain))",
        *(session, tip, after),
    )
    return sorted(json.loads(found[0][0]))


def epoch_start(store: Store, session: str, newest: int) -> int:
    """The last message before the epoch in which `newest` was logged; 0 in the first."""
    sql = (
        "SELECT max(json_extract(detail, '$.after')) FROM events "
        "WHERE session = ? AND kind = 'epoch' AND json_extract(detail, '$.after') < ?"
    )
    return int(store.database.rows(sql, session, newest)[0][0] or 0)


def revision(store: Store, session: str, number: int) -> tuple[Revision, int] | None:
    """With the message that it ends at."""
    found = store.database.rows(
        "SELECT revision, message FROM revisions r JOIN identities i "
        "ON i.session = ?1 AND identity = tip WHERE r.session = ?1 AND number = ?2",
        *(session, number),
    )
    return (load_revision(json.loads(found[0][0])), found[0][1]) if found else None


def revision_numbers(store: Store, session: str) -> list[int]:
    sql = "SELECT json_group_array(number) FROM revisions WHERE session = ?"
    return sorted(json.loads(store.database.rows(sql, session)[0][0]))


def revision_headings(store: Store, session: str, numbers: Iterable[int]) -> list[RevisionHeading]:
    names = RevisionHeading._fields[1:-1]
    fields = ", ".join(f"json_extract(revision, '$.{name}')" for name in names)
    sql = f"SELECT number, {fields}, created FROM revisions WHERE session = ?1 AND number "
    found = store.database.rows(f"{sql} {_IN_LIST} ORDER BY number", session, dump(list(numbers)))
    return [RevisionHeading(*row) for row in found]


def summaries(store: Store, session: str) -> list[Summary]:
    """With only the start of their texts."""
    found = store.database.rows(
        "SELECT json_set(summary, '$.text', substr(json_extract(summary, '$.text'), 1, 1000), "
        "'$.written', substr(json_extract(summary, '$.written'), 1, 1000)) "
        "FROM summaries WHERE session = ? ORDER BY number",
        session,
    )
    return [load_summary(json.loads(text)) for (text,) in found]
