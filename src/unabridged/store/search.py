"""What a search takes and gives, and what its index is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple

Needs = Literal["any", "all", "phrase"]
"""Which of a query's words a passage must hold. In a phrase they follow one another."""


@dataclass(frozen=True)
class Filter:
    sessions: Sequence[str]
    role: str = ""
    tool: str = ""
    since: float = -inf
    until: float = inf
    """Messages of this time or later are left out."""
    last: float = inf
    """The highest address to look at."""


class Found(NamedTuple):
    """A whole body."""

    session: str
    message: int
    variant: int
    role: str
    tools: str
    text: bytes


class Passage(NamedTuple):
    session: str
    message: int
    variant: int
    role: str
    start: int
    """In bytes of the body's text."""
    first_line: int
    text: str
    """As it is stored: not masked."""
    is_prose: bool
    """Whether the user or the agent said it, and no tool or host."""
    score: float
    """BM25 over the whole store, times the passage's weight. Higher is better."""

    @property
    def last_line(self) -> int:
        return self.first_line + self.text.rstrip("\n").count("\n")


class Unindexed(NamedTuple):
    """The content of one body or of many, which the index lacks."""

    id: int
    name: str
    protocol: str
    wire: bytes


class IndexEntry(NamedTuple):
    """A passage as the index holds it. Its text stays in the log alone."""

    start: int
    length: int
    """Both in bytes of the body's text."""
    first_line: int
    weight: int
    """In percent of `PROSE`."""
    terms: str


PROSE = 100
