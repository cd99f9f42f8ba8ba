"""Making room by taking out old tool results, which leaves every other word in the view."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from unabridged.core.budget.policy import Limits
from unabridged.core.editing.blocks import EDITED, rewritten
from unabridged.core.model.messages import Message, TokenCounter
from unabridged.core.model.validity import read_by_the_model
from unabridged.core.model.view import Logged, Shown, View
from unabridged.core.text import short_count


@dataclass(frozen=True)
class Guard:
    count: TokenCounter
    tool_of: Callable[[Logged], str]
    has_typed_words: Callable[[Message], bool]
    by_deletion: bool = False
    """Leave only the label that the result was first sent with, and so write nothing new."""

    def label(self, logged: Logged) -> str:
        # The label ends in a letter, so its last token stays the same whatever text follows it.
        size = short_count(logged.tokens)
        return f"[{logged.address}] result of {self.tool_of(logged) or 'a tool'}, {size} tokens"

    def emptied(self, entry: Shown) -> Shown:
        label = self.label(entry.logged)
        stub = label if self.by_deletion else f"{label}, taken out of the view"
        changed = rewritten(entry, stub, self.count)
        return replace(changed, notice=False) if changed else entry

    def withhold(self, view: View, limits: Limits) -> View:
        """Takes out results, oldest first."""
        load = limits.load(view)
        excess = load - limits.relieved
        # Unless the view is over the ceiling, spare the recent steps that a checkpoint would spare.
        older = load - limits.overhead - (limits.recent if load <= limits.ceiling else 0)
        view = list(view)
        for index, entry in enumerate(view[: read_by_the_model(view)]):
            if excess <= 0 or older <= 0:
                break
            older -= limits.weight(entry)
            if not isinstance(entry, Shown) or not self._may_go(entry):
                continue
            freed = limits.weight(entry) - limits.weight(emptied := self.emptied(entry))
            if freed > 30:
                view[index], excess = emptied, excess - freed
        return view

    def _may_go(self, entry: Shown) -> bool:
        """A result stays if it sets live state, or holds the model's own words or the user's."""
        message, texts = entry.logged.message, entry.patch.texts.values() if entry.patch else ()
        return message.role == "tool" and not (
            message.carries
            or any(EDITED in text for text in texts)
            or self.has_typed_words(message)
        )
