"""Turns messages into facts."""

from unabridged.core.facts import Fact
from unabridged.core.messages import Message
from unabridged.dialects.words import is_human_turn


class Reader:
    def __init__(self, root: str = "") -> None:
        self.root = root

    def read(self, number: int, message: Message) -> list[Fact]:
        return [Fact("user", message.text)] if is_human_turn(message) else []
