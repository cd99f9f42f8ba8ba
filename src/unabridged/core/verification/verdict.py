"""A summary's score, and its repair."""

import re
from dataclasses import dataclass

from unabridged.core.verification.evidence import Evidence


@dataclass(frozen=True)
class Fault:
    kind: str
    detail: str
    penalty: int


@dataclass(frozen=True)
class Verdict:
    text: str
    first_score: int
    score: int
    faults: tuple[Fault, ...]
    removed: tuple[str, ...]
    accepted: bool


def verify(text: str, evidence: Evidence) -> Verdict:
    rows = text.splitlines()
    removed = tuple(
        row
        for row in rows
        if any(path not in evidence.source for path in re.findall(r"\w+/[\w/]+\.\w+", row))
    )
    faults = tuple(Fault("invented path", row, 10) for row in removed)
    score = max(0, 100 - 10 * len(faults))
    kept = "\n".join(row for row in rows if row not in removed)
    return Verdict(kept, score, score, faults, removed, score >= 75)
