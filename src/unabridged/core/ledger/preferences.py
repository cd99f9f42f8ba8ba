"""What a user keeps saying in a project's sessions, and may want as a rule.

Repetition finds it. Wording only tells an order from a report, and a way of working from a chore.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from unabridged.core.ledger.phrases import asks, folded, typed_sentences
from unabridged.core.terms import terms

_ALIKE, _RELATED = 0.6, 0.3
"""The cosines from which two sayings agree: any two, and two that both name a way of working."""
_HOW_WEIGHT = 3
_DAY = 24 * 3600
_FEWEST_TERMS, _MOST_TERMS = 2, 25
# These bound the comparisons for each saying, so that time grows only with the history.
_TERMS_LOOKED_UP, _OTHERS_A_TERM = 3, 25

# The everyday jobs of programming, and words that go with any request.
_CHORE_WORDS = """
add address ahead apply branch bug build change check ci clean code comment commit conflict continue
create debug delete deploy error explain failure feedback file fix function go implement install
issue lint look main master merge message open origin plan pr pull push read rebase remove request
restart resolve review run server start stop summarize test try update upstream verify work write
also always can could everything first get give good great help instead just keep last latest let
like make need never new next ok okay one please pls rest right see sure take thanks thing think
use want way yeah yes
"""
_CHORES, _CHORE_WEIGHT = frozenset(terms(_CHORE_WORDS)), 0.3
_NEGATION = r"\b(?:never|not|no|dont|avoid|stop \w+ing)\b|n't\b"
_DENIES = re.compile(_NEGATION)
_STANDS = re.compile(
    r"(?:^|[,;:] |\b(?:and|but|please|also) )(?:don'?t|do not|avoid|no need|only)\b"
    r"|\b(?:always|never(?! mind)|whenever|every time|from now on|before \w+ing|prefer)\b"
)
_SAYS_HOW = re.compile(
    r"\b(?:instead|rather than|without|as an?|using|should|must)\b"
    r"|(?:^|[,;:] |\b(?:and|but|please|also|just|let's|you|we) )(?:use|keep|follow|make sure)\b"
)
_REPORTS = re.compile(
    r"\W*(?:the|this|that|these|those|it|its|there|here|they|what|why|how|where|which|is|are|does"
    r"|did|still|i(?:'ve|'m| am| have| was| got| get| see| just| don't| think| \w+ed))\b"
)
_OUGHT = re.compile(r"\b(?:should|must|prefer|want|from now on)\b")
# A hash, an id, a line's number or a link ties words to one occasion.
_OCCASION = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{7,}\b|\w:\d|#\d|\bline \d|://")
_NAME = re.compile(r"(?<!\S)[!-~]*[/_][!-~]*")
_QUOTED = re.compile(r'"[^"]*"?|“[^”]*”?')
_REQUESTS = re.compile(r"\b(?:(?:can|could|would|will) (?:you|we)|please)\b")
_NEXT_ORDER = re.compile(
    r"(?:[,;]? (?:and then|and|but|then) |[,;] )(?=(?:please|don'?t|do not|never|always|use|keep"
    r"|make|open|create|write|add|run|put|follow) )",
    re.IGNORECASE,
)
# After one of these, a later clause does not mean the same by itself.
_GOVERNS = re.compile(rf"{_NEGATION}|\b(?:if|when|unless|until|once|after|before|without)\b")


class Saying(NamedTuple):
    """A sentence of the user's, or an order within one."""

    words: str
    session: str
    message: int
    time: float
    is_chat: bool = True
    """Whether its message is as short as what people type, and unlike what they paste."""
    in_handover: bool = False
    """Whether a handover quoted it as a standing rule."""


def parts_of(message: str) -> Iterator[str]:
    """Each sentence, and each order that it joins to another."""
    for sentence in typed_sentences(message):
        yield sentence
        clauses = _NEXT_ORDER.split(sentence)
        for clause in clauses if clauses[1:] else ():
            yield clause
            if _GOVERNS.search(folded(clause)):
                break


def _own_wording(words: str) -> str:
    return _QUOTED.sub("", folded(words))


def _terms_of(words: str) -> frozenset[str]:
    """A path or a long name is one term, or its many parts would outweigh the rest."""
    names = (each.strip(".,;:!?`") for each in _NAME.findall(words))
    return frozenset([*names, *terms(_NAME.sub("", words))])


def _is_order(saying: Saying) -> bool:
    plain, own = _own_wording(saying.words), _terms_of(saying.words)
    if not own or saying.in_handover:
        return bool(own)
    if len(own) > _MOST_TERMS or plain.endswith(":") or _OCCASION.search(plain):
        return False
    if asks(plain) and not _REQUESTS.search(plain):
        return False
    if _REPORTS.match(plain) and not _OUGHT.search(plain):
        return False
    if _STANDS.search(plain) or (_SAYS_HOW.search(plain) and own - _CHORES):
        return True
    # A verb and its object are a command for now.
    return saying.is_chat and len(own) > _FEWEST_TERMS and bool(own - _CHORES)


class _Wording:
    """The sayings that have the same terms, in order of time."""

    def __init__(self, sayings: list[Saying], own: frozenset[str]) -> None:
        self.sayings, self.latest = sayings, sayings[-1]
        weights = {term: _CHORE_WEIGHT if term in _CHORES else 1 for term in sorted(own)}
        length = math.hypot(*weights.values())
        self.weights = {term: weight / length for term, weight in weights.items()}
        plain = [_own_wording(each.words) for each in sayings]
        self.says_how = any(_STANDS.search(each) or _SAYS_HOW.search(each) for each in plain)
        self.denies = bool(_DENIES.search(plain[-1]))
        self.sessions = {each.session for each in sayings}
        self.in_handover = any(each.in_handover for each in sayings)

    def likeness(self, other: "_Wording") -> float:
        """Zero unless the two agree."""
        shared = self.weights.keys() & other.weights.keys()
        if len(shared) < _FEWEST_TERMS:
            return float(self is other)
        cosine = sum(self.weights[term] * other.weights[term] for term in sorted(shared))
        # On one day, a few shared words are more likely those of one task.
        is_apart = abs(self.latest.time - other.latest.time) > _DAY
        is_telling = len(shared - _CHORES) > _FEWEST_TERMS
        is_related = self.says_how and other.says_how and is_apart and is_telling
        return cosine if cosine >= (_RELATED if is_related else _ALIKE) else 0


def _wordings(sayings: Sequence[Saying]) -> list[_Wording]:
    """The latest first."""
    groups: dict[frozenset[str], list[Saying]] = defaultdict(list)
    for saying in sorted(filter(_is_order, sayings), key=lambda each: each.time):
        groups[_terms_of(saying.words)].append(saying)
    found = (_Wording(each, own) for own, each in groups.items())
    return sorted(found, key=lambda each: -each.latest.time)


def _agreeing(wordings: list[_Wording]) -> dict[_Wording, dict[_Wording, float]]:
    holders = defaultdict(list)
    for wording in wordings:
        for term in wording.weights:
            holders[term].append(wording)
    found: dict[_Wording, dict[_Wording, float]] = {each: {each: 1} for each in wordings}
    for wording in wordings:
        shared = (term for term in wording.weights if len(holders[term]) > 1)
        rarest = sorted(shared, key=lambda term: len(holders[term]))[:_TERMS_LOOKED_UP]
        for other in dict.fromkeys(e for term in rarest for e in holders[term][:_OTHERS_A_TERM]):
            if likeness := wording.likeness(other):
                found[wording][other] = found[other][wording] = likeness
    return found


def _support(wording: _Wording, agreeing: dict[_Wording, float]) -> float:
    """Zero unless it recurs. A task's words come in a burst, so other days count again."""
    sessions: dict[str, float] = {}
    days: dict[float, float] = {}
    for other, likeness in sorted(agreeing.items(), key=lambda item: item[1]):
        sessions |= dict.fromkeys(other.sessions, likeness)
        days |= {each.time // _DAY: likeness for each in other.sayings}
    # Squared, so that several loose matches do not outweigh a close one.
    support = sum(each**2 for each in (*sessions.values(), *days.values())) - 2
    if wording.in_handover:
        return _HOW_WEIGHT * (support + 2)
    if wording.says_how:
        return _HOW_WEIGHT * support if len(sessions) > 1 else 0
    # With no hint in its wording, it must have been said twice alike, or more often.
    return support if sum(sessions.values()) >= 2 else 0


def repeated(sayings: Sequence[Saying], kept: Iterable[str]) -> Iterator[list[Saying]]:
    """Groups that say the same, the best first, but none that says what a `kept` rule does.

    The saying to offer comes first in each. If the user has changed sides, it is on the latest.
    """
    rules = [
        Saying(part, "", 0, -1, in_handover=True)
        for rule in kept
        for part in (rule, *parts_of(rule))
    ]
    wordings = _wordings([*sayings, *rules])
    agreeing = _agreeing(wordings)
    taken = {other for each in wordings if "" in each.sessions for other in agreeing[each]}
    support = {each: _support(each, agreeing[each]) for each in wordings}
    for best in sorted(wordings, key=lambda each: (-support[each], len(each.weights))):
        if best in taken or not support[best]:
            continue
        group = {other: value for other, value in agreeing[best].items() if other not in taken}
        taken.update(agreeing[best])
        if _support(best, group):
            latest = max(group, key=lambda each: each.latest.time)
            offered = (best if best.denies == latest.denies else latest).latest
            others = (each for other in group for each in other.sayings if each is not offered)
            yield [offered, *sorted(others, key=lambda each: -each.time)]
