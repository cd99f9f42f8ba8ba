"""A session's ledger, kept in step with its live branch. All of it can be rebuilt from the log.

Drawing facts from a message is the slow part, so it is done once for each message, also when the
branch goes back.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from unabridged.core.ledger import Ledger
from unabridged.core.ledger.facts import Fact
from unabridged.core.model.messages import Message
from unabridged.core.secrets import mask_message
from unabridged.dialects.reader import FactReader
from unabridged.store.log import Log
from unabridged.store.records import BodyRow

Fetch = Callable[[Sequence[BodyRow]], Iterable[Message]]

# A reader remembers open calls, so going back needs a copy of it from that place or shortly before.
_MESSAGES_BETWEEN_COPIES = 16


class _Read(NamedTuple):
    body: BodyRow
    facts: Sequence[Fact]
    reader_before: FactReader | None


class LedgerCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._read: list[_Read] = []
        self._reader, self._ledger = FactReader(), Ledger()
        self._session = ("", 0.0)
        """The folder and the start of the session that was read."""

    @contextmanager
    def ledger(self, log: Log, fetch: Fetch, *, with_provisional: bool = True) -> Iterator[Ledger]:
        """Threads share it, so it holds only inside the block. `fetch` gives what is unread."""
        with self._lock:
            self._catch_up(log, fetch, with_provisional)
            yield self._ledger

    def copy_of_ledger(self, log: Log, fetch: Fetch) -> Ledger:
        """For work that takes longer than a turn may wait."""
        with self.ledger(log, fetch):
            read = list(self._read)
        copy = Ledger(log.session.project)
        for body, facts, _ in read:
            copy.add(body.message, facts, body.tokens)
        return copy

    def _catch_up(self, log: Log, fetch: Fetch, with_provisional: bool) -> None:
        branch, session = log.live_branch(), log.session
        if branch and not with_provisional and log.messages[branch[-1]].provisional:
            branch.pop()
        if self._session != (session.project, session.created) or not self._read:
            self._session, self._read = (session.project, session.created), []
            self._reader, self._ledger = FactReader(session.project), Ledger(session.project)
        bodies = [log.body(number) for number in branch]
        pairs = zip(self._read, bodies, strict=False)
        same = next((at for at, (read, body) in enumerate(pairs) if read.body != body), len(bodies))
        if same < len(self._read):
            self._go_back(same - same % _MESSAGES_BETWEEN_COPIES)
        unread = bodies[len(self._read) :]
        for body, message in zip(unread, fetch(unread), strict=True):
            self._add(body, mask_message(message) if body.message <= session.inherited else message)

    def _go_back(self, length: int) -> None:
        first_dropped = self._read[length]
        self._reader = first_dropped.reader_before or self._reader
        self._ledger.go_back(first_dropped.body.message - 1)
        del self._read[length:]

    def _add(self, body: BodyRow, message: Message) -> None:
        is_due = len(self._read) % _MESSAGES_BETWEEN_COPIES == 0
        copy = self._reader.copy() if is_due else None
        try:
            facts = self._reader.read(message)
            self._ledger.add(body.message, facts, body.tokens)
        except Exception:
            # A failure halfway must not leave a ledger that looks whole.
            self._read.clear()
            raise
        self._read.append(_Read(body, facts, copy))
