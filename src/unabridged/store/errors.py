"""What a store raises."""

from typing import Literal

from unabridged.core.errors import PlainError

Cause = Literal[
    "locked",
    "no locks",
    "not a store",
    "damaged",
    "full",
    "read-only",
    "cannot open",
    "unreachable",
    "other",
]


class StoreError(PlainError):
    """The store cannot be opened, read or written."""

    def __init__(self, message: str, cause: Cause = "other", code: str = "") -> None:
        super().__init__(message)
        self.cause = cause
        self.code = code
        """The database's name for it, to be quoted. It holds no path and no stored text."""


class Conflict(Exception):
    """Another process wrote to the session after it was read."""


class Contended(StoreError):
    """Every try at a commit has met a `Conflict`."""

    def __init__(self) -> None:
        super().__init__("other processes keep writing to this session")


class OtherMessages(Exception):
    """The stored session and the one to be added have each gone their own way."""
