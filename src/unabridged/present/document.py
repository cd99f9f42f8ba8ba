"""The document model: what is said and in which shape, but not on which surface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from unabridged.core.text import printable

ACCENT, QUIET, GOOD, BAD, NOTICE, BOLD = "cyan", "dim", "green", "red", "yellow", "bold"
TEXT_WIDTH = 72
"""Of a page or a chart that is printed as text."""
# Not control characters, but they end a line or shift the rest of one.
_DISRUPTIVE = str.maketrans({"\u2028": r"\u2028", "\u2029": r"\u2029", "\n": " ", "\t": "    "})


class Span(NamedTuple):
    text: str
    style: str = ""


@dataclass
class Line:
    """Cut off where it is too wide. Make one with `line`."""

    spans: Sequence[Span] = ()
    target: str = ""
    """What Enter opens in the panel: an address, a setting or a part of the page."""

    @property
    def plain(self) -> str:
        return "".join(span.text for span in self.spans)


def line(*parts: str | tuple[str, str], target: str = "") -> Line:
    """Of texts, each alone or with its style. A terminal obeys nothing in them."""
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Line([Span(printable(t).translate(_DISRUPTIVE), style) for t, style in styled], target)


@dataclass
class Paragraph:
    """Wrapped where it is too wide."""

    text: str
    style: str = ""


@dataclass
class Diff:
    before: str
    after: str
    most_rows: int
    target: str = ""


class Bar(NamedTuple):
    """The largest of the requests `first` to `last`."""

    first: int
    last: int
    tokens: int
    host_tokens: int
    budget: int


@dataclass
class Chart:
    """The sizes of requests against the budget."""

    bars: Sequence[Bar]
    height: int
    chosen: int | None = None
    """An index of `bars`."""
    marks: Sequence[Sequence[Span]] = ()
    """Rows under the axis, with one character for each bar."""
    revisions: Sequence[int | None] = ()
    """The first request after each, if there has been one. Only HTML has the room for these."""
    host_compactions: Sequence[int] = ()


PageBlock: TypeAlias = Line | Paragraph | Diff | Chart
"""What is laid out for a width."""


@dataclass
class Page:
    """In the panel the heading stays while the rows scroll."""

    heading: Sequence[PageBlock]
    rows: Sequence[PageBlock]


@dataclass
class Fields:
    """Texts, each after a short label."""

    rows: Sequence[tuple[str, str]]


@dataclass
class Table:
    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()


@dataclass
class Section:
    title: str
    table: Table | None = None
    notes: Sequence[str] = ()
    is_ranked: bool = False
    """Where not all rows are shown, the first matter most, and not the last."""


@dataclass
class Quotes:
    """Long texts by their names. In HTML all but the last are folded away."""

    title: str
    texts: Mapping[str, str]


Block: TypeAlias = str | Fields | Table | Section | Quotes | Chart | Page
"""Each starts on a new line. A `str` is shown as it is, and may hold several lines."""
Document: TypeAlias = Sequence[Block]
