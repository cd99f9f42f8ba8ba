"""How each session's host reaches its model. That includes its key, so it stays in memory."""

import threading

from unabridged.engine.cache import SessionKey
from unabridged.summarize.endpoints import Endpoint

_MOST_KEPT = 1000


class Credentials:
    def __init__(self) -> None:
        self._endpoints: dict[SessionKey, Endpoint] = {}
        self._lock = threading.Lock()

    def of(self, session: SessionKey) -> Endpoint | None:
        """None unless a turn of the session has lately come through this process."""
        return self._endpoints.get(session)

    def hold(self, session: SessionKey, endpoint: Endpoint) -> None:
        with self._lock:
            self._endpoints.pop(session, None)
            self._endpoints[session] = endpoint
            if len(self._endpoints) > _MOST_KEPT:
                del self._endpoints[next(iter(self._endpoints))]
