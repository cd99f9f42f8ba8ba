"""The ledger: what a branch's facts add up to, read in order."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar, assert_never

from unabridged.core.ledger.checks import Checks
from unabridged.core.ledger.facts import (
    Checked,
    Fact,
    Named,
    Noted,
    Notice,
    Ran,
    Said,
    Step,
    Todos,
    Touched,
)
from unabridged.core.ledger.files import Files, relative, resolve
from unabridged.core.ledger.notices import Notices
from unabridged.core.ledger.phrases import REMARKS, folded, is_bare, rule_in, typed_sentences
from unabridged.core.ledger.todos import TodoList

Row = TypeVar("Row", bound=tuple[Any, ...])
FRESH_TODO_MESSAGES = 2


class MessageFacts(NamedTuple):
    number: int
    tokens: int
    facts: tuple[Fact, ...]


@dataclass(frozen=True, slots=True)
class Remark:
    """A sentence of the user's whose wording marks it."""

    id: str
    number: int
    text: str
    kind: str
    confidence: float = 0.0


def position(rows: Sequence[tuple[Any, ...]], number: int) -> int:
    """How many rows, which start with rising addresses, lie at or before an address."""
    return bisect_right(rows, number, key=itemgetter(0))


def last_address(rows: Sequence[tuple[Any, ...]]) -> int:
    return rows[-1][0] if rows else 0


def between(rows: Sequence[Row], after: int, through: int) -> Sequence[Row]:
    return rows[position(rows, after) : position(rows, through)]


class Ledger:
    """Lists of rows are in address order, so any span of a long session is found by bisection.

    The record of what was said and done only grows. The state of the work is added up from it.
    """

    def __init__(self, root: str = "") -> None:
        self._given_root = resolve("", root) if root else ""
        self.entries: list[MessageFacts] = []
        self.said: list[tuple[int, Said]] = []
        self.steps: list[tuple[int, Step]] = []
        self.mentions: list[tuple[int, Named]] = []
        self.constraints: list[Remark] = []
        self.remarks: list[Remark] = []
        """Choices, deferrals and waits."""
        self._clear_state()

    def _clear_state(self) -> None:
        self.root = self._given_root
        self.replies: list[tuple[int, str]] = []
        """The steps that closed a turn."""
        self.notes: dict[str, list[tuple[int, str]]] = {}
        self.files = Files()
        self.checks = Checks()
        self.todos = TodoList()
        self.notices = Notices()
        self._last_added = 0

    def add(self, number: int, facts: Sequence[Fact], tokens: int) -> None:
        kept = []
        for fact in facts:
            match fact:
                case Named():
                    paths = tuple(relative(self.root, path) for path in fact.paths)
                    self.mentions.append((number, replace(fact, paths=paths) if paths else fact))
                    continue
                case Touched(path=""):
                    continue
                case Touched():
                    path, source = (relative(self.root, p) for p in (fact.path, fact.moved_from))
                    worktree = relative(self.root, fact.worktree)
                    fact = replace(fact, path=path, moved_from=source, worktree=worktree)
                case Step():
                    self.steps.append((number, fact))
                case Said():
                    self._hear(number, fact)
            kept.append(fact)
        self.entries.append(entry := MessageFacts(number, tokens, tuple(kept)))
        self._add_to_state(entry)

    def go_back(self, last: int) -> None:
        """Forgets every message after an address."""
        for rows in (self.entries, self.said, self.steps, self.mentions):
            del rows[position(rows, last) :]
        self.constraints = [each for each in self.constraints if each.number <= last]
        self.remarks = [each for each in self.remarks if each.number <= last]
        self._clear_state()
        for entry in self.entries:
            self._add_to_state(entry)

    def _add_to_state(self, entry: MessageFacts) -> None:
        number = entry.number
        for fact in entry.facts:
            match fact:
                case Step():
                    self._reopen_turn()
                    if fact.text and not fact.calls:
                        self.replies.append((number, fact.text))
                case Touched():
                    self.files.add(number, fact)
                case Checked():
                    self.checks.add(number, fact)
                case Ran():
                    self.checks.add_unjudged(number, fact)
                case Todos():
                    self.todos.add(number, fact)
                case Noted():
                    self._note(number, fact)
                case Notice():
                    self.notices.add(number, fact)
                case Said() | Named():
                    pass
                case _:
                    assert_never(fact)
        self._last_added = number

    def noted(self, kind: str) -> list[tuple[int, str]]:
        return self.notes.get(kind, [])

    @property
    def latest_request(self) -> tuple[int, Said] | None:
        rows = (row for row in reversed(self.said) if row[1].manner not in ("answer", "setting"))
        return next(rows, None)

    @property
    def turn(self) -> int:
        """The address of the latest request."""
        return latest[0] if (latest := self.latest_request) else 0

    def request_behind(self, number: int) -> tuple[int, Said] | None:
        """The user's last message before an address that makes sense on its own."""
        earlier = reversed(between(self.said, 0, number - 1))
        rows = (row for row in earlier if row[1].manner in ("typed", "plan"))
        return next((row for row in rows if not is_bare(row[1].text)), None)

    def referent(self, number: int) -> tuple[int, Step] | None:
        """What the agent last said or did before the user's message at an address."""
        earlier = position(self.said, number - 1)
        floor = self.said[earlier - 1][0] if earlier else 0
        steps = reversed(between(self.steps, floor, number))
        return next((row for row in steps if row[1].text or row[1].calls), None)

    def messages_since(self, number: int) -> int:
        """How many times the user has spoken after an address."""
        return len(self.said) - position(self.said, number)

    @property
    def has_fresh_todos(self) -> bool:
        return self.messages_since(self.todos.updated) < FRESH_TODO_MESSAGES

    def _reopen_turn(self) -> None:
        """A reply that the agent's own work follows at once did not close the turn."""
        if self.replies and self.replies[-1][0] == self._last_added:
            self.replies.pop()

    def _hear(self, number: int, said: Said) -> None:
        self.said.append((number, said))
        for index, sentence in enumerate(typed_sentences(said.text), 1):
            name = f"m{number}-{index}"
            if rule := rule_in(sentence):
                self.constraints.append(Remark(f"constraint-{name}", number, sentence, *rule))
            plain = folded(sentence)
            for kind, pattern in REMARKS.items():
                if not plain.endswith("?") and pattern.search(plain):
                    self.remarks.append(Remark(f"{kind}-{name}", number, sentence, kind))

    def _note(self, number: int, note: Noted) -> None:
        if note.kind == "root":
            self.root = self.root or note.text
        elif note.kind == "observation":
            self._reopen_turn()
        elif note.kind == "amend":
            # The amended commit may not be the last one seen, unless their subjects agree.
            commits = self.notes.setdefault("commit", [])
            if commits and commits[-1][1].split(" ", 1)[1:] == note.text.split(" ", 1)[1:]:
                commits.pop()
            commits.append((number, f"{note.text} (amended)"))
        else:
            self.notes.setdefault(note.kind, []).append((number, note.text))
