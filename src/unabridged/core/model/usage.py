"""The tokens of one call, as the provider counted them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    input: int = 0
    """All input, cached or not."""
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, at a higher price."""
