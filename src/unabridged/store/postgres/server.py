"""The connections to the server, and failing fast while it is away."""

import atexit
import logging
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import Int8BinaryDumper
from psycopg_pool import ConnectionPool, PoolTimeout

from unabridged.store.errors import Cause, StoreError
from unabridged.store.postgres.connection import Connection, Silence
from unabridged.store.postgres.url import location_of, read_url

MOST_CONNECTIONS = 10
# Of those, for statements that may be slow. The rest are left to commits and tokens.
_MOST_SLOW, _MOST_SLOW_OF_A_USER = 7, 4
_QUEUE_SECONDS = 5
# How often a caller that waits for a connection looks whether the server has gone.
_GLANCE_SECONDS = 0.1
# A failure that took longer is not tried again while a caller waits.
_QUICK_SECONDS = 0.5
_IN_A_TRANSACTION = TransactionStatus.INTRANS, TransactionStatus.INERROR
# The URL can override these.
_DEFAULTS = {
    "application_name": "unabridged",
    "connect_timeout": "3",
    "keepalives_idle": "30",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
# By SQLSTATE, or else by its class.
_CAUSES: dict[str, Cause] = {
    "08": "unreachable",
    "57": "unreachable",
    "58": "unreachable",
    "25006": "read-only",
    "25P03": "locked",
    "3F000": "not a store",
    "40": "locked",
    "42501": "cannot open",
    "53": "full",
    "55P03": "locked",
    "57014": "locked",
    "XX001": "damaged",
    "XX002": "damaged",
}
# What waiting will not cure. An error in connecting has no SQLSTATE, only these words.
_REFUSAL = re.compile(
    "authentication failed|no password supplied|does not exist|no such (database|user)|pg_hba"
    "|permission denied|not permitted|certificate|SSL was required|invalid .*value"
)
_RIGHTS = "; the role must own the database, or else a schema named unabridged and all in it"
# What the library logs of an error can quote stored text. Each is raised as a StoreError anyway.
logging.getLogger("psycopg").setLevel(logging.ERROR)


class Server:
    """One pool for all users."""

    def __init__(self, url: str) -> None:
        self._parameters = _DEFAULTS | read_url(url) | {"client_encoding": "UTF8"}
        self.location = location_of(self._parameters)
        self._made: set[Connection] = set()
        self._failure: psycopg.Error | None = None
        """Why the server is taken to be away."""
        self._watching = threading.Lock()
        """Held by the thread that waits for a silent server, so that no caller has to."""
        self._slow, self._slow_ended = Counter[str](), threading.Condition()
        connect = self._connect

        class Pooled(Connection):
            @classmethod
            def connect(cls, *given: Any, **named: Any) -> Self:
                return connect()  # type: ignore[return-value]

        self._pool: ConnectionPool[Connection] = ConnectionPool(
            connection_class=Pooled,
            min_size=0,
            max_size=MOST_CONNECTIONS,
            # The next caller asks again. The pool's own tries would come ever more seldom.
            reconnect_timeout=0,
            open=True,
        )
        atexit.register(self.close)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._pool.close(timeout=_QUICK_SECONDS)

    @contextmanager
    def slow_connection(self, user: str) -> Iterator[Connection]:
        deadline = time.monotonic() + _QUEUE_SECONDS
        with self._slow_ended:
            while self._slow.total() >= _MOST_SLOW or self._slow[user] >= _MOST_SLOW_OF_A_USER:
                if failure := self._failure:
                    raise self._explained(failure)
                self._refuse_after(deadline)
                self._slow_ended.wait(_GLANCE_SECONDS)
            self._slow[user] += 1
        try:
            with self.connection() as connection:
                yield connection
        finally:
            with self._slow_ended:
                self._slow -= Counter([user])
                self._slow_ended.notify_all()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        try:
            connection = self._take()
            try:
                yield connection
            finally:
                # Before the pool would, so that a lost connection is noticed here.
                if connection.info.transaction_status in _IN_A_TRANSACTION:
                    with suppress(psycopg.Error):
                        connection.value("ROLLBACK")
                if connection.closed:
                    # The others are likely to be dead as well.
                    self._pool.drain()
                self._pool.putconn(connection)
        except psycopg.Error as error:
            if isinstance(error, Silence):
                self._wait_in_background(error)
            if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                # After a failover, only a new connection finds the new primary.
                self._pool.drain()
            raise self._explained(error) from None

    def _take(self) -> Connection:
        if self._failure and not self._watching.locked():
            self._connect().close()
        deadline = time.monotonic() + _QUEUE_SECONDS
        while not (failure := self._failure):
            with suppress(PoolTimeout):
                connection = self._pool.getconn(_GLANCE_SECONDS)
                if not connection.was_dropped():
                    return connection
                connection.close()
                self._pool.putconn(connection)
            self._refuse_after(deadline)
        raise self._explained(failure)

    def _refuse_after(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise StoreError(f"all connections to {self.location} are busy", "locked", "busy")

    def _connect(self) -> Connection:
        began = time.monotonic()
        try:
            connection = Connection.connect(
                psycopg.conninfo.make_conninfo(**self._parameters),
                autocommit=True,
                prepare_threshold=None,
                cursor_factory=psycopg.RawCursor,
            )
            # A pooler lets us in even if it has no server.
            connection.value("SELECT 1")
        except psycopg.Error as error:
            is_silent = isinstance(error, Silence | psycopg.errors.ConnectionTimeout)
            # While we have other connections, the server may only be at its limit of them.
            if is_silent or all(each.closed for each in self._made.copy()):
                self._failure = error
                if time.monotonic() - began > _QUICK_SECONDS:
                    self._wait_in_background(error)
            raise
        connection.server_is_silent = self._watching.locked
        # One type for all integers, so that a statement is prepared once.
        connection.adapters.register_dumper(int, Int8BinaryDumper)
        self._made -= {each for each in self._made.copy() if each.closed}
        self._made.add(connection)
        self._failure = None
        return connection

    def _wait_in_background(self, failure: psycopg.Error) -> None:
        def watch() -> None:
            try:
                while self._failure and not self._pool.closed:
                    try:
                        self._connect().close()
                    except psycopg.Error:
                        time.sleep(_GLANCE_SECONDS)
            finally:
                self._watching.release()

        self._failure = failure
        if self._watching.acquire(blocking=False):
            threading.Thread(target=watch, daemon=True).start()

    def _explained(self, error: psycopg.Error) -> StoreError:
        state, code = error.sqlstate or "", type(error).__name__
        cause = _CAUSES.get(state) or _CAUSES.get(state[:2], "other")
        if not state and isinstance(error, psycopg.OperationalError):
            cause = "unreachable"
        # Later lines, and any complaint about a value, can quote stored text.
        reason = code if isinstance(error, psycopg.DataError) else str(error).partition("\n")[0]
        if cause == "unreachable" and _REFUSAL.search(reason):
            cause = "cannot open"
        cure = _RIGHTS if state == "42501" else ""
        return StoreError(f"cannot use the store {self.location}: {reason}{cure}", cause, code)
