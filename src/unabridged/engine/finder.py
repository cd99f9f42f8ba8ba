"""Giving each request its session. `lookup.py` has the rules that say which one that is."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from unabridged.config.scope import Scope
from unabridged.engine import lookup
from unabridged.engine.arrival import Arrival
from unabridged.engine.cache import CachedSession, SessionCache, SessionKey
from unabridged.engine.faults import Faults
from unabridged.engine.turn import NameTaken
from unabridged.store import Store

T = TypeVar("T")


class Finder:
    def __init__(self, sessions: SessionCache, faults: Faults) -> None:
        self._sessions, self._faults = sessions, faults
        self._finding = threading.Lock()
        self.handoff = ""
        """A session whose log the next new conversation takes over."""
        self.has_handed_off = False
        self.recover_history: Callable[[str], None] = lambda session: None
        """Stores what a session held before the host compacted it, if we never saw that."""

    def in_its_session(
        self, store: Store, arrival: Arrival, scope: Scope, take: Callable[[CachedSession, bool], T]
    ) -> T:
        """`take` is given the session, and whether its name has just been made up."""
        while True:
            session, is_new = self._find(store, arrival, scope)
            try:
                return take(session, is_new)
            except NameTaken:
                # It is the other process's, which may still be waiting for its reply.
                continue
            except Exception:
                session.awaiting_reply = False
                raise

    def take_handoff_back(self, session: CachedSession) -> None:
        """From a conversation that left nothing in the log, so that the next one gets it."""
        if session.handoff and not session.log:
            self.handoff, self.has_handed_off = session.handoff, False

    def _find(self, store: Store, arrival: Arrival, scope: Scope) -> tuple[CachedSession, bool]:
        name = lookup.continued(store, arrival, scope)
        if self._recover_if_unseen(store, arrival, scope, name):
            name = lookup.continued(store, arrival, scope)

        def is_busy(session_id: str, unless_cached: bool = False) -> bool:
            cached = self._sessions.get(SessionKey(scope.user, session_id))
            return cached.awaiting_reply if cached else unless_cached

        is_new = False
        with self._finding if self.handoff or not name else contextlib.nullcontext():
            # A session that this process does not know may be waiting for its reply in another.
            may_be_busy = partial(is_busy, unless_cached=store.is_shared)
            if not (name := name or lookup.unanswered(store, arrival, scope, may_be_busy)):
                name, is_new = lookup.unused_name(store, arrival, is_busy), True
            session = self._sessions.use(SessionKey(scope.user, name), arrival)
            is_first = arrival.kind == "turn" and arrival.is_opening and not arrival.origin.parent
            if self.handoff and is_first and not store.version(name):
                session.handoff, self.has_handed_off = self.handoff, True
                # A request with no tools may be a small task of the host's, ahead of the real one.
                if arrival.request.tool_names:
                    self.handoff = ""
        return session, is_new

    def _recover_if_unseen(self, store: Store, arrival: Arrival, scope: Scope, name: str) -> bool:
        # A subagent that inherits a summary starts from its parent's log instead.
        if not arrival.summary or arrival.origin.parent:
            return False
        named = arrival.origin.session or (arrival.origin.host and arrival.summary_name)
        cached = self._sessions.get(SessionKey(scope.user, name))
        if not named or (cached and cached.log) or (name and store.version(name)):
            return False
        if scope.settings_for(arrival.request.model).mode != "off":
            with self._faults.caught(scope, None, "the session starts at the host's summary"):
                self.recover_history(named)
        return True
