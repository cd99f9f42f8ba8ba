"""What the report of all sessions holds."""

from dataclasses import dataclass, field

from unabridged.actions.results import NOT_IN_JSON, OMIT_NONE, Result


@dataclass
class Spent:
    """The replies of a day, a project or a model, with our own calls. Savings are modelled."""

    requests: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    """Of the requests whose price is known, if any is."""
    unpriced_requests: int = 0
    saved_tokens: int = 0
    saved_usd: float | None = None


@dataclass(frozen=True)
class Spending(Result):
    since: str | None
    sessions: int
    total: Spent
    own_calls: Spent
    """Their part of the total."""
    days: dict[str, Spent]
    projects: dict[str, Spent]
    models: dict[str, Spent]
    unreported_requests: int
    """Answered through the proxy with no usage, and so in no sum."""
    requests_past_window: int
    """Those that would not have fitted without the proxy."""
    has_saved_claude_code: bool = field(metadata=NOT_IN_JSON)
    html: str | None = field(default=None, metadata=OMIT_NONE)
