"""What the store holds. Field names are the stored format; see `codec.py`."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from unabridged.core.budget.policy import Conditions, Limits, make_limits
from unabridged.core.model.messages import Role
from unabridged.core.model.view import Author
from unabridged.core.settings.table import Settings, make_settings


@dataclass(frozen=True)
class SystemSection:
    """What we add to a session's system prompt. It is replayed until its settings change."""

    text: str = ""
    tokens: int = 0
    mirror: str = ""
    """The path of the mirror file."""
    steering: str = ""
    steering_hash: str = ""
    since: int = 0
    """The newest address when it last changed."""


@dataclass(frozen=True)
class MirrorState:
    """How to tell the model's edit of the mirror file from what we left there."""

    mirrored: str = ""
    """The hash of the text that the last turn meant to write."""
    mirrored_line: str = ""
    """Its first line."""
    replaced: str = ""
    """The stamp of the file that it was to replace, which is still there if the write failed."""


@dataclass(frozen=True)
class Told:
    """What has been said already, so that nothing is said twice, and what waits to be said."""

    budget_raised: bool = False
    reminded: int = 0
    """How many tiers of the budget the model has been told of."""
    put_off: str = ""
    """Why a revision that is due is waiting."""
    untold: tuple[str, ...] = ()
    """What the model is to be told with the next message that has a place for it."""


@dataclass(frozen=True)
class RequestTraits:
    """What planning needs to know of a request, beside its history."""

    protocol: str = ""
    has_tools: bool = False
    manual_thinking: bool = False
    recall: str = ""
    """How its model can fetch an address; empty if it has no way."""
    caller: str = ""
    """A few digits of a salted hash of its credentials: enough to tell two callers apart."""
    keeps_thinking: bool = False
    binds_thinking: bool = False


@dataclass(frozen=True)
class LastTurn:
    """Enough of a session's latest request to show or revise its view from another process."""

    model: str = ""
    time: float = 0
    path: tuple[tuple[int, int], ...] = ()
    """The request's addresses, in order, as runs."""
    request: RequestTraits = field(default_factory=RequestTraits)
    settings: dict[str, str] = field(default_factory=dict)
    conditions: Conditions = field(default_factory=Conditions)
    revision: int = 0
    budget: int = 0
    tokens: int = 0
    host_tokens: int = 0
    """What the host sent, before any revision or patch."""
    reported: int = 0
    """The provider's count of the view, once a reply has given it."""

    @property
    def used_settings(self) -> Settings:
        return make_settings(self.settings)

    @property
    def best_count(self) -> int:
        """The view's tokens: by the provider's count if there is one, else by ours."""
        return self.reported or self.tokens

    @property
    def numbers(self) -> list[int]:
        return [number for first, last in self.path for number in range(first, last + 1)]


def runs(numbers: Sequence[int]) -> tuple[tuple[int, int], ...]:
    ends = [at for at in range(1, len(numbers)) if numbers[at] != numbers[at - 1] + 1]
    spans = pairwise([0, *ends, len(numbers)]) if numbers else ()
    return tuple((numbers[start], numbers[end - 1]) for start, end in spans)


@dataclass(frozen=True)
class Session:
    id: str
    parent: str = ""
    host: str = ""
    project: str = ""
    started_in: str = ""
    created: float = 0
    updated: float = 0
    version: int = 0
    """Zero until it is stored."""
    tip: int = 0
    inherited: int = 0
    settings: dict[str, str] = field(default_factory=dict)
    """Those that were set for this session alone."""
    last_turn: LastTurn = field(default_factory=LastTurn)
    system_section: SystemSection = field(default_factory=SystemSection)
    mirror: MirrorState = field(default_factory=MirrorState)
    told: Told = field(default_factory=Told)
    reruns: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """Where a rewind brought other text to an address: each run's first variant, the live last."""
    summarized_through: int = 0
    """Where the history ended that the host has asked to have summarized, if before the tip."""
    host_summary: str = ""
    """For a host that names no session: the `summary_name` of its latest summary."""
    title: str = ""
    """The host's name for it, or else the opening of the user's first words. One line."""
    traces: tuple[str, ...] = ()
    """What its saved file shows of its repository: `checkout:`, `remote:` or `file:`, and which."""

    def turn_settings(self, overrides: Mapping[str, str] | None = None) -> Settings:
        """Those of its last turn, with what has been set for the session since."""
        return make_settings({**self.last_turn.settings, **self.settings, **(overrides or {})})

    def limits(self, overrides: Mapping[str, str] | None = None) -> Limits:
        return make_limits(self.turn_settings(overrides), self.last_turn.conditions)


class MessageRow(NamedTuple):
    number: int
    parent: int
    role: Role
    key: str
    tools: str
    recalled: bool
    provisional: bool
    created: float
    relayed: bool = False
    """Whether it is a reply that the provider gave through us, and not one the host brought."""


class BodyRow(NamedTuple):
    message: int
    variant: int
    body_hash: str
    """Stored and exported as `digest`."""
    tokens: int
    bound_tokens: int
    made_under: int


class Content(NamedTuple):
    protocol: str
    text: str
    wire: bytes


@dataclass(frozen=True)
class Proposal:
    kind: Literal["compact", "undo", "reset", "edit", "prompt", "tell"]
    """`prompt` asks the model to make an edit, and `tell` shows `focus` to the user."""
    focus: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    edits: list[dict[str, str]] = field(default_factory=list)
    author: Author = "user"
    anchor: int = 0
    """An edit lapses if the conversation goes back past this message."""


class ModelFact(NamedTuple):
    """Something known of a model at an upstream, such as its window."""

    upstream: str
    model: str
    fact: str
    value: float
    expires: float


class Token(NamedTuple):
    """What is kept of a user's token for a gateway."""

    user: str
    hash: str
    created: float


def token_hash(token: str) -> str:
    """A token is random, so a quick hash guards it as well as a slow one."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Listed(NamedTuple):
    """What is needed of a session to forget it. A damaged one, or an old format, has this too."""

    id: str
    parent: str = ""
    project: str = ""
    mirror_dir: str | None = None
