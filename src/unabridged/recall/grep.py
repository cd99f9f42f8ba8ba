"""Searching the log: each match as a hit, with its excerpt and where it stands."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from unabridged.core.model.view import message_address
from unabridged.core.summaries.tree import Summary
from unabridged.core.text import encodable
from unabridged.recall.dates import local_time
from unabridged.recall.matches import Match, Matcher, around, best_span
from unabridged.recall.query import How, Query, read_query
from unabridged.recall.touches import Touch, WantedFile, touches
from unabridged.store import Store
from unabridged.store.log import Log
from unabridged.store.search import Filter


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
    lines: str = ""
    """Those of the excerpt, as `expand` takes them."""
    date: str = ""
    title: str = ""
    project: str = ""
    partial: bool = False
    """Whether it lacks some of the query's words."""
    file: str | None = None
    action: str | None = None
    """In a search by file, what was done to it."""


@dataclass(frozen=True)
class Hits:
    hits: list[Hit]
    truncated: bool = False


def grep(
    store: Store,
    query: str | None,
    where: Filter,
    *,
    how: How,
    limit: int,
    home: str,
    mask: Callable[[str, str], str],
    file: WantedFile | None = None,
    takes_partial: bool = True,
) -> Hits:
    """A hit outside `home` names its session. `mask` gets a session and its uncut text."""
    search = _Search(store, where, home, mask)
    if file and not query:
        hits = search.of_file(file)
    else:
        parsed = replace(read_query(query or "", how), takes_partial=takes_partial)
        hits = search.within_file(parsed, file) if file else search.of_query(parsed, limit)
    found = list(islice(hits, limit + 1))
    return Hits(found[:limit], truncated=len(found) > limit)


class _Search:
    def __init__(
        self, store: Store, where: Filter, home: str, mask: Callable[[str, str], str]
    ) -> None:
        self._store, self._where, self._home, self._mask = store, where, home, mask
        self._log = cache(store.log)
        self._live: dict[str, set[int]] = {}

    def of_query(self, query: Query, limit: int) -> Iterator[Hit]:
        """Handovers come first, but leave most of the places to messages."""
        matcher = Matcher(self._store, query, self._where, self._home)
        matches = list(islice(matcher.matches(), limit + 1))
        room = max(limit // 4, limit - sum(not each.partial for each in matches), 1)
        yield from islice(self._handovers(query), room)
        for match in matches:
            if log := self._log(match.session):
                yield self._hit(log, match)

    def of_file(self, file: WantedFile) -> Iterator[Hit]:
        """A change is shown by its call, and a reading by its result."""
        seen = set()
        for touch in touches(self._store, file, self._where.sessions, self._log):
            number = touch.result if touch.action == "read" else touch.call
            if self._where.role:
                number = touch.result if self._where.role == "tool" else touch.call
            log = self._log(touch.session)
            if not log or (touch.session, number) in seen or not self._is_wanted(log, number):
                continue
            seen.add((touch.session, number))
            variant, role = log.body(number).variant, log.messages[number].role
            if content := self._store.content(touch.session, number, variant):
                at = 0 if role == "tool" else max(content.text.rfind(file.name), 0)
                span = around(at, 0, len(content.text))
                match = Match(touch.session, number, variant, role, content.text, *span)
                yield self._touching(log, match, touch)

    def within_file(self, query: Query, file: WantedFile) -> Iterator[Hit]:
        touching = {
            (touch.session, number): touch
            for touch in touches(self._store, file, self._where.sessions, self._log)
            for number in (touch.call, touch.result)
        }
        where = replace(self._where, sessions=list(dict.fromkeys(name for name, _ in touching)))
        for match in Matcher(self._store, query, where, self._home).matches(among=touching):
            if log := self._log(match.session):
                yield self._touching(log, match, touching[match.session, match.message])

    def _touching(self, log: Log, match: Match, touch: Touch) -> Hit:
        path = self._mask(touch.session, encodable(touch.path))
        return replace(self._hit(log, match), file=path, action=touch.action)

    def _is_wanted(self, log: Log, number: int) -> bool:
        where, row = self._where, log.messages[number]
        has_tool = not where.tool or where.tool.lower() in row.tools.lower().split()
        return has_tool and where.role in ("", row.role) and self._is_in_time(log, number)

    def _is_in_time(self, log: Log, number: int) -> bool:
        return self._where.since <= log.messages[number].created < self._where.until

    def _handovers(self, query: Query) -> Iterator[Hit]:
        if self._where.tool or self._where.role not in ("", "assistant"):
            return
        for session, note in self._store.search.handovers(self._where.sessions):
            text = query.read(encodable(note.written))
            if len(query.signs_in(text)) < len(query.signs):
                continue
            if (log := self._log(session)) and self._is_in_time(log, note.last):
                yield self._handover(log, note, text, query)

    def _handover(self, log: Log, note: Summary, text: str, query: Query) -> Hit:
        # `expand` prints a line of its own first.
        match = Match(log.session.id, note.last, 1, "handover", text, *best_span(query, text))
        hit = self._hit(log, match, lines_before=1)
        address = self._address(log, f"s{note.number}")
        is_live = note.last in self._live[log.session.id]
        return replace(hit, address=address, tools=[], summary=None, abandoned=not is_live)

    def _hit(self, log: Log, match: Match, lines_before: int = 0) -> Hit:
        session, number, row = log.session, match.message, log.messages[match.message]
        if session.id not in self._live:
            self._live[session.id] = set(log.branch(session.tip))
        is_live = number in self._live[session.id]
        address = message_address(number, match.variant, log.body(number).variant)
        summary, (first, last) = covering_summary(log, number), _lines(match)
        return Hit(
            address=self._address(log, address),
            excerpt=self._excerpt(match),
            session=session.id,
            role=match.role,
            tools=row.tools.split(),
            summary=summary and self._address(log, summary),
            abandoned=not is_live or log.is_other_run(number, match.variant),
            lines=f"{first + lines_before}-{last + lines_before}",
            date=local_time(row.created),
            title=self._mask(session.id, session.title),
            project=session.project,
            partial=match.partial,
        )

    def _address(self, log: Log, address: str) -> str:
        return address if log.session.id == self._home else f"{log.session.id}:{address}"

    def _excerpt(self, match: Match) -> str:
        text, start, end = match.typed or match.text, match.start, match.end
        masked = self._mask(match.session, text)
        if masked != text:
            start, end = (len(self._mask(match.session, text[:at])) for at in (start, end))
        before = "…" if masked[:start].strip() else ""
        after = "…" if masked[end:].strip() else ""
        return before + masked[start:end].strip("\n") + after


def _lines(match: Match) -> tuple[int, int]:
    text, start, end = match.text, match.start, match.end
    if match.typed:
        # The user's words lie among the host's. Where they cannot be placed, all lines are named.
        pieces = match.typed[start:end].strip().split("\n")
        start = max(text.find(pieces[0]), 0)
        found = text.find(pieces[-1], start)
        end = len(text) if found < 0 else found + len(pieces[-1])
    passage = text[start:end]
    first = 1 + text.count("\n", 0, end - len(passage.lstrip("\n")))
    return first, first + passage.strip("\n").count("\n")


def covering_summary(log: Log, number: int) -> str | None:
    """The leaf that covers a message, once it has left the view."""
    for summary in reversed(log.summaries):
        is_leaf = not summary.children and not summary.is_handover
        spans = is_leaf and summary.first <= number <= summary.last
        if spans and number in log.branch(summary.last):
            return f"s{summary.number}"
    return None
