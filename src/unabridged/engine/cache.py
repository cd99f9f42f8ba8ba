"""What a process keeps from one request to the next, so that each costs only what is new in it."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from unabridged.core.model.view import Logged
from unabridged.engine.arrival import Arrival
from unabridged.engine.ledger_cache import LedgerCache
from unabridged.engine.plan import Inputs, Plan
from unabridged.store import Store
from unabridged.store.log import Log

_IDLE_SECONDS = 30 * 60
_MOST_KEPT = 64
_FEWEST_IN_USE = 4
_REQUESTS_OF_A_SESSION = 3
# Of request bodies. Parsed, each takes about four times its size.
_MOST_BYTES = 96 * 2**20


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
    last_used: float = 0
    request_bytes: int = 0
    awaiting_reply: bool = False
    """While it is, a request that opens alike is another conversation, and not a retry."""
    handoff: str = ""
    """The session whose log it is to start from."""
    mirror_problem: str = ""
    background_work: Future[Any] | None = None
    handovers_asked: dict[int, int] = field(default_factory=dict)
    """How often, under the revision in force, which is the one key."""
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


class SessionCache:
    def __init__(self) -> None:
        self._sessions: dict[SessionKey, CachedSession] = {}
        """The least recently used first."""
        self._taking_turns: deque[int] = deque([_FEWEST_IN_USE], maxlen=4 * _MOST_KEPT)
        """For each recent request: how many sessions had one since its own session's last."""
        self._lock = threading.Lock()

    def get(self, key: SessionKey) -> CachedSession | None:
        return self._sessions.get(key)

    def of_user(self, user: str) -> list[CachedSession]:
        with self._lock:
            return [session for key, session in self._sessions.items() if key.user == user]

    @property
    def in_use(self) -> int:
        """No host says that a session is over, so this goes by how many have been taking turns."""
        with self._lock:
            return max(_FEWEST_IN_USE, *self._taking_turns)

    def use(self, key: SessionKey, arrival: Arrival) -> CachedSession:
        with self._lock:
            latest_first = [*reversed(self._sessions)]
            self._taking_turns.append(latest_first.index(key) + 1 if key in self._sessions else 0)
            session = self._sessions.pop(key, None) or CachedSession(key.id)
            self._sessions[key] = session
            session.last_used = arrival.time
            if arrival.kind == "turn":
                session.awaiting_reply, session.request_bytes = True, len(arrival.request.body)
        return session

    def release(self, now: float) -> None:
        """Lets go of idle sessions, and of the bulk of those that seem to be over."""
        in_use = self.in_use
        with self._lock:
            size = 0
            for rank, (key, session) in enumerate([*reversed(self._sessions.items())]):
                size += session.request_bytes
                if session.last_used < now - _IDLE_SECONDS or rank >= _MOST_KEPT:
                    del self._sessions[key]
                elif session.request_bytes and rank and (rank >= in_use or size > _MOST_BYTES):
                    session.history, session.request_bytes = (), 0
                    if rank >= in_use:
                        session.ledger_cache = LedgerCache()


class RequestCache:
    """Recent requests, parsed. The next of the same conversation repeats nearly all their bytes."""

    def __init__(self) -> None:
        self._kept: list[tuple[tuple[str, ...], Arrival]] = []
        """Each with its sender: a user, a protocol, and the session that its headers name."""
        self._lock = threading.Lock()

    def closest(self, sender: tuple[str, ...], body: bytes) -> Arrival | None:
        with self._lock:
            candidates = [arrival for of, arrival in self._kept if of == sender]
        if len(candidates) < 2:
            return next(iter(candidates), None)

        def likeness(arrival: Arrival) -> tuple[int, int]:
            request = arrival.request
            return request.items_in_place(body), -abs(len(request.body) - len(body))

        return max(candidates, key=likeness)

    def keep(self, sender: tuple[str, ...], arrival: Arrival, previous: Arrival | None) -> None:
        """It takes the place of a request that it continues, but not of another conversation's."""
        continued = previous if previous and arrival.continues(previous) else None
        with self._lock:
            self._kept = [each for each in self._kept if each[1] is not continued]
            self._kept.append((sender, arrival))

    def release(self, now: float, sessions: int) -> None:
        with self._lock:
            recent = [each for each in self._kept if each[1].time >= now - _IDLE_SECONDS]
            self._kept = recent[-_REQUESTS_OF_A_SESSION * sessions :]
            size = sum(len(arrival.request.body) for _, arrival in self._kept)
            while size > _MOST_BYTES and len(self._kept) > 1:
                size -= len(self._kept.pop(0)[1].request.body)
