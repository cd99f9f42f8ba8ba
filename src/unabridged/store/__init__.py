"""Where sessions are kept. `interface.py` says what a store does; `opening.py` picks one."""

from unabridged.store.errors import Conflict, StoreError
from unabridged.store.interface import Store
from unabridged.store.opening import open_store, storage_at

__all__ = ["Conflict", "Store", "StoreError", "open_store", "storage_at"]
