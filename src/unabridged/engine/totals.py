"""What a process has done so far, for a launcher's last line and a gateway's metrics."""

from dataclasses import dataclass, field

from unabridged.engine.recent import Recent
from unabridged.store.records import Session

_MOST_COUNTED = 1000


@dataclass
class Totals:
    """Of the turns that have had their reply."""

    requests: int = 0
    tokens: int = 0
    host_tokens: int = 0
    sessions: Recent[str, None] = field(default_factory=lambda: Recent(_MOST_COUNTED))
    """The user's own, without their subagents."""
    latest_session: str = ""

    def add(self, session: Session) -> None:
        self.requests += 1
        self.tokens += session.last_turn.tokens
        self.host_tokens += session.last_turn.host_tokens
        if not (session.parent and self.sessions):
            self.latest_session = session.parent or session.id
            self.sessions.put(self.latest_session, None)
