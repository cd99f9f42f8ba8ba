"""The text that stands in for old history."""

from collections.abc import Collection, Sequence

from unabridged.core.ledger import Ledger
from unabridged.core.messages import TokenCounter
from unabridged.core.summaries import Summary, roots


def write_checkpoint(
    ledger: Ledger,
    summaries: Sequence[Summary],
    *,
    through: int,
    allowance: int,
    count: TokenCounter,
    recall: str = "",
    previous: int = 0,
    focus: str = "",
    refetched: Collection[str] = (),
) -> str:
    lines = [f"# Checkpoint of m1-m{through}"]
    lines += [f"s{s.number} m{s.first}-m{s.last}" for s in roots(summaries)]
    lines += [f'm{n} user: "{text[:300]}"' for n, text in ledger.words if n <= through]
    while len(lines) > 1 and count("\n".join(lines)) > allowance:
        lines.pop()
    return "\n".join(lines)
