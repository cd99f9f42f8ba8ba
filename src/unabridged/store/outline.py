"""What the pages read of a session, without loading its log."""

from typing import NamedTuple

from unabridged.core.model.view import Patch

ZOOMS = ("all", "detail", "turns")


class Column(NamedTuple):
    """Requests `first` to `last` of `total`, by the largest, and what happened just before them."""

    first: int
    last: int
    total: int
    message: int
    tokens: int
    host_tokens: int
    budget: int
    user_turns: int
    revision: int
    host_compactions: int
    refusals: int
    refusal: str | None
    earlier_revision: int


class Heading(NamedTuple):
    """A message without its text."""

    number: int
    parent: int
    is_aside: bool
    role: str
    variant: int
    tokens: int
    bound_tokens: int
    made_under: int
    patch: Patch | None
    notice: Patch | None


class Whereabouts(NamedTuple):
    """Where a session worked."""

    id: str
    folder: str
    branch: str
    """The git branch on which it was last seen; empty if that is not known."""
    traces: list[str]


class RevisionHeading(NamedTuple):
    number: int
    author: str
    reason: str
    tokens_before: int
    tokens_after: int
    time: float
