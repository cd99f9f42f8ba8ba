"""The database seen from outside: its format, and bringing it to this release's."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from unabridged.store.errors import StoreError
from unabridged.store.postgres.connection import Connection
from unabridged.store.postgres.schema import MIGRATIONS
from unabridged.store.postgres.server import Server

_TABLES = "pg_class c JOIN pg_namespace n ON n.oid = relnamespace AND nspname = 'unabridged'"


class PostgresStorage:
    latest_format = len(MIGRATIONS)

    def __init__(self, url: str) -> None:
        self._url = url

    @property
    def database_version(self) -> str:
        with self._connection() as connection:
            return str(connection.value("SHOW server_version")).partition(" ")[0]

    def exists(self) -> bool:
        return self.format() > 0

    def size(self) -> int:
        sql = f"SELECT sum(pg_total_relation_size(c.oid)) FROM {_TABLES} WHERE relkind = 'r'"
        with self._connection() as connection:
            return int(connection.value(sql) or 0)

    def format(self, *, refuse_newer: bool = False) -> int:
        with self._connection() as connection:
            found = _format(connection)
        if refuse_newer:
            _refuse_newer(found, self.latest_format)
        return found

    def migrate(self) -> None:
        with closing(Server(self._url)) as server:
            migrate(server)

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        with closing(Server(self._url)) as server, server.connection() as connection:
            yield connection


def migrate(server: Server, migrations: Sequence[str] = MIGRATIONS) -> None:
    """All steps or none."""
    with server.connection() as connection:
        if connection.value("SHOW server_encoding") != "UTF8":
            raise StoreError(f"{server.location} must be made with ENCODING 'UTF8'", "cannot open")
        if (found := _format(connection)) < len(migrations):
            connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            # Another replica may do it all while we wait here.
            connection.execute("SELECT pg_advisory_xact_lock(hashtext('unabridged'))")
            if not (found := _format(connection)):
                # The schema may have been made for a role that can make none.
                if not connection.value("SELECT 1 FROM pg_namespace WHERE nspname = 'unabridged'"):
                    connection.execute("CREATE SCHEMA unabridged")
                connection.execute("CREATE TABLE unabridged.formats (number int PRIMARY KEY)")
            connection.execute("SET LOCAL search_path = unabridged")
            for number, step in enumerate(migrations[found:], found + 1):
                connection.execute(step)
                connection.execute("INSERT INTO formats VALUES ($1)", [number])
            connection.execute("COMMIT")
    _refuse_newer(found, len(migrations))


def _format(connection: Connection) -> int:
    if not connection.value(f"SELECT 1 FROM {_TABLES} WHERE relname = 'formats'"):
        return 0
    return int(connection.value("SELECT max(number) FROM unabridged.formats"))


def _refuse_newer(found: int, latest: int) -> None:
    if found > latest:
        raise StoreError(
            f"the database has format {found}, and this release reads up to {latest}; "
            "upgrade unabridged"
        )
