"""Facts drawn from the log by rule, each with its address."""

from unabridged.core.ledger.ledger import Entry, Ledger, between, last_address, position

__all__ = ["Entry", "Ledger", "between", "last_address", "position"]
