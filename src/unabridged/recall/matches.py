"""The places in the log that match a query, the best first."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

from unabridged.core.model.messages import Call, Message, part_text
from unabridged.core.terms import PASSAGE_CHARACTERS, is_one_name, query_words, split_passages
from unabridged.core.text import encodable
from unabridged.dialects.tools import is_recall
from unabridged.dialects.words import human_words
from unabridged.recall.index import catch_up, search_passages
from unabridged.recall.originals import read_body
from unabridged.recall.query import Query
from unabridged.store import Store
from unabridged.store.search import Filter, Found, Needs, Passage

_AROUND_A_MATCH = 320
_FIRST_CANDIDATES = 200
_NEXT_IN_A_SESSION = 0.8
"""What is left of a partial match's score for each better one in its session."""


class Match(NamedTuple):
    session: str
    message: int
    variant: int
    role: str
    text: str
    """The whole message, so that it can be masked before it is cut."""
    start: int
    end: int
    partial: bool = False
    """Whether it lacks some of the query's words."""
    typed: str = ""
    """If only part of a user message is the user's: that part, of which the span then is."""


def around(at: int, start: int, end: int) -> tuple[int, int]:
    """A short span near a match, within the two bounds."""
    first = max(min(at - _AROUND_A_MATCH // 3, end - _AROUND_A_MATCH), start)
    return first, min(first + _AROUND_A_MATCH, end)


def best_span(query: Query, text: str) -> tuple[int, int]:
    """For a text that is in no index."""
    if len(text) <= PASSAGE_CHARACTERS:
        return 0, len(text)
    if not query.is_ranked or query.whole.search(text.encode()):
        return around(query.place_in(text), 0, len(text))
    return max(split_passages(text), key=lambda span: len(query.signs_in(text[slice(*span)])))


def _varied(passages: list[Passage]) -> list[Passage]:
    """The best of each message, so that one session on the topic does not crowd out the others."""
    scores: dict[Passage, float] = {}
    seen: defaultdict[str, set[int]] = defaultdict(set)
    for each in passages:
        if each.message not in (better := seen[each.session]):
            scores[each] = each.score * _NEXT_IN_A_SESSION ** len(better)
            better.add(each.message)
    return sorted(scores, key=lambda each: -scores[each])


class Matcher:
    """Each message is matched once, and each text once."""

    def __init__(self, store: Store, query: Query, where: Filter, home: str = "") -> None:
        self._store, self._query, self._where, self._home = store, query, where, home
        self._messages: set[tuple[str, int]] = set()
        self._texts: set[int] = set()
        self._among: Container[tuple[str, int]] | None = None
        self._session = cache(store.session)

    def matches(self, among: Container[tuple[str, int]] | None = None) -> Iterator[Match]:
        """`among` holds the only messages that may match, each with its session."""
        self._among = among
        found = self._ranked() if self._query.is_ranked else self._scanned()
        for match in map(self._attributed, found):
            if self._where.role != "user" or match.role == "user":
                yield match

    def _ranked(self) -> Iterator[Match]:
        """The exact text, then all the words, then the words inside longer ones, then some."""
        catch_up(self._store, self._where.sessions)
        query, is_name = self._query, is_one_name(self._query.text)
        is_in_pieces = is_name and len(query_words(query.text)) > 1
        with_all = self._passages("phrase" if is_in_pieces else "all")
        best, in_order = next(with_all), []
        if len(best) == _FIRST_CANDIDATES:
            in_order = next(self._passages("phrase"))
        exact = sorted(filter(self._is_exact, best + in_order), key=lambda each: not each.is_prose)
        yield from self._matches(chain(exact, best, chain.from_iterable(with_all)), partial=False)
        # A scan is slow, and seldom finds every word of a sentence.
        scans_first = query.is_keywords or bool(self._where.tool)
        if scans_first:
            yield from self._scanned()
        if query.takes_partial and not is_name:
            with_any = chain.from_iterable(map(_varied, self._passages("any")))
            yield from self._matches(with_any, partial=True)
        if not scans_first and not self._messages:
            yield from self._scanned()

    def _passages(self, needs: Needs) -> Iterator[list[Passage]]:
        """Ever more of the best, since any number of them can be repeats."""
        most, seen = _FIRST_CANDIDATES, 0
        while True:
            found = search_passages(self._store, self._query.text, self._where, most, needs)
            yield sorted(found[seen:], key=lambda each: (-each.score, each.session != self._home))
            if len(found) < most:
                return
            most, seen = most * 8, most

    def _is_exact(self, passage: Passage) -> bool:
        return bool(self._query.whole.search(self._query.read(passage.text).encode()))

    def _matches(self, passages: Iterable[Passage], *, partial: bool) -> Iterator[Match]:
        read = self._query.read
        for passage in passages:
            session, number, variant, role = passage[:4]
            if not self._is_new(session, number, passage.text):
                continue
            if content := self._store.content(session, number, variant):
                before = content.text.encode()[: passage.start].decode(errors="ignore")
                start, text = len(read(before)), read(passage.text)
                span = start, start + len(text)
                if not passage.is_prose and not partial and self._query.is_keywords:
                    # In a tool's output, the lines around the words are enough.
                    near = around(self._query.place_in(text), 0, len(text))
                    if self._query.signs_in(text[slice(*near)]) == self._query.signs_in(text):
                        span = start + near[0], start + near[1]
                yield Match(session, number, variant, role, read(content.text), *span, partial)

    def _scanned(self) -> Iterator[Match]:
        query = self._query
        for row in self._store.search.newest_first(self._where):
            if not query.may_be_in(row.text):
                continue
            if not query.is_in(text := query.read(row.text.decode(errors="replace"))):
                continue
            searched = self._without_recall(row, text)
            if query.is_in(searched) and self._is_new(row.session, row.message, searched):
                yield Match(*row[:4], searched, *around(query.place_in(searched), 0, len(searched)))

    def _without_recall(self, row: Found, text: str) -> str:
        """A tool that is asked for by name keeps its calls, but for the one that is now running."""
        if row.role != "assistant" or not row.tools:
            return text
        session = self._session(row.session)
        if self._where.tool and session and session.tip != row.message:
            return text
        pieces = []
        for part in self._message(row.session, row.message, row.variant).parts:
            piece = self._query.read(encodable(part_text(part)))
            is_hidden = isinstance(part, Call) and is_recall(part)
            pieces.append("\n" * piece.count("\n") if is_hidden else piece)
        return "\n".join(pieces)

    def _is_new(self, session: str, number: int, text: str) -> bool:
        is_ruled_out = self._among is not None and (session, number) not in self._among
        if is_ruled_out or (session, number) in self._messages:
            return False
        self._messages.add((session, number))
        is_new = (key := hash(" ".join(text.split()))) not in self._texts
        self._texts.add(key)
        return is_new

    def _attributed(self, match: Match) -> Match:
        """A match in a user message is the user's only if it lies in what the user typed."""
        if match.role != "user":
            return match
        query, message = self._query, self._message(match.session, match.message, match.variant)
        typed = query.read(encodable("\n".join(said.text for said in human_words(message))))
        passage = match.text[match.start : match.end]
        if typed == match.text.strip():
            return match
        signs = query.signs_in(passage)
        if typed and (passage.strip() in typed or (signs and signs <= query.signs_in(typed))):
            start, end = best_span(query, typed)
            return match._replace(typed=typed, start=start, end=end)
        return match._replace(role="host")

    def _message(self, session: str, number: int, variant: int) -> Message:
        return read_body(self._store, session, number, variant)[0]
