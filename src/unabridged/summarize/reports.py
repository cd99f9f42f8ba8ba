"""What work with a model reports. Summaries are named by their addresses."""

from dataclasses import dataclass, field


@dataclass(kw_only=True)
class WorkReport:
    problem: str | None = None
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass
class PassReport(WorkReport):
    written: list[str] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)
    """Their digests stay."""
    left: list[str] = field(default_factory=list)
    """For a later pass."""


@dataclass(frozen=True)
class Blocked:
    address: str
    reason: str


@dataclass
class HealReport(WorkReport):
    blocked: list[Blocked]
    remaining: int
    repaired: list[str] = field(default_factory=list)
    """Clean now."""
    improved: list[str] = field(default_factory=list)
    """Written again, but still not clean."""
    refused: list[str] = field(default_factory=list)
    applied: bool = True


@dataclass(frozen=True)
class Unclean:
    address: str
    quality: str


@dataclass(frozen=True)
class HealPlan:
    would_heal: list[Unclean]
    blocked: list[Blocked]
    remaining: int
    applied: bool = False
