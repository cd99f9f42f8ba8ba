"""Facts drawn from the log by rule, each with its address."""

from unabridged.core.ledger.ledger import Ledger, MessageFacts, between, last_address, position

__all__ = ["Ledger", "MessageFacts", "between", "last_address", "position"]
