"""One user's tables. Statements go out in batches, each in one round trip."""

import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import psycopg

from unabridged.core.text import encodable
from unabridged.store.postgres import dialect
from unabridged.store.postgres.connection import Connection
from unabridged.store.postgres.server import Server
from unabridged.store.sql.database import Statement, Whole, insertions

# All of it ends with the transaction, so a connection carries nothing over to its next user.
# A plan is kept, and one made while a table was small must not scan it once it has grown.
_ENTER = """SELECT set_config('unabridged.owner', ?1, true),
set_config('search_path', 'unabridged', true), set_config('statement_timeout', ?2, true),
set_config('idle_in_transaction_session_timeout', '60s', true),
set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),
set_config('plan_cache_mode', ?3, true)"""
_BEGIN: Statement = "BEGIN ISOLATION LEVEL READ COMMITTED", ()
_BEGIN_READING: Statement = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ()
_COMMIT: Statement = "COMMIT", ()
_MOST_WAITING = 500
_SLOWEST_BYTES_A_SECOND = 1_000_000
# Storing any value takes about as long as this many bytes do.
_BYTES_A_VALUE = 100
_DEADLOCK_TRIES = 3
# The columns that are indexed by a name of any length. Any other is stored whole.
_NAMES = {"id", "session", "project", "upstream", "model", "fact"}
# SQLite takes and gives 0 and 1 for these.
_FLAGS = {"recalled", "provisional", "relayed"}


class _Transaction(threading.local):
    connection: Connection | None = None
    waiting: list[Statement]
    """Writes that have not been sent yet."""


class Database:
    races = ("DeadlockDetected", "ForeignKeyViolation", "NotNullViolation")
    changed_summaries = "touched > ?2"

    def __init__(self, server: Server, user: str, seconds: float, *, is_slow: bool = True) -> None:
        """The server ends a statement that takes more than `seconds`."""
        self.server, self.seconds = server, seconds
        # Never empty, which is how the setting reads when no user has been named.
        self.owner = Whole(f"@{user}")
        self._open = _Transaction()
        self._connection = partial(server.slow_connection, user) if is_slow else server.connection
        # A plan that suits most users can make a search read all that a large one has.
        self._planning = "force_custom_plan" if is_slow else "auto"

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        return self._run([(sql, parameters)])

    def value(self, sql: str, *parameters: object) -> Any:
        return next((row[0] for row in self.rows(sql, *parameters)), None)

    def read_together(self, statements: Sequence[Statement]) -> list[list[Any]]:
        with self._connection() as connection:
            batch = [_BEGIN_READING, self._entry(statements), *statements, _COMMIT]
            return self._send(connection, batch)[2:-1]

    def insert(
        self,
        table: str,
        columns: str,
        rows: Sequence[Sequence[object]],
        ending: str = "",
        marks: str = "",
    ) -> list[Any]:
        names = columns.split(", ")
        stored = [list(map(_for_column, names, row)) for row in rows]
        statements = insertions(table, columns, stored, ending, marks)
        # Any long name that is read back stands in one of these tables.
        if table in ("sessions", "rules"):
            values = {each for row in stored for each in row if type(each) is str}
            long = [(each, Whole(each)) for each in sorted(filter(dialect.is_long, values))]
            locking = "ON CONFLICT (key) DO UPDATE SET name = excluded.name"
            statements[:0] = insertions("long_names", "key, name", long, locking, "")
        return self._run(statements) if statements else []

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._connection() as connection:
            self._open.connection, self._open.waiting = connection, [_BEGIN, self._entry([])]
            try:
                yield
                self._open.waiting.append(_COMMIT)
                self._flush(connection)
            finally:
                self._open.connection, self._open.waiting = None, []

    def lock(self, name: str) -> None:
        sql = "SELECT pg_advisory_xact_lock(hashtext(?), hashtext(?))"
        self._open.waiting.append((sql, (self.owner, name)))

    def version_after(self, version: int) -> int:
        # No replica's clock is used. Steps are uneven, so that after a failover to a copy that
        # lags, other commits do not bring the same versions again.
        if version:
            return version + 1 + secrets.randbelow(2**16)
        return int(self.value("SELECT (extract(epoch FROM clock_timestamp()) * 1e9)::bigint"))

    def _run(self, statements: Sequence[Statement]) -> list[Any]:
        """The rows of the last."""
        if connection := self._open.connection:
            self._open.waiting += statements
            sql = statements[-1][0]
            gives_rows = sql.lstrip().startswith(("SELECT", "WITH")) or "RETURNING" in sql
            is_large = self._seconds_for(statements) > self.seconds
            if gives_rows or is_large or len(self._open.waiting) > _MOST_WAITING:
                return self._flush(connection)
            return []
        with self._connection() as connection:
            # A batch with no BEGIN is a transaction by itself.
            batch = [self._entry(statements), *statements]
            for _ in range(_DEADLOCK_TRIES - 1):
                with suppress(psycopg.errors.DeadlockDetected):
                    return self._send(connection, batch)[-1]
            return self._send(connection, batch)[-1]

    def _flush(self, connection: Connection) -> list[Any]:
        batch, self._open.waiting = self._open.waiting, []
        if self._seconds_for(batch) > self.seconds:
            batch.insert(int(batch[0] is _BEGIN), self._entry(batch))
        return self._send(connection, batch)[-1]

    def _entry(self, statements: Sequence[Statement]) -> Statement:
        return _ENTER, (self.owner, f"{self._seconds_for(statements)}s", self._planning)

    def _seconds_for(self, statements: Sequence[Statement]) -> float:
        values = (each for _, given in statements for each in given)
        size = sum(_BYTES_A_VALUE + (len(v) if isinstance(v, bytes | str) else 0) for v in values)
        return self.seconds + size // _SLOWEST_BYTES_A_SECOND

    def _send(self, connection: Connection, batch: Sequence[Statement]) -> list[list[Any]]:
        # A server that is only slow ends the statement before we give up on it.
        connection.patience = self._seconds_for(batch) + 1
        results = connection.run(
            [(dialect.translated(sql), list(map(dialect.bindable, given))) for sql, given in batch]
        )
        known: dict[str, str] = {}

        def restored(value: object) -> object:
            if type(value) is not str or dialect.ESCAPE not in value:
                return value
            if not value.startswith(dialect.SHORTENED):
                return dialect.unescaped(value)
            if value not in known:
                sql = "SELECT name FROM long_names WHERE key = chr(1) || ?"
                found = self._send(connection, [self._entry([]), (sql, [value[1:]])])[-1]
                known[value] = found[0][0] if found else value
            return known[value]

        return [[tuple(map(restored, row)) for row in rows] for rows in results]


def _for_column(column: str, value: object) -> object:
    if column in _FLAGS:
        return bool(value)
    if not isinstance(value, str) or column in _NAMES:
        return value
    # Passages are found by their offsets in bytes.
    return encodable(value).encode() if column == "text" else Whole(value)
