"""A saved session, whichever host wrote it."""

from dataclasses import dataclass, field

from unabridged.core.errors import PlainError
from unabridged.core.model.messages import Message
from unabridged.core.model.usage import Usage

JOINED = "starts a second session, or the same one again; save each to its own file"


class TranscriptError(PlainError):
    """The file cannot be read as a session. The message names the cause, in one line."""


class NoSession(TranscriptError):
    """The file is sound, but holds no conversation."""


@dataclass(frozen=True)
class Record:
    message: Message
    time: float | None = None
    """Seconds since the Unix epoch, where the host noted it."""
    usage: Usage | None = None
    """For a reply, what the provider counted."""
    model: str = ""
    """The one that `usage` is of."""


@dataclass(frozen=True)
class SavedCharge:
    """What the provider counted for one reply."""

    reply: str
    """The same in every file that has a copy of it."""
    time: float | None
    model: str
    usage: Usage


@dataclass(frozen=True)
class HostCompaction:
    position: int
    """How many records precede it."""
    summary: str
    """Empty where the host's summary is encrypted."""
    kept_from: int
    """The first record that the host kept whole; `position` if it kept none."""


@dataclass(frozen=True)
class SavedSummary:
    """Another context manager's. Nothing has checked it against the messages."""

    start: int
    end: int
    """It covers `records[start:end]`."""
    text: str
    """Empty if no model wrote it."""
    quality: str
    children: tuple[int, ...] = ()
    """Their places in the transcript's list."""


@dataclass
class Transcript:
    host: str
    records: list[Record] = field(default_factory=list)
    """The live branch, start to end, as if the host had never compacted it."""
    compactions: list[HostCompaction] = field(default_factory=list)
    summaries: list[SavedSummary] = field(default_factory=list)
    charges: list[SavedCharge] = field(default_factory=list, compare=False)
    """Of the whole file, also of what is not among the records."""
    session: str = ""
    later_ids: list[str] = field(default_factory=list)
    """Those that the host gave it when it was resumed, the latest first."""
    parent: str = ""
    """For a subagent, the session that started it."""
    folder: str = ""
    branch: str = ""
    """The git branch that it names last."""
    model: str = ""
    title: str = ""
    """The host's, or the one that the user gave it there."""
    traces: list[str] = field(default_factory=list)
    """See `Session.traces`."""
    skipped: int = 0
    """Records that could not be read. Bookkeeping that holds no message is not counted."""
