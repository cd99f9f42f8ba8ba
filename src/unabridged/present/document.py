"""The document model: what is said and in which shape, but not on which surface."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Fields:
    """Texts, each after a short label."""

    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()


Block: TypeAlias = str | Fields | Table
"""Each starts on a new line. A `str` is shown as it is, and may hold several lines."""
Document: TypeAlias = Sequence[Block]


def counted(number: int, noun: str) -> str:
    """`1 message`, `1,200 messages`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
