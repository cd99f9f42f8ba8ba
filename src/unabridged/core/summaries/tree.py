"""The summary tree: leaves over spans of the log, and parents over them."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Summary:
    number: int
    first: int
    last: int
    """It covers the branch that ends at message `last`, back to message `first`."""
    text: str
    depth: int = 0
    children: tuple[int, ...] = ()
    quality: str = "mechanical"
    """Mechanical with no model's text; else clean, clipped (from cut text), derived, handover."""
    written: str = ""
    """A model's verified text. `text`, the digest, stays beside it."""
    score: int = 0
    tried: bool = False
    """Whether a model has answered for it. If that was rejected, only a heal tries again."""
    refused: bool = False
    """Whether the last heal failed to improve it, so that the next heal tries others first."""
    is_handover: bool = False
    """Whether the working model wrote it. It then stands beside the digests of its span."""
    variants: dict[int, int] = field(default_factory=dict)
    """For each tool result whose call was run again, the variant that it was made from."""

    @property
    def label(self) -> str:
        return f"s{self.number} m{self.first}-m{self.last}"


def roots(summaries: Sequence[Summary]) -> list[Summary]:
    """The summaries that no other one covers, in log order."""
    found: list[Summary] = []
    for summary in sorted(summaries, key=lambda s: (s.first, -s.last, -s.depth, -s.number)):
        if not found or summary.last > found[-1].last:
            found.append(summary)
    return found
