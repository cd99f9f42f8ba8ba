"""The one place that chooses a database. A string is the URL of a PostgreSQL database."""

from importlib.util import find_spec
from pathlib import Path
from typing import overload

from unabridged.store.errors import StoreError
from unabridged.store.interface import Storage, Store, StoreFiles
from unabridged.store.sqlite.storage import SqliteStorage
from unabridged.store.sqlite.store import SqliteStore


def open_store(place: Path | str | None, *, create: bool = True) -> Store:
    """Brings an older store to this release's format. With no place, the store is temporary.

    Without `create`, an empty temporary store stands in for a missing one.
    """
    if place and not create and not storage_at(place).exists():
        place = None
    if not isinstance(place, str):
        return SqliteStore(place)
    _need_the_extra()
    from unabridged.store.postgres.store import open_postgres

    return open_postgres(place)


@overload
def storage_at(place: Path) -> StoreFiles: ...
@overload
def storage_at(place: str) -> Storage: ...
def storage_at(place: Path | str) -> Storage:
    if not isinstance(place, str):
        return SqliteStorage(place)
    _need_the_extra()
    from unabridged.store.postgres.storage import PostgresStorage

    return PostgresStorage(place)


def _need_the_extra() -> None:
    if not (find_spec("psycopg") and find_spec("psycopg_pool")):
        raise StoreError(
            "PostgreSQL needs an extra; install unabridged again as 'unabridged[gateway]'"
        )
