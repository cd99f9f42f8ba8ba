"""Reporting an error that must not stop the request: to the user, and in the session's events."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from unabridged.config.scope import Scope
from unabridged.engine.cache import CachedSession
from unabridged.engine.notices import Notices
from unabridged.store import Store, StoreError
from unabridged.store.events import ErrorEvent


class Faults:
    def __init__(self, store: Store, notices: Notices, clock: Callable[[], float]) -> None:
        self._store, self._notices, self._clock = store, notices, clock

    @contextlib.contextmanager
    def caught(
        self, scope: Scope, session: CachedSession | None, consequence: str
    ) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.report(scope, session, error, consequence)

    def report(
        self, scope: Scope, session: CachedSession | None, error: Exception, consequence: str
    ) -> str:
        """Returns what the user is told."""
        if isinstance(error, StoreError):
            self._notices.tell(scope, text := f"{error}; {consequence}", logging.ERROR)
            return text
        text = self._notices.report_fault(scope, error, consequence)
        if session:
            with contextlib.suppress(StoreError):
                store = self._store.of_user(scope.user)
                store.add_event(session.id, ErrorEvent(text), self._clock())
        return text
