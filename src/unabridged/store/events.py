"""What happened in a session. `KIND` and the field names are the stored format.

A field that is added here must be filled in for older events by the migration.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

from unabridged.core.model.usage import Usage

Billing = Literal["metered", "local", "login", "google_login", "keyed_local", "unknown", "unseen"]
"""What a session's requests show of how its upstream is paid for."""

IMPORTED = "imported"
"""The mode of a request that is known only from a host's saved session."""

_LONGEST_TEXT = 1000


@dataclass(frozen=True)
class Event:
    KIND: ClassVar[str]
    time: float = field(default=0, kw_only=True, compare=False)
    """When it was stored. The store fills this in, unless it is given."""

    def bounded(self) -> Self:
        """As it is stored. An event quotes a path or a reason, never a whole text."""
        long = {
            name: value[:_LONGEST_TEXT]
            for name, value in vars(self).items()
            if isinstance(value, str) and len(value) > _LONGEST_TEXT
        }
        return replace(self, **long) if long else self  # type: ignore[arg-type]


@dataclass(frozen=True)
class RequestEvent(Event):
    """The provider answered a request."""

    KIND = "request"
    message: int
    """The last one that the request held."""
    model: str
    revision: int
    budget: int
    tokens: int
    host_tokens: int
    usage: Usage
    human_turn: bool
    mode: str
    """Empty if the release that stored it did not note one."""


@dataclass(frozen=True)
class BranchEvent(Event):
    """The session was found on another git branch than before."""

    KIND = "branch"
    name: str


@dataclass(frozen=True)
class ChargeEvent(Event):
    """A host's saved session shows that a reply was paid for. The proxy may have seen it too."""

    KIND = "charge"
    reply: str
    """The same in every session that has a copy of it."""
    model: str
    usage: Usage


@dataclass(frozen=True)
class EpochEvent(Event):
    """The host compacted its history."""

    KIND = "epoch"
    after: int
    """The last message of the epoch before."""


@dataclass(frozen=True)
class OverflowEvent(Event):
    """The provider found a request too long. The figures are those that it gave."""

    KIND = "overflow"
    window: int | None
    tokens: int | None


@dataclass(frozen=True)
class NoticeEvent(Event):
    """Something that the user was told."""

    KIND = "notice"
    text: str


@dataclass(frozen=True)
class ErrorEvent(Event):
    """A fault of ours."""

    KIND = "error"
    text: str


@dataclass(frozen=True)
class EditEvent(Event):
    """The model edited its context, or tried to."""

    KIND = "edit"
    accepted: bool
    via: str
    """tool or mirror."""
    revision: int
    """The one that it became; 0 if it was refused."""
    message: int
    text: str
    """What it changed, or why it was refused."""

    @classmethod
    def refusal(cls, via: str, message: int, reason: str) -> Self:
        return cls(False, via, 0, message, reason)


@dataclass(frozen=True)
class PutOffEvent(Event):
    """A revision was due, and had to wait."""

    KIND = "put_off"
    revision: int
    tokens: int
    message: int
    reason: str


@dataclass(frozen=True)
class DamageEvent(Event):
    """A sign that a revision dropped something that was still wanted."""

    KIND = "damage"
    kind: str
    message: int
    subject: str
    revision: int


@dataclass(frozen=True)
class ModelCallEvent(Event):
    """A call of our own."""

    KIND = "model_call"
    purpose: str
    model: str
    seconds: float
    failed: bool
    error: str
    fallback: bool
    """Whether it went to another model than the first choice."""
    input: int
    cache_read: int
    cache_write: int
    output: int
    cache_write_1h: int = 0

    @property
    def usage(self) -> Usage:
        return Usage(
            self.input, self.cache_read, self.cache_write, self.output, self.cache_write_1h
        )


@dataclass(frozen=True)
class SummaryEvent(Event):
    """A model's text for a summary was verified."""

    KIND = "summary"
    summary: int
    outcome: str
    score: int | None
    covers: int
    """The tokens of its span."""


@dataclass(frozen=True)
class HandoverEvent(Event):
    """The working model's handover came, or a request for one failed."""

    KIND = "handover"
    route: Literal["request", "tool"]
    message: int
    """The last of its span."""
    problem: str
    """Why it was not kept; empty if it was."""
    removed: int = 0
    """How many passages verification took out."""
    reason: str = ""
    """The server's own words, if it refused."""


@dataclass(frozen=True)
class CapEvent(Event):
    """Work of ours stopped at its limit on tokens or time."""

    KIND = "cap"
    work: str


@dataclass(frozen=True)
class HealEvent(Event):
    """A heal ended, with this many summaries of each outcome."""

    KIND = "heal"
    repaired: int
    improved: int
    refused: int
    blocked: int


@dataclass(frozen=True)
class AskEvent(Event):
    """A question was put to the reader."""

    KIND = "ask"
    answered: bool


@dataclass(frozen=True)
class BillingEvent(Event):
    """The session's upstream is paid for otherwise than before."""

    KIND = "billing"
    billing: Billing


EVENTS: tuple[type[Event], ...] = tuple(Event.__subclasses__())
