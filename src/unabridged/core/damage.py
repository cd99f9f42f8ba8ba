"""Signs that a revision dropped something that was still wanted."""

from dataclasses import dataclass
from typing import Literal

from unabridged.core.ledger import Ledger


@dataclass(frozen=True)
class Damage:
    kind: Literal["reread", "complaint", "repeated_question"]
    message: int
    subject: str


def damage_signals(ledger: Ledger, through: int, since: int) -> list[Damage]:
    return []
