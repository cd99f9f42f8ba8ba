"""A request that is ready for the provider."""

from dataclasses import dataclass
from pathlib import Path

from unabridged.config.scope import Scope
from unabridged.engine.arrival import Arrival
from unabridged.engine.cache import CachedSession
from unabridged.engine.plan import Inputs, Plan
from unabridged.store.records import LastTurn


@dataclass
class Unlogged:
    """Of a turn that went while the store was down. It is logged late, once it has ended."""

    plan: Plan
    """The last good view."""
    has_ended: bool = False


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
    is_stored: bool = True
    """False for a trial, until it has worked."""
    tried: tuple[int, ...] = ()
    """The hashes of the bodies that the provider has refused for this request of the host's."""
    unlogged: Unlogged | None = None

    @property
    def is_turn(self) -> bool:
        """Whether it was logged as part of its conversation, so that its reply is to be too."""
        return bool(self.plan and self.plan.changes and self.plan.history)

    @property
    def wants_reply(self) -> bool:
        return self.is_turn or bool(self.unlogged)

    @property
    def is_called_for(self) -> bool:
        """Whether it is a trial that the provider has asked for in so many words."""
        return bool(self.inputs and self.inputs.remedy and not self.inputs.remedy.is_guess)

    @property
    def is_changed(self) -> bool:
        """If not, the host's own bytes go upstream, still compressed if they were."""
        return self.body is not self.arrival.request.body

    @property
    def state(self) -> LastTurn:
        return self.plan.log.session.last_turn if self.plan else LastTurn()
