"""Each reply once, whether the proxy saw it, hosts' files hold it, or both."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from unabridged.actions.report.cost import Charge
from unabridged.store import Store
from unabridged.store.events import IMPORTED, ChargeEvent, RequestEvent
from unabridged.store.records import Session

# A host notes when a reply began, and the proxy when it ended.
_NEARBY_SECONDS = 600


def paid_once(
    store: Store, sessions: Sequence[tuple[Session, Sequence[RequestEvent]]]
) -> Iterator[tuple[Session, Charge]]:
    """The proxy's count comes first, since a host may save one before the reply has ended."""
    relayed = _Relayed()
    for session, requests in sessions:
        for request in requests:
            if request.mode != IMPORTED and request.usage.input:
                relayed.add(session, request)
                yield session, Charge(request.model, request.time, request.usage)
    copies: dict[str, list[tuple[Session, ChargeEvent]]] = defaultdict(list)
    for session, _ in sessions:
        for saved in store.events(session.id, ChargeEvent):
            copies[saved.reply].append((session, saved))
    for same in copies.values():
        session, first = min(same, key=lambda copy: (copy[1].time, copy[0].updated))
        if not relayed.take(session, first):
            final = max((saved.usage for _, saved in same), key=lambda usage: usage.output)
            yield session, Charge(first.model, first.time, final)


class _Relayed:
    """A saved reply is one of these if it has the same input, in the same session or at that time.

    Not by its id: the proxy keeps none, and only some hosts do.
    """

    def __init__(self) -> None:
        self._by_place: dict[tuple[int, int, str | int], list[int]] = defaultdict(list)
        self._is_taken: list[bool] = []

    def add(self, session: Session, request: RequestEvent) -> None:
        usage, number = request.usage, len(self._is_taken)
        for place in (session.parent or session.id, int(request.time // _NEARBY_SECONDS)):
            self._by_place[usage.input, usage.cache_read, place].append(number)
        self._is_taken.append(False)

    def take(self, session: Session, saved: ChargeEvent) -> bool:
        """Each stands for one saved reply at most."""
        usage, slot = saved.usage, int(saved.time // _NEARBY_SECONDS)
        for place in (session.parent or session.id, slot, slot + 1, slot - 1):
            alike = self._by_place.get((usage.input, usage.cache_read, place))
            while alike:
                if not self._is_taken[number := alike.pop()]:
                    self._is_taken[number] = True
                    return True
        return False
