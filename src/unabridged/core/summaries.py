"""The summary tree: leaves over spans of the log, and parents over them."""

from dataclasses import dataclass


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
