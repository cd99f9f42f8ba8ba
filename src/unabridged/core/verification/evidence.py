"""What a span's summary may say, and what it should."""

from dataclasses import dataclass

from unabridged.core.ledger import Ledger, between


@dataclass(frozen=True)
class Evidence:
    source: str
    changed: tuple[tuple[int, str], ...]


def gather_evidence(ledger: Ledger, first: int, last: int, source: str) -> Evidence:
    return Evidence(source, tuple(between(ledger.files.changes, first - 1, last)))


def ground_truth(evidence: Evidence, characters: int) -> str:
    return "\n".join(f"Changed {path} (m{n})" for n, path in evidence.changed)[:characters]
