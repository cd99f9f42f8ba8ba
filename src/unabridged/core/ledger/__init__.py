"""Facts drawn from the log by rule, each with its address."""

from collections.abc import Sequence

from unabridged.core.facts import Fact
from unabridged.core.messages import Json


class Ledger:
    def __init__(self, root: str = "") -> None:
        self.root = root
        self.numbers: list[int] = []
        self.words: list[tuple[int, str]] = []

    def add(self, number: int, facts: Sequence[Fact], tokens: int) -> None:
        self.numbers.append(number)
        self.words += [(number, fact.text) for fact in facts]

    def state(self) -> Json:
        return {"goal": self.words[-1][1] if self.words else None}
