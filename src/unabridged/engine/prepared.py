"""A request that is ready for the provider."""

from dataclasses import dataclass
from pathlib import Path

from unabridged.config.scope import Scope
from unabridged.engine.arrival import Arrival
from unabridged.engine.cache import CachedSession
from unabridged.engine.plan import Inputs, Plan
from unabridged.store.records import LastTurn


@dataclass(frozen=True, eq=False)
class Prepared:
    arrival: Arrival
    scope: Scope
    body: bytes
    session: CachedSession | None = None
    inputs: Inputs | None = None
    plan: Plan | None = None
    """None after a fault, which `warning` then names."""
    warning: str = ""
    dump: Path | None = None
    """Where the body was saved, under `dump_requests`."""

    @property
    def is_logged(self) -> bool:
        """Whether it was a turn, whose reply belongs in the log too."""
        return bool(self.plan and self.plan.changes and self.plan.history)

    @property
    def state(self) -> LastTurn:
        return self.plan.log.session.last_turn if self.plan else LastTurn()
