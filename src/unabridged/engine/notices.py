"""What the engine has to say to the user: logged, and kept for the plugins of the same scope.

What it says to the model is a patch instead; see `plan/reminders.py`.
"""

import logging
import threading
from collections import deque
from itertools import count
from typing import NamedTuple

from unabridged.config.scope import Scope

logger = logging.getLogger("unabridged")
_KEPT = 100


class Notice(NamedTuple):
    id: int
    """It rises, so that a plugin can show each notice once."""
    level: str
    text: str


class Notices:
    def __init__(self) -> None:
        self._ids, self._lock = count(1), threading.Lock()
        self._by_scope: dict[tuple[str, str], deque[Notice]] = {}

    def tell(
        self,
        scope: Scope,
        text: str,
        level: int = logging.WARNING,
        session: str = "",
        fault: Exception | None = None,
    ) -> None:
        logger.log(level, "%s", text, exc_info=fault, extra={"session": session} if session else {})
        if level >= logging.INFO:
            with self._lock:
                kept = self._by_scope.setdefault((scope.user, scope.project), deque(maxlen=_KEPT))
                name = "info" if level == logging.INFO else "warning"
                kept.append(Notice(next(self._ids), name, text))

    def report_fault(self, scope: Scope, error: Exception, consequence: str) -> str:
        """The error's own text could quote a key or stored text, so only its kind is told."""
        text = f"internal {type(error).__name__}; {consequence}"
        self.tell(scope, text, logging.ERROR, fault=error)
        return text

    def after(self, scope: Scope, last_seen: int) -> list[Notice]:
        with self._lock:
            kept = self._by_scope.get((scope.user, scope.project), ())
            return [notice for notice in kept if notice.id > last_seen]

    def problems(self, scope: Scope) -> list[str]:
        """The latest few warnings, each once."""
        warnings = (notice.text for notice in self.after(scope, 0) if notice.level == "warning")
        return list(dict.fromkeys(warnings))[-5:]
