"""What could not be logged while the store was down. It waits in memory until the store is back."""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from unabridged.engine.arrival import Arrival
from unabridged.store import StoreError

logger = logging.getLogger("unabridged")

_MOST_BYTES = 512 * 2**20
# Beside its text, roughly: what a parsed message takes, and each request that shares it.
_BYTES_A_MESSAGE, _BYTES_A_REFERENCE = 2000, 100
_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _CLOSING_SECONDS = 0.1, 1, 2
# An error with no known cause may lie in the write itself, which must not block those after it.
_MOST_UNEXPLAINED = 30


class _Write(NamedTuple):
    run: Callable[[], object]
    size: int


@dataclass
class _Queue:
    """One conversation's writes, in order."""

    writes: deque[_Write] = field(default_factory=deque)
    held: set[int] = field(default_factory=set)
    """The ids of the parts of its last write's request, most of which the next one shares."""
    unexplained: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


def _conversation(user: str, arrival: Arrival) -> tuple[str, str]:
    return user, arrival.origin.session or arrival.opening


class Backlog:
    def __init__(self) -> None:
        self._queues: dict[tuple[str, str], _Queue] = {}
        self._bytes: Counter[str] = Counter()
        self._lock, self._give_up_at = threading.Lock(), math.inf
        self._thread: threading.Thread | None = None

    def add(self, user: str, arrival: Arrival, size: int, write: Callable[[], object]) -> bool:
        """`write` holds the parsed request, and `size` bytes more. False if there is no room.

        A user gets no more than is left for the others.
        """
        key, request = _conversation(user, arrival), arrival.request
        parts = {
            id(item): item.size + _BYTES_A_MESSAGE * len(item.entries) for item in request.items
        }
        parts |= {id(raw): 2 * len(raw) for raw in request.raw_fields.values()}
        with self._lock:
            queue = self._queues.get(key) or _Queue()
            size += sum(parts[each] for each in parts.keys() - queue.held)
            size += _BYTES_A_REFERENCE * len(parts)
            if self._bytes[user] + size > _MOST_BYTES - self._bytes.total():
                return False
            queue.writes.append(_Write(write, size))
            self._queues[key], queue.held = queue, set(parts)
            self._bytes[user] += size
            if not self._thread:
                self._thread = threading.Thread(target=self._keep_trying, daemon=True)
                self._thread.start()
        return True

    def catch_up(self, user: str, arrival: Arrival) -> None:
        """Logs what came before this request in its conversation. Raises `StoreError`."""
        if self._queues:
            self._write(_conversation(user, arrival))

    def close(self) -> None:
        self._give_up_at = time.monotonic() + _CLOSING_SECONDS
        if thread := self._thread:
            thread.join()
        if lost := sum(len(queue.writes) for queue in self._queues.values()):
            logger.error("the store is still down, so %d turns or replies are not logged", lost)

    def _keep_trying(self) -> None:
        pause = _PAUSE_SECONDS
        while key := self._next():
            try:
                self._write(key)
                pause = _PAUSE_SECONDS
            except StoreError:
                if time.monotonic() > self._give_up_at:
                    return
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _next(self) -> tuple[str, str] | None:
        """They take turns, so that one which keeps failing holds up no other."""
        with self._lock:
            if key := next(iter(self._queues), None):
                self._queues[key] = self._queues.pop(key)
            else:
                self._thread = None
            return key

    def _write(self, key: tuple[str, str]) -> None:
        if not (queue := self._queues.get(key)):
            return
        with queue.lock:
            while queue.writes:
                try:
                    queue.writes[0].run()
                except StoreError as error:
                    if error.cause == "other":
                        queue.unexplained += 1
                    if queue.unexplained < _MOST_UNEXPLAINED:
                        raise
                    logger.error("%s; a turn was not logged", error)
                except Exception as error:
                    logger.exception("internal %s; a turn was not logged", type(error).__name__)
                queue.unexplained = 0
                with self._lock:
                    self._bytes[key[0]] -= queue.writes.popleft().size
                    if not queue.writes:
                        del self._queues[key]
