"""What a search takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Filter:
    sessions: Sequence[str]
    role: str = ""
    tool: str = ""


class Found(NamedTuple):
    session: str
    message: int
    variant: int
    role: str
    tools: str
    text: bytes
