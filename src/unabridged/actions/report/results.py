"""The report of a session and of a replay. docs/formats.md lists the fields."""

from dataclasses import dataclass, field
from typing import NamedTuple

from unabridged.actions.report.cost import Cost
from unabridged.actions.results import NOT_IN_JSON, OMIT_NONE, Result


class RequestSize(NamedTuple):
    tokens: int
    host_tokens: int
    revision: int
    budget: int


class RevisionMade(NamedTuple):
    address: str
    request: int | None
    """The first that it shaped."""
    through: str | None
    tokens_before: int
    tokens_after: int
    author: str
    reason: str


class RevisionPutOff(NamedTuple):
    request: int
    tokens: int
    reason: str


class HostCompaction(NamedTuple):
    request: int


class EditTried(NamedTuple):
    request: int
    accepted: bool
    via: str
    text: str


class DamageSignal(NamedTuple):
    kind: str
    address: str
    revision: str
    subject: str


class Spread(NamedTuple):
    least: float
    median: float
    most: float


@dataclass(frozen=True)
class SummarizerWork:
    calls: int
    purposes: dict[str, int]
    models: dict[str, int]
    failures: dict[str, int]
    fallbacks: int
    seconds: Spread | None
    caps: dict[str, int]
    outcomes: dict[str, int]
    scores: Spread | None


@dataclass(frozen=True)
class Heals:
    runs: int
    repaired: int
    improved: int
    refused: int
    blocked: int


class Handovers(NamedTuple):
    request: int
    tool: int
    """How many were kept, by the route that they came by."""
    rejected: dict[str, int]
    """By reason."""


class RecallUse(NamedTuple):
    calls: dict[str, int]
    tokens: int


class ReaderUse(NamedTuple):
    questions: int
    answered: int


@dataclass(frozen=True)
class Report(Result):
    session: str
    host: str | None
    model: str
    window: int | None
    messages: int
    shortened: int
    requests: list[RequestSize]
    revisions: list[RevisionMade]
    put_off: list[RevisionPutOff]
    host_compactions: list[HostCompaction]
    overflows: int
    errors: int
    cost: Cost
    summarizer: SummarizerWork
    summaries: dict[str, int]
    handovers: Handovers
    heals: Heals
    recall: RecallUse
    reader: ReaderUse
    edits: list[EditTried]
    damage: list[DamageSignal]
    html: str | None = field(default=None, metadata=OMIT_NONE)
    """The file that its page was written to."""


class ModelledCost(NamedTuple):
    """In input tokens at full price."""

    with_proxy: int
    without_proxy: int
    summarizer_input: int
    ratio: float


@dataclass(frozen=True)
class ReplayReport(Result):
    file: str
    host: str
    model: str
    window: int | None = field(metadata=NOT_IN_JSON)
    messages: int
    skipped: int
    budget: int
    requests: list[RequestSize]
    revisions: list[RevisionMade]
    largest: int
    largest_without_proxy: int
    over_budget: int
    shortened: int
    modelled_cost: ModelledCost


@dataclass(frozen=True)
class ReportPage:
    """A report with what only its HTML page shows."""

    report: Report | ReplayReport
    checkpoints: dict[str, str]
    """By the address of a revision. An empty one stands for the whole session."""
    prices: Cost | None = None
    """For a replay, whose report has none."""
