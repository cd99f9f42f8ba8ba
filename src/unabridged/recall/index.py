"""The index of passages: filling it from the log, and asking it. Damage to it is never an error."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from unabridged.core.exact_json import read_json
from unabridged.core.model.messages import Call, Message, Part, Text, part_text
from unabridged.core.terms import query_words, split_passages, terms
from unabridged.core.text import encodable
from unabridged.dialects.tools import is_note, is_recall
from unabridged.dialects.words import human_words
from unabridged.store import Store, StoreError
from unabridged.store.search import PROSE, Filter, IndexEntry, Needs, Passage, Unindexed
from unabridged.wire import FORMATS

_FAILURE, _OTHER = 85, 55
"""The weights of a tool's error, and of calls, results and what the host injects."""
# A turn may have to wait for one batch to be written.
_BATCH_BYTES = 200_000
_MOST_BATCHES_IN_A_TURN = 3
_MOST_WORDS = 64


def search_passages(
    store: Store, query: str, where: Filter, limit: int, needs: Needs
) -> list[Passage]:
    """For whoever can wait while a damaged index is made again."""
    words = query_words(query)[:_MOST_WORDS] if needs == "phrase" else telling_words(query)
    try:
        return store.search.passages(where, words, limit, needs)
    except StoreError as error:
        _mend(store, where.sessions, error)
    return store.search.passages(where, words, limit, needs)


def telling_words(query: str) -> list[tuple[str, ...]]:
    """Each word costs time, so of a long query only the longest count."""
    return sorted(query_words(query), key=lambda word: -len(word[0]))[:_MOST_WORDS]


def catch_up(store: Store, sessions: Sequence[str]) -> None:
    """Indexes what is new in these sessions, as far as the store can be written."""
    try:
        _index(store, sessions)
    except StoreError as error:
        _mend(store, sessions, error)


def finish_catching_up(store: Store, session: str) -> None:
    """For a turn, whose view must not depend on how far some process's upkeep has got."""
    with suppress(StoreError):
        _index(store, [session], _MOST_BATCHES_IN_A_TURN)


def _mend(store: Store, sessions: Sequence[str], error: StoreError) -> None:
    """Other sessions are indexed again when they are next wanted."""
    # SQLite has no name for a missing part of its index. PostgreSQL names all damage.
    if error.cause == "damaged" or (error.cause == "other" and not store.is_shared):
        with suppress(StoreError):
            store.search.empty()
            _index(store, sessions)


def _index(store: Store, sessions: Sequence[str], most: int | None = None) -> None:
    for batch in islice(store.search.unindexed(sessions, _BATCH_BYTES), most):
        store.search.add({body: list(_entries(body)) for body in batch})


def _entries(body: Unindexed) -> Iterator[IndexEntry]:
    try:
        message = FORMATS[body.protocol].read_stored(read_json(body.wire))
    except (ValueError, LookupError, TypeError):
        return  # One damaged message must not hide the rest. `diagnose` names its session.
    start, line = 0, 1
    for part in message.parts:
        text, weight = encodable(part_text(part)), _weight(message, part)
        for first, end in split_passages(text):
            passage = text[first:end]
            length = len(passage.encode())
            if weight:
                yield IndexEntry(start, length, line, weight, " ".join(terms(passage)))
            start, line = start + length, line + passage.count("\n")
        # A line break joins the parts.
        start, line = start + 1, line + 1


def _weight(message: Message, part: Part) -> int:
    if isinstance(part, Call) and (is_recall(part) or is_note(part)):
        return 0
    if message.role == "tool":
        return _FAILURE if message.is_error else _OTHER
    if not isinstance(part, Text):
        return _OTHER
    is_said = message.role == "assistant" or any(human_words(Message(message.role, (part,))))
    return PROSE if is_said else _OTHER
