"""A page with an allowance. Lines are offered in order of worth and laid out in reading order."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum

from unabridged.core.model.messages import TokenCounter

Place = tuple[int, ...]


class Section(Enum):
    HEADER = ""
    GOAL = "## Goal"
    CONSTRAINTS = "## Constraints & Preferences"
    TOPICS = "## Topics Covered"
    CONVERSATION = "## Conversation"
    HANDOVER = "## Handover"
    DECISIONS = "## Key Decisions"
    MODIFIED = "## Files Modified"
    READ = "## Files Read"
    CONTEXT = "## Critical Context"
    CHANGES = "## Changes Since Last Compaction"
    DONE = "### Done"
    IN_PROGRESS = "### In Progress"
    BLOCKED = "### Blocked"
    LOOPS = "## Open Loops"
    NEXT = "## Next Steps"


_PROGRESS = "## Progress"
_MISSES_BEFORE_STOPPING = 3


class Sheet:
    def __init__(self, allowance: int, count: TokenCounter) -> None:
        self.allowance = allowance
        self.count = count
        self.reserved = 0
        """Tokens held back for lines that can only be written later."""
        self._lines: dict[Section, dict[Place, tuple[str, int]]] = {s: {} for s in Section}
        self._spent: Counter[Section] = Counter()
        self.used = 0
        self._history: list[tuple[Section, Place, tuple[str, int] | None]] = []

    @property
    def room(self) -> int:
        return self.allowance - self.reserved - self.used

    def share_of(self, section: Section) -> float:
        """How much of the allowance a section has taken so far."""
        return self._spent[section] / max(self.allowance, 1)

    def get(self, section: Section, place: Place) -> str:
        return self._lines[section].get(place, ("", 0))[0]

    def put(self, section: Section, place: Place, text: str, share: float = 1.0) -> bool:
        """Set or replace a line, if it fits the page and keeps its section within a share of it."""
        lines = self._lines[section]
        old = lines.get(place)
        if old and old[0] == text:
            return True
        cost = self.count(f"{text}\n")
        extra = cost - (old[1] if old else 0)
        if not lines and section is not Section.HEADER:
            parent = f"{_PROGRESS}\n" if section.value.startswith("###") else ""
            extra += self.count(f"{parent}{section.value}\n")
        if extra > max(0, min(self.room, share * self.allowance - self._spent[section])):
            return False
        self._history.append((section, place, old))
        lines[place] = text, cost
        self._spent[section] += extra
        self.used += extra
        return True

    def drop(self, section: Section, place: Place) -> None:
        if old := self._lines[section].pop(place, None):
            self._history = [step for step in self._history if step[:2] != (section, place)]
            self._spent[section] -= old[1]
            self.used -= old[1]
            if not self._lines[section]:
                self.used -= self._spent.pop(section)

    def fill(
        self, section: Section, lines: Iterable[tuple[Place, str]], share: float = 1.0
    ) -> None:
        """Offer lines, best first. It stops after a few that do not fit, to bound the work."""
        misses = 0
        for place, text in lines:
            if not self.put(section, place, text, share):
                misses += 1
            if misses == _MISSES_BEFORE_STOPPING:
                return

    def text(self) -> str:
        rows: list[str] = []
        in_progress = False
        for section, lines in self._lines.items():
            if lines and section.value.startswith("###") and not in_progress:
                rows.append(_PROGRESS)
                in_progress = True
            if lines and section.value:
                rows.append(section.value)
            rows += [lines[place][0] for place in sorted(lines)]
        return "\n".join(rows)

    def finish(self) -> str:
        """The page's text. While that is over the allowance, the latest `put` is undone."""
        while self.count(text := self.text()) > self.allowance and self._history:
            section, place, old = self._history.pop()
            if old:
                self._lines[section][place] = old
            else:
                del self._lines[section][place]
        return text
