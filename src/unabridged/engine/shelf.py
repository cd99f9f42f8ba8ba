"""Deciding what a cache lets go of, at a cost that does not grow with what it holds."""

from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator
from typing import Generic, NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)

_IDLE_SECONDS = 30 * 60


class _Use(NamedTuple):
    user: str
    size: int
    time: float


class Shelf(Generic[K]):
    """The limits are each user's. All together get twice as much, so none pushes out all others."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._total = most_bytes, 0
        self._uses: OrderedDict[K, _Use] = OrderedDict()
        """The least recent first."""
        self._of_user: dict[str, OrderedDict[K, None]] = {}
        self._bytes: Counter[str] = Counter()

    def of_user(self, user: str) -> list[K]:
        return list(self._of_user.get(user, ()))

    def put(self, key: K, user: str, size: int, now: float) -> None:
        if key in self._uses:
            self.remove(key)
        self._uses[key] = _Use(user, size, now)
        self._of_user.setdefault(user, OrderedDict())[key] = None
        self._bytes[user] += size
        self._total += size

    def remove(self, key: K) -> None:
        user, size, _ = self._uses.pop(key)
        self._bytes[user] -= size
        self._total -= size
        del self._of_user[user][key]

    def take_excess(self, user: str, most: int, now: float) -> Iterator[K]:
        """After a `put` for this user. The latest stays, however large it is, until it is idle."""
        own = self._of_user.get(user) or ()
        while len(own) > 1 and (len(own) > most or self._bytes[user] > self._most_bytes):
            self.remove(oldest := next(iter(own)))
            yield oldest
        while self._uses:
            oldest, use = next(iter(self._uses.items()))
            is_full = len(self._uses) > 2 * most or self._total > 2 * self._most_bytes
            if not (is_full and len(self._uses) > 1) and use.time >= now - _IDLE_SECONDS:
                return
            self.remove(oldest)
            yield oldest
