"""What is kept of a summary, and whether that is enough. Nothing is ever added to one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from unabridged.core.ledger import Ledger
from unabridged.core.ledger.quoting import clip
from unabridged.core.summaries.headings import sections
from unabridged.core.summaries.verification.attribution import false_attribution
from unabridged.core.summaries.verification.evidence import Evidence, gather_evidence
from unabridged.core.summaries.verification.inventions import inventions
from unabridged.core.summaries.verification.replies import rejection
from unabridged.core.summaries.verification.success import false_success
from unabridged.core.summaries.verification.summary_parts import SummaryPart, join, split
from unabridged.core.summaries.verification.wording import stems, words

LONGEST_HANDOVER = 12_000
_SHORTEST_PROSE = 60
ACCEPT_FROM = 75

# What the score loses if the text is vague, if it is no summary, and if all of it is removed.
_VAGUE, _NO_SUMMARY, _ALL_REMOVED = 5, 40, 60
_FEWEST_TOPICS, _FEWEST_WORDS, _FOREIGN_WORDS = 3, 4, 5
_NAME = re.compile(r"\b\w*?(?:[a-z][A-Z]|[a-z]_[a-z])\w*")


@dataclass(frozen=True)
class Fault:
    kind: str
    detail: str


_OFF_TOPIC = Fault("off topic", "Most of it is about something else.")


@dataclass(frozen=True)
class Verdict:
    text: str
    """What was given, less the parts in `removed`."""
    score: int
    faults: tuple[Fault, ...] = ()
    removed: tuple[str, ...] = ()
    reason: str = ""
    """Why it is not accepted, in a word or two of our own."""

    @property
    def accepted(self) -> bool:
        return not self.reason


def verify_handover(
    text: str, ledger: Ledger, first: int, last: int, source: str, instructions: str = ""
) -> Verdict:
    """`source` is all that its writer saw, without the note, and `last` the newest of that."""
    most = LONGEST_HANDOVER
    if reason := rejection(text, cut_off=False, most_characters=most, instructions=instructions):
        return Verdict("", 0, reason=reason)
    # An error's text, a nod, or a refusal in any language.
    if len(text.strip()) < _SHORTEST_PROSE and not any(name for name, _ in sections(text)):
        return Verdict("", 0, reason="too short")
    return verify(text, gather_evidence(ledger, first, last, source))


def verify(text: str, evidence: Evidence) -> Verdict:
    """Removes what is false. What is left out is no fault, since the ledger keeps the facts."""
    parts = split(text)
    found = {i: list(_falsehoods(p, text, evidence)) for i, p in enumerate(parts) if p.text}
    false = {index: faults for index, faults in found.items() if faults}
    faults = list(dict.fromkeys(fault for some in false.values() for fault in some))
    removed = tuple(parts[index].text for index in false)
    kept = join(parts, false) if false else text
    share = sum(map(len, removed)) / max(1, sum(len(p.text) for p in parts))
    score = 100 - round(_ALL_REMOVED * share)
    reason = "unfaithful" if score < ACCEPT_FROM else ""
    if weakness := _strange_names(parts, evidence) or _weakness(kept, evidence):
        faults.append(weakness)
        score -= _VAGUE if weakness.kind == "vague" else _NO_SUMMARY
        if score < ACCEPT_FROM:
            reason = reason or weakness.kind
    return Verdict(kept, score, tuple(faults), removed, reason)


def _falsehoods(part: SummaryPart, summary: str, evidence: Evidence) -> Iterator[Fault]:
    for kind, wording in inventions(part, evidence):
        yield Fault(kind, f"Not in the source: {clip(wording, 160)}")
    shown = clip(part.text, 160)
    if reason := false_attribution(part, evidence):
        yield Fault("false attribution", f"{shown} ({reason})")
    if reason := false_success(part, summary, evidence):
        yield Fault("false success", f"{shown} ({reason})")


def _strange_names(parts: list[SummaryPart], evidence: Evidence) -> Fault | None:
    """Other work on the same project shares this work's words, but few of its identifiers."""
    names = {name for p in parts if not p.is_hypothetical for name in _NAME.findall(p.text)}
    strangers = sum(name.lower() not in evidence.text for name in names)
    return _OFF_TOPIC if 2 * strangers > len(names) + 2 else None


def _weakness(text: str, evidence: Evidence) -> Fault | None:
    about = stems(text)
    sentences = [words(p.text) for p in split(text) if p.text and p.language is None]
    size = sum(map(len, sentences))
    topics = min(_FEWEST_TOPICS, len(evidence.topics) // 3)
    vague = len(about & evidence.topics) < topics
    foreign = len(about - evidence.vocabulary)
    # A vague summary still beats the digest, unless much of its wording is not from the source.
    elsewhere = foreign > _FOREIGN_WORDS and foreign > len(about) * (0.25 if vague else 0.8)
    if len(about) < _FEWEST_WORDS and (vague or not about):
        return Fault("off topic", "It says too little about what happened here.")
    if elsewhere:
        return _OFF_TOPIC
    if 2 * sum(map(len, set(sentences))) < size:
        return Fault("repetition", "It repeats the same sentences.")
    if sum(len(s) for s in sentences if s in evidence.words) > 0.9 * size:
        return Fault("copy", "It copies the source instead of summarizing it.")
    if vague:
        return Fault("vague", "It names little of what happened here.")
    return None
