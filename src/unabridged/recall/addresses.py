"""Reading an address as a person or a model types it."""

import re
from dataclasses import dataclass

from unabridged.core.errors import PlainError


class RecallError(PlainError):
    """A look-up cannot be answered. The message says why, for a person or a model."""


@dataclass(frozen=True)
class Address:
    kind: str
    """`m`, `s`, `r` or `a`."""
    number: int
    variant: int = 0
    """Zero for the one that the live branch saw."""
    last: int = 0
    """The end of a range of messages."""
    session: str = ""


_ADDRESS = re.compile(
    r"(?:(?P<session>.+):)?(?P<kind>[msraMSRA])(?P<number>\d{1,9})"
    r"(?:\.(?P<variant>[1-9]\d{0,8})|(?:-|–|\.\.)[mM]?(?P<last>\d{1,9}))?"
)


def parse_address(text: str) -> Address:
    match = _ADDRESS.fullmatch(text.strip())
    if not match or (match["kind"] not in "mM" and (match["variant"] or match["last"])):
        raise RecallError(
            f"{text!r} is not an address; those look like m41, m41-m58, s3, r2, a1 or SESSION:m41"
        )
    number, last = int(match["number"]), int(match["last"] or 0)
    if match["last"] and last < number:
        raise RecallError(f"the range {text.strip()} runs backwards")
    kind = match["kind"].lower()
    return Address(kind, number, int(match["variant"] or 0), last, match["session"] or "")
