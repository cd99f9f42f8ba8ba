"""The one place that chooses a database."""

from pathlib import Path

from unabridged.store.interface import Storage, Store
from unabridged.store.sqlite.storage import SqliteStorage
from unabridged.store.sqlite.store import SqliteStore


def open_store(folder: Path | None, *, create: bool = True) -> Store:
    """Brings an older store to this release's format. With no folder, the store is temporary.

    Without `create`, an empty temporary store stands in for a missing one.
    """
    if folder and not create and not storage_at(folder).exists():
        folder = None
    return SqliteStore(folder)


def storage_at(folder: Path) -> Storage:
    return SqliteStorage(folder)
