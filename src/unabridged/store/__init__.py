"""The SQLite database. All SQL is in this package."""

from unabridged.store.database import Database, StoreError
from unabridged.store.store import Conflict, Store

__all__ = ["Conflict", "Database", "Store", "StoreError"]
