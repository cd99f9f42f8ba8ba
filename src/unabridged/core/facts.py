"""What one message says, in terms that no host is part of."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fact:
    role: str
    text: str
