"""What goes into planning, and what comes out."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from unabridged.core.ledger import Ledger
from unabridged.core.model.messages import Json, Message
from unabridged.core.model.rules import Rule
from unabridged.core.model.view import Logged, Revision, View, view_tokens
from unabridged.core.settings.table import Settings
from unabridged.core.summaries.tree import Summary
from unabridged.core.terms import Word
from unabridged.engine.ledger_cache import LedgerCache
from unabridged.store.log import Changes, Log
from unabridged.store.records import BodyRow, Session, SystemSection
from unabridged.store.search import Passage


class Source(NamedTuple):
    """The session that a new one starts as a copy of."""

    log: Log
    is_handoff: bool
    """Else the host has forked it, and sends its history."""


class MirrorFile(NamedTuple):
    stamp: str
    """It changes whenever the file is written, even with the same text."""
    text: str = ""
    problem: str = ""
    """Why it cannot be read."""


class Lead(NamedTuple):
    """A passage that a pointer may quote. The text around it tells what in it is a secret."""

    passage: Passage
    before: str
    after: str


class Leads(NamedTuple):
    """What a search of the session found for the new human message, on any branch."""

    leads: Sequence[Lead]
    """The best first."""
    rarity: Mapping[Word, float]
    """Of each of the message's words: zero if every passage holds it."""
    searched: int
    """How many passages there were."""


class Stop(NamedTuple):
    """The end of an earlier session."""

    session: Session
    time: str
    branch: str
    ledger: Ledger
    """Of its last requests and steps alone, with secrets masked."""
    handover: Summary | None
    replies: int
    """Among its last steps."""
    has_ended_its_turn: bool


class Past(NamedTuple):
    """What a briefing is made of."""

    sessions: int
    stop: Stop | None
    quotes: Sequence[tuple[Passage, str]]
    """Masked, and each with its session's date. The best first."""


@dataclass(frozen=True)
class Remedy:
    """How a request that the provider has refused is to differ when it is sent again."""

    tokens: int | None = None
    """The most that it may hold, by the provider's count."""
    bytes: int | None = None
    factor: float | None = None
    window: int | None = None
    thinking: Literal["as it was", "kept", "dropped"] = "as it was"
    is_guess: bool = False
    """Whether only success would show it to be needed."""
    is_size_a_guess: bool = False


@dataclass(frozen=True)
class Inputs:
    log: Log
    settings: Settings
    values: dict[str, str] = field(default_factory=dict)
    """The settings as they were given, which is how they are stored."""
    source: Source | None = None
    matched: Sequence[Logged] = ()
    """An earlier request's messages as `log` knows them, which spares looking them up again."""
    ledger_cache: LedgerCache = field(default_factory=LedgerCache)
    originals: Mapping[BodyRow, Message] = field(default_factory=dict)
    """The stored messages that an earlier try at this plan asked for."""
    model_facts: Mapping[str, float] = field(default_factory=dict)
    system_section: SystemSection | None = None
    """What the settings ask for. None if the user's file cannot be read."""
    mirror: MirrorFile | None = None
    compact_prompt: str = ""
    has_command: bool = False
    """Whether a model's shell would find `unabridged`."""
    is_remote: bool = False
    """Neither the model nor the user can run our commands on this store."""
    handover_route: str = "off"
    """request, tool or off."""
    leads: Leads | None = None
    rules: Sequence[tuple[Rule, str]] | None = None
    """The project's, each with its date. None if this turn has not read them."""
    past: Past | None = None
    problems: Sequence[str] = ()
    remedy: Remedy | None = None

    @property
    def version(self) -> int:
        return self.log.session.version


class MessagesNeeded(Exception):
    """The plan needs stored messages that the request does not hold, such as an earlier epoch's."""

    def __init__(self, bodies: Sequence[BodyRow]) -> None:
        super().__init__(f"{len(bodies)} stored messages")
        self.bodies = bodies


class Tell(NamedTuple):
    """For the user, or at the level DEBUG for the trace."""

    text: str
    level: int = logging.WARNING


class WriteMirror(NamedTuple):
    path: str
    text: str


Effect = Tell | WriteMirror


@dataclass(frozen=True)
class Plan:
    log: Log
    """As it is once the changes are committed."""
    view: View = field(default_factory=list)
    system: str = ""
    """What joins the system prompt."""
    fields: Json = field(default_factory=dict)
    """What is set beside the request's own fields."""
    changes: Changes | None = None
    history: Sequence[Logged] = ()
    """The request's messages with their addresses. Empty unless it is a turn."""
    effects: Sequence[Effect] = ()
    revision: Revision | None = None
    """Of a stored view: the one that shaped it."""

    @property
    def counted(self) -> int:
        """The size of the body by our tokenizer, uncalibrated."""
        return self.log.session.last_turn.conditions.overhead + view_tokens(self.view)

    def is_last_turn_of(self, log: Log) -> bool:
        return log.session.last_turn == self.log.session.last_turn
