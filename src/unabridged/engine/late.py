"""Logging a turn that went while the store was down, once the store is back."""

import copy
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from unabridged.config.scope import Scope
from unabridged.core.model.messages import full_text
from unabridged.engine.arrival import Arrival
from unabridged.engine.backlog import Backlog
from unabridged.engine.cache import CachedSession
from unabridged.engine.finder import Finder
from unabridged.engine.notices import Notices
from unabridged.engine.plan import plan_late
from unabridged.engine.prepared import Prepared
from unabridged.engine.turn import Planner, take_turn
from unabridged.store import Store
from unabridged.wire.reply import Reply

# What a parsed reply takes beside its text, roughly.
_REPLY_BYTES = 10_000


class LateLogging:
    def __init__(
        self, store: Store, finder: Finder, notices: Notices, clock: Callable[[], float]
    ) -> None:
        self._store, self._finder, self._notices, self._clock = store, finder, notices, clock
        self._backlog = Backlog()

    def add_turn(self, prepared: Prepared, reply: Reply | None) -> None:
        """When its request has ended. One that was logged in time is passed over."""
        if not (unlogged := prepared.unlogged) or unlogged.has_ended:
            return
        unlogged.has_ended, revision = True, unlogged.plan.revision
        # A conversation's requests share their parsed messages, but not their bodies.
        arrival = copy.copy(prepared.arrival)
        arrival.request = replace(arrival.request, body=b"")
        arrival.reply = reply.entries[0] if reply and reply.entries else None
        planner = partial(plan_late, revision.number if revision else 0, reply)
        size = _REPLY_BYTES + sum(len(full_text(e.message)) for e in reply.entries) if reply else 0
        write = partial(self._log_turn, arrival, prepared.scope, planner)
        self.add(prepared.scope, arrival, size, write)

    def add(self, scope: Scope, arrival: Arrival, size: int, write: Callable[[], None]) -> None:
        """`write` holds the parsed request, and `size` bytes more."""
        if not self._backlog.add(scope.user, arrival, size, write):
            text = "too much waits for the store; this turn will be logged from the next request"
            self._notices.tell(scope, text, logging.ERROR)

    def catch_up(self, user: str, arrival: Arrival) -> None:
        self._backlog.catch_up(user, arrival)

    def close(self) -> None:
        self._backlog.close()

    def _log_turn(self, arrival: Arrival, scope: Scope, planner: Planner) -> None:
        store, named = self._store.of_user(scope.user), arrival.origin.session
        if named and store.upkeep.was_forgotten(named):
            return

        def take(session: CachedSession, is_new: bool) -> None:
            now = self._clock()
            take_turn(store, session, arrival, scope, now, self._notices, planner, is_new=is_new)
            session.awaiting_reply = False

        self._finder.in_its_session(store, arrival, scope, take)
