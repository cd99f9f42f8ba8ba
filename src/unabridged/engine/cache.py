"""What a process keeps from one request to the next, so that each costs only what is new in it."""

import re
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

from unabridged.core.model.view import Logged
from unabridged.engine.arrival import Arrival
from unabridged.engine.ledger_cache import LedgerCache
from unabridged.engine.plan import Inputs, Plan
from unabridged.engine.shelf import Shelf
from unabridged.store import Store
from unabridged.store.log import Log

# For each user.
_REQUEST_BYTES, _LOG_BYTES = 384 * 2**20, 128 * 2**20
_FEWEST_REQUESTS, _FEWEST_IN_A_GATEWAY, _MORE_LOGS = 8, 256, 200
_MOST_COMPARED = 12
_FIRST_REPLY = re.compile(rb'"(?:role": ?"(?:assistant|model)|type": ?"(?:reasoning|\w+_call))"')


class SessionKey(NamedTuple):
    user: str
    id: str


@dataclass(eq=False)
class CachedSession:
    id: str
    log: Log | None = None
    """As it was last read or written. None while the store does not have the session."""
    history: Sequence[Logged] = ()
    """The latest turn's messages, as `log` knows them."""
    ledger_cache: LedgerCache = field(default_factory=LedgerCache)
    lock: threading.Lock = field(default_factory=threading.Lock)
    has_lost_its_request: bool = False
    """Whether the cache has let go of its latest request, to make room."""
    awaiting_reply: bool = False
    """While it is, a request that opens alike is another conversation, and not a retry."""
    handoff: str = ""
    """The session whose log it is to start from."""
    mirror_problem: str = ""
    background_work: Future[Any] | None = None
    newest_summary_done: int = 0
    """The newest summary at the end of the last pass that left nothing undone."""
    unauthorized: list[tuple[Inputs, Plan]] = field(default_factory=list)
    """Turns that the provider refused, and that wait for a later one to be taken back first."""
    refusals: tuple[int, int] = (0, 0)
    """The hash of the last body that the provider refused, and how often running it did."""

    def refresh(self, store: Store) -> Log | None:
        """Catches up with what other processes have written."""
        known, self.log = self.log, store.log(self.id, self.log)
        if self.log is not known:
            self.history = _still_true(self.history, known, self.log)
        return self.log

    def keep(self, plan: Plan, version: int) -> None:
        """After the plan's changes were committed."""
        self.log = replace(plan.log, session=replace(plan.log.session, version=version))
        self.history = plan.history or self.history


def _still_true(history: Sequence[Logged], old: Log | None, new: Log | None) -> Sequence[Logged]:
    """The leading messages of which the new log says what the old one did."""
    if not (history and old and new) or old.session.system_section != new.session.system_section:
        return ()
    # A log that was read afresh shares no row with the old one, and may have lost some.
    first = history[0].number
    if old.bodies[first] is not new.bodies.get(first):
        return ()
    if old.patches is new.patches:
        return history
    patched = {number for number, _ in new.patches.keys() - old.patches.keys()}
    return history[: next((each.position for each in history if each.number in patched), None)]


class Sender(NamedTuple):
    """As much as tells conversations apart before a request is parsed."""

    user: str
    protocol: str
    session: str
    first_reply: bytes
    """How it starts, if no header names the session."""


def sender_of(user: str, protocol: str, session: str, body: bytes) -> Sender:
    found = None if session else _FIRST_REPLY.search(body)
    return Sender(user, protocol, session, body[found.end() : found.end() + 400] if found else b"")


class SessionCache:
    """Sessions' logs, which are small, and their latest requests, parsed, which are large.

    No host says that a session is over. So the room for requests widens whenever a session comes
    back to find its own gone, and narrows a little whenever one is let go.
    """

    def __init__(self, is_shared: bool) -> None:
        self._fewest = _FEWEST_IN_A_GATEWAY if is_shared else _FEWEST_REQUESTS
        self._room: float = self._fewest
        self._sessions: dict[SessionKey, CachedSession] = {}
        self._requests: dict[Sender, dict[Arrival, SessionKey | None]] = {}
        self._logs_kept: Shelf[SessionKey] = Shelf(_LOG_BYTES)
        self._requests_kept: Shelf[tuple[Sender, Arrival]] = Shelf(_REQUEST_BYTES)
        self._lock = threading.Lock()

    def get(self, key: SessionKey) -> CachedSession | None:
        return self._sessions.get(key)

    def of_user(self, user: str) -> list[CachedSession]:
        with self._lock:
            return [self._sessions[key] for key in self._logs_kept.of_user(user)]

    def use(self, key: SessionKey, arrival: Arrival) -> CachedSession:
        with self._lock:
            session = self._sessions[key] = self._sessions.get(key) or CachedSession(key.id)
            self._logs_kept.put(key, key.user, _log_bytes(session.log, arrival), arrival.time)
            if arrival.kind == "turn":
                if session.has_lost_its_request:
                    self._room = min(self._room + 1, self._fewest + len(self._sessions))
                session.awaiting_reply, session.has_lost_its_request = True, False
        return session

    def closest(self, sender: Sender, body: bytes) -> Arrival | None:
        """The next request of a conversation repeats nearly all the bytes of the last."""
        with self._lock:
            candidates = [*islice(reversed(self._requests.get(sender, {})), _MOST_COMPARED)]
        if len(candidates) < 2:
            return next(iter(candidates), None)

        def likeness(arrival: Arrival) -> tuple[int, int]:
            request = arrival.request
            return request.items_in_place(body), -abs(len(request.body) - len(body))

        return max(candidates, key=likeness)

    def keep(
        self,
        sender: Sender,
        arrival: Arrival,
        previous: Arrival | None,
        key: SessionKey | None,
        weight: int,
    ) -> None:
        """It takes the place of a request that it continues, but not of another conversation's."""
        with self._lock:
            alike = self._requests.setdefault(sender, {})
            if previous and previous in alike and arrival.continues(previous):
                del alike[previous]
                self._requests_kept.remove((sender, previous))
            alike[arrival] = key
            size = max(_request_bytes(arrival), 2 * weight)
            self._requests_kept.put((sender, arrival), sender.user, size, arrival.time)
            self._release(arrival.time, sender.user)

    def release(self, now: float) -> None:
        with self._lock:
            self._release(now, "")

    def _release(self, now: float, user: str) -> None:
        for sender, arrival in self._requests_kept.take_excess(user, int(self._room), now):
            key = self._requests[sender].pop(arrival)
            if not self._requests[sender]:
                del self._requests[sender]
            session = self._sessions.get(key) if key else None
            if session and _is_of(session.history, arrival):
                session.history, session.ledger_cache = (), LedgerCache()
                session.has_lost_its_request = True
                self._room = max(self._room - 1 / 8, self._fewest)
        for key in self._logs_kept.take_excess(user, int(self._room) + _MORE_LOGS, now):
            del self._sessions[key]


def _is_of(history: Sequence[Logged], arrival: Arrival) -> bool:
    messages = arrival.request.messages[: arrival.loggable]
    return not history or (len(history) == len(messages) and history[-1].message is messages[-1])


def _request_bytes(arrival: Arrival) -> int:
    """Roughly: its body, its parsed messages, and the ledger that is drawn from them."""
    return 10_000 + 3 * len(arrival.request.body) + 3000 * len(arrival.keys)


def _log_bytes(log: Log | None, arrival: Arrival) -> int:
    """Roughly. A revision holds a checkpoint."""
    messages = max(len(log.messages) if log else 0, len(arrival.keys))
    return 10_000 + 800 * messages + 20_000 * len(log.revisions if log else ())
