"""What the writers of a checkpoint's sections share."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TypeVar

from unabridged.core.checkpoint.sheet import Sheet
from unabridged.core.ledger import Ledger
from unabridged.core.summaries.tree import Summary

Item = TypeVar("Item")
_MOST_FOCUSED = 20


@dataclass
class Manuscript:
    ledger: Ledger
    sheet: Sheet
    through: int = 0
    previous: int = 0
    focus: str = ""
    refetched: Collection[str] = ()
    handovers: Sequence[Summary] = ()
    """Those that come before the agent's replies of their spans, in the order of the spans."""
    head: Collection[int] = ()
    """The addresses of the messages that the reader sees whole above the checkpoint."""
    floor: int = 0
    """If only N of the user's messages fit, the agent's before the last N are left out too."""

    def is_handed_over(self, number: int) -> bool:
        return any(each.first <= number <= each.last for each in self.handovers)

    @cached_property
    def terms(self) -> list[str]:
        """What makes a text rank higher. Short words would match nearly everything."""
        words = re.findall(r"[\w./-]+", self.focus.lower())
        telling = [word for word in words if len(word) > 3] or words
        names = (path.rpartition("/")[2].lower() for path in self.refetched)
        return sorted({*telling, *names} - {""})

    def focused(self, items: Iterable[Item], text: Callable[[Item], str]) -> Iterator[Item]:
        """The first few items that mention the focus, or something that was fetched again."""
        lowered = ((item, text(item).lower()) for item in items) if self.terms else ()
        matches = (item for item, low in lowered if any(term in low for term in self.terms))
        return islice(matches, _MOST_FOCUSED)
