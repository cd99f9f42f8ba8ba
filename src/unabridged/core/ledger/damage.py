"""Signs that a revision dropped something that was still wanted."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from unabridged.core.ledger import Ledger, between, phrases, position
from unabridged.core.ledger.facts import Fact, Said, Step, Touched
from unabridged.core.text import preview

WATCHED_MESSAGES = 15
_QUESTIONS_COMPARED = 60
_FEWEST_WORDS = 4
_SAME_WORDING = 0.75


@dataclass(frozen=True)
class Damage:
    kind: Literal["reread", "complaint", "repeated_question"]
    message: int
    subject: str


def damage_signals(ledger: Ledger, through: int, since: int, among: type = object) -> list[Damage]:
    """What followed message `since`, given that messages up to `through` left the view then.

    `among` is the kind of fact to look at.
    """
    start = position(ledger.entries, since)
    found = (
        _signal(ledger, through, entry.number, fact)
        for entry in ledger.entries[start : start + WATCHED_MESSAGES]
        for fact in entry.facts
        if isinstance(fact, among)
    )
    return list(dict.fromkeys(filter(None, found)))


def _signal(ledger: Ledger, through: int, number: int, fact: Fact) -> Damage | None:
    match fact:
        case Touched(action="read") if file := ledger.files.by_path.get(fact.path):
            earlier = bisect_left(file.touches, number)
            if earlier and file.touches[earlier - 1] <= through:
                return Damage("reread", number, fact.path)
        case Said():
            sentences = phrases.typed_sentences(fact.text)
            if any(phrases.COMPLAINT.search(phrases.folded(s)) for s in sentences):
                return Damage("complaint", number, preview(fact.text))
            dropped = between(ledger.said, 0, through)[-_QUESTIONS_COMPARED:]
            return _repeated(number, fact.text, (said.text for _, said in dropped))
        case Step(calls=()):
            replies = between(ledger.replies, 0, through)[-_QUESTIONS_COMPARED:]
            return _repeated(number, fact.text, (text for _, text in replies))
    return None


def _words(question: str) -> set[str]:
    return set(re.findall(r"\w+", phrases.folded(question)))


def _repeated(number: int, text: str, dropped: Iterable[str]) -> Damage | None:
    question = phrases.closing_question(text)
    words = _words(question)
    if len(words) < _FEWEST_WORDS:
        return None
    for earlier in map(_words, map(phrases.closing_question, dropped)):
        if len(words & earlier) >= _SAME_WORDING * len(words | earlier):
            return Damage("repeated_question", number, preview(question))
    return None
