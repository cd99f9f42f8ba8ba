"""What `describe` says of the view, and of each kind of address."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """A summary, and the messages that it covers."""

    address: str
    first: str
    last: str


@dataclass(frozen=True)
class ViewEntry:
    address: str
    role: str
    tokens: int
    preview: str
    shortened: bool


@dataclass(frozen=True)
class ViewDescription:
    session: str
    revision: int
    tokens: int
    budget: int
    overhead: int
    """The tokens of the system prompt and tools."""
    summaries: list[Span]
    messages: list[ViewEntry]
    kind: str = "view"


@dataclass(frozen=True)
class MessagePreview:
    address: str
    role: str
    tokens: int
    characters: int
    preview: str


@dataclass(frozen=True)
class MessageDescription(MessagePreview):
    tools: list[str]
    time: float
    parent: str | None
    summary: str | None
    variants: int
    provisional: bool
    abandoned: bool
    added: str | None
    """What was sent after its own text, such as a briefing."""
    kind: str = "message"


@dataclass(frozen=True)
class RangeDescription:
    messages: list[MessagePreview]
    kind: str = "range"


@dataclass(frozen=True)
class SummaryDescription(Span):
    depth: int
    quality: str
    parent: str | None
    children: list[str]
    text: str
    """The digest."""
    written: str | None
    """What a model wrote, if it passed verification."""
    score: int | None
    kind: str = "summary"


@dataclass(frozen=True)
class RevisionDescription:
    address: str
    author: str
    reason: str
    tokens_before: int
    tokens_after: int
    text: str
    kind: str = "revision"


@dataclass(frozen=True)
class AnnotationDescription:
    text: str
    kind: str = "annotation"


Description = (
    MessageDescription
    | RangeDescription
    | SummaryDescription
    | RevisionDescription
    | AnnotationDescription
)
