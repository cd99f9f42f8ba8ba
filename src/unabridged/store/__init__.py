"""Where sessions are kept. `interface.py` says what a store does; `sqlite/` is one that does it."""

from unabridged.store.errors import Conflict, StoreError
from unabridged.store.interface import Store
from unabridged.store.opening import open_store, storage_at

__all__ = ["Conflict", "Store", "StoreError", "open_store", "storage_at"]
