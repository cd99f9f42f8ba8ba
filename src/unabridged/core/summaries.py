"""The summary tree: leaves over spans of the log, and parents over them."""

from collections.abc import Sequence
from dataclasses import dataclass

from unabridged.core.ledger import Ledger


@dataclass(frozen=True)
class Summary:
    number: int
    first: int
    last: int
    """It covers the branch that ends at message `last`, back to message `first`."""
    text: str
    depth: int = 0
    children: tuple[int, ...] = ()
    quality: str = "mechanical"


def roots(summaries: Sequence[Summary]) -> list[Summary]:
    children = {child for summary in summaries for child in summary.children}
    return sorted((s for s in summaries if s.number not in children), key=lambda s: s.first)


def grow(
    ledger: Ledger, existing: Sequence[Summary], through: int, next_number: int
) -> list[Summary]:
    covered = max((summary.last for summary in existing), default=0)
    numbers = [number for number in ledger.numbers if covered < number <= through]
    if not numbers:
        return []
    return [Summary(next_number, numbers[0], numbers[-1], f"{len(numbers)} messages")]
