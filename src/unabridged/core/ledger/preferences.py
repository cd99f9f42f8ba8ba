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
_MOST_SUBJECT_TERMS = 10
"""A longer saying is about more than one thing."""
# These bound the comparisons for each saying, so that time grows only with the history.
_TERMS_LOOKED_UP, _OTHERS_A_TERM = 3, 25

# The everyday jobs of programming.
_CHORE_WORDS = """
add address ahead apply branch bug build change check ci clean code comment commit conflict continue
create debug delete deploy error explain failure feedback file fix function go implement install
issue lint look main master merge message open origin plan pr pull push read rebase remove request
restart resolve review run server start stop summarize test try update upstream verify work write
"""
# These go with any request.
_FILLER_WORDS = """
ah already also always anything avoid can cool could dont everything first forgot get give good got
great help instead just keep last latest let like make must need never new next nice ok okay one
perfect please pls point prefer rather remember rest right see sense something sounds sure take
thanks thing think use using want way without yeah yes yet
"""
_FILLERS = frozenset(terms(_FILLER_WORDS))
_CHORES, _CHORE_WEIGHT = _FILLERS.union(terms(_CHORE_WORDS)), 0.3
_NEGATION = r"\b(?:never|not|no|dont|avoid|stop \w+ing)\b|n't\b"
_DENIES = re.compile(_NEGATION)
_STANDS = re.compile(
    r"(?:^|[,;:] |\b(?:and|but|please|also) )(?:don'?t|do not|avoid|no need|only)\b"
    r"|\b(?:always|never(?! mind)|whenever|every time|from now on|before \w+ing|prefer)\b"
)
_SAYS_HOW = re.compile(
    r"\b(?:instead|rather than|without|as an?|using|should|must)\b"
    r"|(?:^|[,;:] |\b(?:and|but|please|also|just|let's|you|we) )(?:use|keep|follow|make sure)\b"
    # Many are said as a correction, or as an aside to a request.
    r"|(?:^|[,;(] ?|\b(?:and|but) )(?:no|not|stop) \w|\bfirst(?:$|[.,!])"
    r"|\b(?:leave out|i'd rather|i don't want|we don't|shouldn't|you forgot|remember to)\b"
)
_REPORTS = re.compile(
    r"\W*(?:\w+, )*(?:the|this|that|these|those|it|its|there|here|they|what|why|how|where|which"
    r"|is|are|does|did|still"
    r"|i(?:'ve|'m|'ll| am| have| was| got| get| see| just| don't| think| \w+ed))\b"
)
_OUGHT = re.compile(r"\b(?:should|shouldn't|must|prefer|want|from now on)\b")
# A hash, an id, a line's number or a link ties words to one occasion.
_OCCASION = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{7,}\b|\w:\d|#\d|\bline \d|://")
_NAME = re.compile(r"(?<!\S)[!-~]*[/_][!-~]*")
_QUOTED = re.compile(r'"[^"]*"?|“[^”]*”?')
_REQUESTS = re.compile(r"\b(?:(?:can|could|would|will) (?:you|we)|please)\b")
_NEXT_ORDER = re.compile(
    r"(?:[,;]? (?:and then|and|but|then) |[,;] )(?=(?:please|don'?t|do not|never|always|use|keep"
    r"|make|open|create|write|add|run|put|follow|leave|no) )",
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


def _says_how(saying: Saying) -> bool:
    plain = _own_wording(saying.words)
    return bool(_STANDS.search(plain) or _SAYS_HOW.search(plain))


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

    def __init__(
        self, sayings: list[Saying], own: frozenset[str], subjects: dict[str, float]
    ) -> None:
        self.sayings, self.latest = sayings, sayings[-1]
        weights = {term: _CHORE_WEIGHT if term in _CHORES else 1 for term in sorted(own)}
        length = math.hypot(*weights.values())
        self.weights = {term: weight / length for term, weight in weights.items()}
        self.says_how = any(map(_says_how, sayings))
        named = sorted(filter(subjects.get, own)) if len(own) <= _MOST_SUBJECT_TERMS else []
        self.subject = max(named, key=subjects.__getitem__, default="")
        self.share = subjects.get(self.subject, 0)
        self.denies = bool(_DENIES.search(_own_wording(self.latest.words)))
        self.sessions = {each.session for each in sayings}
        self.in_handover = any(each.in_handover for each in sayings)

    def likeness(self, other: "_Wording") -> float:
        """Zero unless the two agree."""
        shared = self.weights.keys() & other.weights.keys()
        cosine = sum(self.weights[term] * other.weights[term] for term in sorted(shared))
        if len(shared) >= _FEWEST_TERMS and cosine >= _ALIKE:
            return cosine
        # On one day, a few shared words are more likely those of one task.
        is_apart = abs(self.latest.time - other.latest.time) > _DAY
        if not (self.says_how and other.says_how and is_apart):
            return 0
        if len(shared - _CHORES) > _FEWEST_TERMS and cosine >= _RELATED:
            return cosine
        return min(math.sqrt(self.share * cosine), _ALIKE) if self.subject == other.subject else 0


def _subjects(sayings: Sequence[Saying]) -> dict[str, float]:
    """Terms, such as `pnpm`, that mostly come up when the user says how to work, with that share.

    One of these is all that two wordings of a preference need to share.
    """
    used, in_how = defaultdict(set), defaultdict(set)
    for saying in sayings:
        own = _terms_of(saying.words)
        says_how = len(own) <= _MOST_SUBJECT_TERMS and _says_how(saying) and _is_order(saying)
        for term in own - _FILLERS:
            used[term].add(saying.session)
            if says_how:
                in_how[term].add(saying.session)
    # One more session is counted against each, since two out of two can be chance.
    shares = {term: len(in_how[term]) / (len(used[term]) + 1) for term in in_how}
    return {term: share for term, share in shares.items() if share >= 0.5 and len(in_how[term]) > 1}


def _wordings(sayings: Sequence[Saying]) -> list[_Wording]:
    """The latest first."""
    groups: dict[frozenset[str], list[Saying]] = defaultdict(list)
    for saying in sorted(filter(_is_order, sayings), key=lambda each: each.time):
        groups[_terms_of(saying.words)].append(saying)
    subjects = _subjects(sayings)
    found = (_Wording(each, own, subjects) for own, each in groups.items())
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
            if other is not wording and (likeness := wording.likeness(other)):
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
