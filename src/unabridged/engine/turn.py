"""A request that is ready for the provider."""

from dataclasses import dataclass, field

from unabridged.core.view import Logged, View, view_tokens
from unabridged.engine.arrival import Arrival
from unabridged.engine.sessions import Held
from unabridged.store.rows import LastTurn


@dataclass
class Turn:
    arrival: Arrival
    body: bytes
    held: Held | None = None
    history: list[Logged] = field(default_factory=list)
    """Empty unless the request was logged."""
    view: View = field(default_factory=list)
    state: LastTurn = field(default_factory=LastTurn)
    warning: str = ""

    @property
    def counted(self) -> int:
        """The size of the body by our tokenizer, uncalibrated."""
        return self.state.conditions.overhead + view_tokens(self.view)


@dataclass
class Totals:
    """Of the turns that this process has completed."""

    requests: int = 0
    tokens: int = 0
    host_tokens: int = 0
    session: str = ""
    """The latest that is not a subagent's."""

    def add(self, turn: Turn) -> None:
        self.requests += 1
        self.tokens += turn.state.tokens
        self.host_tokens += turn.state.host_tokens
        if turn.held:
            self.session = turn.held.log.session.parent or turn.held.log.session.id
