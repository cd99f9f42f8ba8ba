"""Searching the log."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from typing import Any, Literal

from unabridged.core.model.view import message_address
from unabridged.core.summaries.tree import Summary
from unabridged.core.text import encodable
from unabridged.dialects.words import human_words
from unabridged.recall.addresses import RecallError
from unabridged.recall.index import catch_up, find_passages
from unabridged.recall.originals import read_message
from unabridged.store import Store
from unabridged.store.log import Log
from unabridged.store.search import Filter, Found

EXCERPT_CHARACTERS = 320


@dataclass(frozen=True)
class Hit:
    address: str
    excerpt: str
    session: str
    role: str
    tools: list[str]
    summary: str | None
    """The summary that stands for the message, once it has left the view."""
    abandoned: bool


@dataclass(frozen=True)
class Hits:
    hits: list[Hit]
    truncated: bool = False


def grep(
    store: Store,
    query: str,
    where: Filter,
    *,
    how: Literal["words", "question", "literal", "regex"],
    limit: int,
    home: str,
    mask: Callable[[str, str], str],
) -> Hits:
    """A hit outside `home` names its session. `mask` gets a session and its uncut text."""
    if not query.strip():
        raise RecallError("the query is empty")
    if how == "words":
        patterns = [_compile(word, ignore_case=True) for word in query.split()]
        whole = _compile(query.strip(), ignore_case=True)
        required = patterns
        found = _by_words(store, where, query.split(), whole, patterns, limit)
        pieces = (_compile(piece, ignore_case=True) for piece in re.findall(r"[^\W_]+", query))
        patterns = [whole, *patterns, *pieces]
    elif how == "question":
        words = sorted(re.findall(r"[\w./-]{3,}", query), key=len, reverse=True)[:20] or [query]
        patterns = [_compile(word, ignore_case=True) for word in words]
        required = patterns[:1]
        found = chain(
            _ranked(store, where, query, limit, every=False), _scan(store, where, patterns[:1])
        )
    else:
        required = patterns = [_compile(query, regex=how == "regex")]
        found = _scan(store, where, patterns)
    log_of = cache(store.log)

    found = (_attributed(store, log_of, row, required) for row in found)
    if where.role == "user":
        found = (row for row in found if row.role == "user")
    rows = list(islice(_once_each(found), limit + 1))
    notes = _matching_handovers(store, where, required)[: max(limit // 4, limit - len(rows), 1)]
    sessions = {row.session for row in rows} | {session for session, _ in notes}
    logs = {name: log for name in sessions if (log := log_of(name))}
    live = {name: set(log.branch(log.session.tip)) for name, log in logs.items()}
    hits = [
        Hit(
            address=f"s{note.number}" if session == home else f"{session}:s{note.number}",
            excerpt=_excerpt(mask(session, note.written), patterns),
            session=session,
            role="handover",
            tools=[],
            summary=None,
            abandoned=note.last not in live[session],
        )
        for session, note in notes
    ]
    for row in rows[: limit - len(notes)]:
        text = mask(row.session, row.text.decode())
        prefix = "" if row.session == home else f"{row.session}:"
        log = logs[row.session]
        summary = covering_summary(log, row.message)
        address = message_address(row.message, row.variant, log.body(row.message).variant)
        is_live = row.message in live[row.session]
        hit = Hit(
            address=prefix + address,
            excerpt=_excerpt(text, patterns),
            session=row.session,
            role=row.role,
            tools=row.tools.split(),
            summary=summary and prefix + summary,
            abandoned=not is_live or log.is_other_run(row.message, row.variant),
        )
        hits.append(hit)
    return Hits(hits, truncated=len(rows) + len(notes) > limit)


def _attributed(
    store: Store, log_of: Callable[[str], Log | None], row: Found, patterns: list[Any]
) -> Found:
    """A match in a user message is the user's only if it lies in what the user typed."""
    if row.role != "user" or not (log := log_of(row.session)):
        return row
    message, _ = read_message(store, log, row.message, row.variant)
    typed = encodable("\n".join(said.text for said in human_words(message))).encode()
    if typed and all(each.search(typed) for each in patterns if each.search(row.text)):
        return row._replace(text=typed)
    return row._replace(role="host")


def _matching_handovers(
    store: Store, where: Filter, patterns: list[Any]
) -> list[tuple[str, Summary]]:
    if where.tool or where.role not in ("", "assistant"):
        return []
    return [
        (session, note)
        for session, note in store.search.handovers(where.sessions)
        if all(pattern.search(encodable(note.written).encode()) for pattern in patterns)
    ]


def covering_summary(log: Log, number: int) -> str | None:
    """The leaf that covers a message, once it has left the view."""
    for summary in reversed(log.summaries):
        is_leaf = not summary.children and not summary.is_handover
        spans = is_leaf and summary.first <= number <= summary.last
        if spans and number in log.branch(summary.last):
            return f"s{summary.number}"
    return None


def _compile(text: str, *, regex: bool = False, ignore_case: bool = False) -> Any:
    import re2

    options = re2.Options()
    options.literal, options.case_sensitive, options.log_errors = not regex, not ignore_case, False
    try:
        # People expect ^ and $ to mean a line, as in grep.
        return re2.compile(encodable(f"(?m){text}" if regex else text).encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise RecallError(f"not an RE2 pattern: {cause}") from None


def _by_words(
    store: Store, where: Filter, words: Sequence[str], whole: Any, patterns: list[Any], limit: int
) -> Iterator[Found]:
    """The exact text, then all the words in any order, then the words inside longer ones."""
    exact = [row for row in _ranked(store, where, " ".join(words), limit) if whole.search(row.text)]
    return chain(
        exact, _ranked(store, where, " ".join(words), limit), _scan(store, where, patterns)
    )


def _scan(store: Store, where: Filter, patterns: list[Any]) -> Iterator[Found]:
    for row in store.search.newest_first(where):
        if all(pattern.search(row.text) for pattern in patterns):
            yield row


def _once_each(found: Iterable[Found]) -> Iterator[Found]:
    seen = set()
    for row in found:
        if (row.session, row.message) not in seen:
            seen.add((row.session, row.message))
            yield row


def _excerpt(text: str, patterns: list[Any]) -> str:
    data = text.encode()
    match = next((match for pattern in patterns if (match := pattern.search(data))), None)
    at = len(data[: match.start()].decode(errors="ignore")) if match else 0
    start = max(min(at - EXCERPT_CHARACTERS // 3, len(text) - EXCERPT_CHARACTERS), 0)
    end = start + EXCERPT_CHARACTERS
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def _ranked(
    store: Store, where: Filter, query: str, limit: int, *, every: bool = True
) -> Iterator[Found]:
    catch_up(store, where.sessions)
    for each in find_passages(store, query, where, limit * 5, every=every):
        log, content = store.log(each.session), store.content(*each[:3])
        if log and content:
            yield Found(*each[:4], log.messages[each.message].tools, content.text.encode())
