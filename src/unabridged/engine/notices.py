"""What the engine has to say to the user: logged, and kept for the plugins of the same scope.

What it says to the model is a patch instead; see `plan/reminders.py`.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from unabridged.config.scope import Scope
from unabridged.engine.recent import Recent

logger = logging.getLogger("unabridged")
_KEPT = 100
_MOST_AUDIENCES = 256


class Notice(NamedTuple):
    id: int
    """It rises, so that a plugin can show each notice once."""
    level: str
    text: str


@dataclass
class _Audience:
    """A project's hosts, or the host of one session."""

    kept: deque[Notice] = field(default_factory=lambda: deque(maxlen=_KEPT))
    handed_out: int = 0
    told: set[tuple[str, Hashable]] = field(default_factory=set)


class Notices:
    def __init__(self) -> None:
        # From the clock, so that they go on rising for a plugin that outlives this process.
        self._ids, self._lock = count(time.time_ns() // 1000), threading.RLock()
        self._audiences: Recent[tuple[str, str, str], _Audience] = Recent(_MOST_AUDIENCES)

    def tell(
        self,
        scope: Scope,
        text: str,
        level: int = logging.WARNING,
        session: str = "",
        fault: Exception | None = None,
    ) -> None:
        if scope.is_remote:
            # No plugin collects these, and the operator needs only what went wrong, and for whom.
            level = level if level > logging.INFO else logging.DEBUG
            session = " ".join(filter(None, (scope.user, session)))
        logger.log(level, "%s", text, exc_info=fault, extra={"session": session} if session else {})
        if level >= logging.INFO:
            with self._lock:
                name = "info" if level == logging.INFO else "warning"
                self._audience(scope).kept.append(Notice(next(self._ids), name, text))

    def tell_once(self, scope: Scope, text: str, occasion: Hashable) -> None:
        with self._lock:
            told = self._audience(scope).told
            if (text, occasion) in told:
                return
            told.add((text, occasion))
        self.tell(scope, text)

    def report_fault(self, scope: Scope, error: Exception, consequence: str) -> str:
        """The error's own text could quote a key or stored text, so only its kind is told."""
        text = f"internal {type(error).__name__}; {consequence}"
        self.tell(scope, text, logging.ERROR, fault=error)
        return text

    def after(self, scope: Scope, last_seen: int) -> list[Notice]:
        with self._lock:
            kept = {*self._audience(scope).kept, *self._audience(replace(scope, session="")).kept}
        return sorted(notice for notice in kept if notice.id > last_seen)

    def unseen(self, scope: Scope) -> list[Notice]:
        """For a hook, which cannot remember what it has shown."""
        with self._lock:
            audience = self._audience(scope)
            if notices := self.after(scope, audience.handed_out):
                audience.handed_out = notices[-1].id
        return notices

    def problems(self, scope: Scope) -> list[str]:
        """The latest few warnings, each once."""
        warnings = (notice.text for notice in self.after(scope, 0) if notice.level == "warning")
        return list(dict.fromkeys(warnings))[-5:]

    def _audience(self, scope: Scope) -> _Audience:
        key = scope.user, "" if scope.session else scope.stored_start, scope.session
        return self._audiences.put(key, self._audiences.get(key) or _Audience())
