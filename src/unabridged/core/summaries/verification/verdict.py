"""A summary's score, and its repair."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from unabridged.core.ledger.quoting import clip
from unabridged.core.summaries.verification.attribution import false_attribution
from unabridged.core.summaries.verification.evidence import Evidence, Expected
from unabridged.core.summaries.verification.inventions import inventions
from unabridged.core.summaries.verification.passages import Passage, join, split
from unabridged.core.summaries.verification.success import false_success
from unabridged.core.summaries.verification.wording import stems, words

PATCH_BELOW = 85
ACCEPT_FROM = 75

_VAGUE, _INVENTION, _FALSE_CLAIM, _NO_SUMMARY = 5, 10, 20, 40
# The penalty for one omission, and the most for all of its kind.
_OMISSIONS = {"file": (5, 15), "error": (16, 20), "constraint": (8, 16), "decision": (5, 10)}
# What the score would lose if all the text were removed, or all of it were patch.
_ALL_REMOVED, _ALL_PATCH = 60, 20
_LONGEST_PATCH = 500
_FEWEST_TOPICS, _FEWEST_WORDS, _FOREIGN_WORDS = 3, 4, 5
_TROUBLE = stems("fail failure error broken breaks red crash unresolved panic")
_NAME = re.compile(r"\b\w*?(?:[a-z][A-Z]|[a-z]_[a-z])\w*")


@dataclass(frozen=True)
class Fault:
    kind: str
    detail: str
    penalty: int


@dataclass(frozen=True)
class Verdict:
    text: str
    first_score: int
    """Before repair. `faults` are also those of the original text."""
    score: int
    faults: tuple[Fault, ...]
    removed: tuple[str, ...]
    accepted: bool


def verify(text: str, evidence: Evidence) -> Verdict:
    """Remove what is false, whatever the score; patch omissions if the score is low."""
    passages = split(text)
    found = {i: list(_falsehoods(p, text, evidence)) for i, p in enumerate(passages) if p.text}
    false = {index: faults for index, faults in found.items() if faults}
    faults = [*dict.fromkeys(f for some in false.values() for f in some), *_gaps(text, evidence)]
    first_score = _score(faults)
    removed = tuple(passages[index].text for index in false)
    kept = join(passages, false) if false else text.strip()
    loss = _ALL_REMOVED * sum(map(len, removed)) / max(1, sum(len(p.text) for p in passages))
    patch = ""
    if min(first_score, _score(list(_gaps(kept, evidence))) - loss) < PATCH_BELOW:
        for fact in _missing(kept, evidence):
            if len(patch) + len(fact.line) < _LONGEST_PATCH:
                patch += f"\n{fact.line}"
    repaired = (kept + patch).strip()
    loss += _ALL_PATCH * len(patch) / max(1, len(kept + patch))
    # A patch mends an omission, but it cannot make a summary of what was none.
    left = [*_omissions(repaired, evidence), *_emptiness(kept, evidence)]
    score = max(0, _score(left) - round(loss))
    return Verdict(repaired, first_score, score, tuple(faults), removed, score >= ACCEPT_FROM)


def _score(faults: list[Fault]) -> int:
    return max(0, 100 - sum(fault.penalty for fault in faults))


def _falsehoods(passage: Passage, summary: str, evidence: Evidence) -> Iterator[Fault]:
    for kind, wording in inventions(passage, evidence):
        yield Fault(kind, f"Not in the source: {clip(wording, 160)}", _INVENTION)
    shown = clip(passage.text, 160)
    if reason := false_attribution(passage, evidence):
        yield Fault("false attribution", f"{shown} ({reason})", _FALSE_CLAIM)
    if reason := false_success(passage, summary, evidence):
        yield Fault("false success", f"{shown} ({reason})", _FALSE_CLAIM)


def _gaps(text: str, evidence: Evidence) -> Iterator[Fault]:
    yield from _omissions(text, evidence)
    yield from _emptiness(text, evidence)


def _missing(text: str, evidence: Evidence) -> Iterator[Expected]:
    # An error counts as told only where trouble is: in that sentence or the one before.
    sentences = ["", *(passage.text for passage in split(text) if passage.text)]
    troubles = " ".join(f"{a} {b}" for a, b in pairwise(sentences) if stems(b) & _TROUBLE)
    for fact in evidence.expected:
        scope = troubles if fact.kind == "error" else text
        named = any(words(name) in words(scope) for name in fact.names)
        told = bool(fact.about) and 2 * len(fact.about & stems(scope)) >= min(len(fact.about), 8)
        if not (named or told or fact.line in text):
            yield fact


def _omissions(text: str, evidence: Evidence) -> Iterator[Fault]:
    counts = Counter(fact.kind for fact in evidence.expected)
    for fact in _missing(text, evidence):
        each, most = _OMISSIONS[fact.kind]
        penalty = min(each, most // counts[fact.kind])
        yield Fault(f"missing {fact.kind}", f"Left out: {fact.line}", penalty)


def _emptiness(text: str, evidence: Evidence) -> Iterator[Fault]:
    about = stems(text)
    sentences = [words(p.text) for p in split(text) if p.text and p.language is None]
    size = sum(map(len, sentences))
    topics = min(_FEWEST_TOPICS, len(evidence.topics) // 3)
    names = set(_NAME.findall(text))
    strangers = sum(name.lower() not in evidence.text for name in names)
    vague = len(about & evidence.topics) < topics
    foreign = len(about - evidence.vocabulary)
    # A general account is no fault worth the digest, unless much of its wording is from elsewhere.
    elsewhere = foreign > _FOREIGN_WORDS and foreign > len(about) * (0.25 if vague else 0.8)
    if len(about) < _FEWEST_WORDS and (vague or not about):
        yield Fault("off topic", "It says too little about what happened here.", _NO_SUMMARY)
    elif elsewhere or 2 * strangers > len(names) + 3:
        yield Fault("off topic", "Most of it is about something else.", _NO_SUMMARY)
    elif 2 * sum(map(len, set(sentences))) < size:
        yield Fault("repetition", "It repeats the same sentences.", _NO_SUMMARY)
    elif sum(len(s) for s in sentences if s in evidence.words) > 0.9 * size:
        yield Fault("copy", "It copies the source instead of summarizing it.", _NO_SUMMARY)
    elif vague:
        yield Fault("vague", "It names little of what happened here.", _VAGUE)
