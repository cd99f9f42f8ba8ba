"""One connection: statements in batches, and giving up on a server that says nothing."""

import hashlib
import selectors
import time
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import psycopg
from psycopg import abc
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus, Format
from psycopg.pq.abc import PGresult

from unabridged.store.sql.database import Statement

# Each prepared statement takes memory on the server. Long insertions seldom come again.
_MOST_PREPARED = 200
_MOST_PREPARED_PARAMETERS = 60
_SHORT_PATIENCE, _GLANCE_SECONDS = 5.0, 0.1
# Unlike the default, it opens no descriptor of its own. Windows has only the second.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

_Shape = tuple[str, tuple[int, ...] | None]
"""A statement with the types of its parameters."""


class Silence(psycopg.OperationalError):
    pass


class Connection(psycopg.Connection[Any]):
    patience = _SHORT_PATIENCE
    """In seconds, for `run`. psycopg's own calls would wait for ever."""
    server_is_silent: Callable[[], bool] = bool
    """Whether another connection has found it so. Then even a slow statement is given up."""

    @cached_property
    def _names(self) -> dict[_Shape, bytes]:
        return {}

    def run(self, batch: Sequence[Statement]) -> list[list[Any]]:
        """The rows of each, in one round trip. Cursors in a pipeline take far more of our time."""
        adapter = Transformer(self)
        try:
            sent = self._send(batch, adapter)
            results = self._results()
            self.pgconn.exit_pipeline_mode()
        except BaseException:
            self.pgconn.finish()
            raise
        rows = []
        # A failure to commit at the end of the batch is one result more.
        for prepared, result in zip([*sent, {}], results, strict=False):
            if result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
            if prepared:
                self._names.update(prepared)
            else:
                adapter.set_pgresult(result)
                rows.append(adapter.load_rows(0, result.ntuples, tuple) if result.ntuples else [])
        return rows

    def value(self, sql: str) -> Any:
        return next((row[0] for row in self.run([(sql, ())])[0]), None)

    def _send(
        self, batch: Sequence[Statement], adapter: abc.Transformer
    ) -> list[dict[_Shape, bytes]]:
        """For each result that will come, the statement that it prepares, if any."""
        sent: list[dict[_Shape, bytes]] = []
        names, server = ChainMap({}, self._names), self.pgconn
        server.enter_pipeline_mode()
        for sql, given in batch:
            values = adapter.dump_sequence(given, [PyFormat.AUTO] * len(given))
            shape, formats = (sql, adapter.types), adapter.formats
            is_short = len(given) <= _MOST_PREPARED_PARAMETERS
            if shape not in names and is_short and len(names) < _MOST_PREPARED:
                # By its text, so that no pooler can make the name stand for another statement.
                names[shape] = hashlib.sha256(repr(shape).encode()).hexdigest()[:32].encode()
                server.send_prepare(names[shape], sql.encode(), adapter.types)
                sent.append({shape: names[shape]})
            if name := names.get(shape):
                server.send_query_prepared(name, values, formats, Format.BINARY)
            else:
                server.send_query_params(
                    sql.encode(), values, adapter.types, formats, Format.BINARY
                )
            sent.append({})
        server.pipeline_sync()
        return sent

    def _results(self) -> list[PGresult]:
        results: list[PGresult] = []
        server, heard = self.pgconn, time.monotonic()
        while True:
            with _Selector() as selector:
                unsent = selectors.EVENT_WRITE if server.flush() else 0
                selector.register(server.socket, selectors.EVENT_READ | unsent)
                if selector.select(_GLANCE_SECONDS):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self._patience_now():
                    raise Silence("the server does not answer")
            server.consume_input()
            while not server.is_busy():
                if server.status == ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection is lost")
                if (result := server.get_result()) is None:
                    continue
                if result.status == ExecStatus.PIPELINE_SYNC:
                    return results
                results.append(result)

    def _patience_now(self) -> float:
        return _SHORT_PATIENCE if self.server_is_silent() else self.patience

    def was_dropped(self) -> bool:
        """It asks the server nothing. The first read can bring only its last words."""
        try:
            self.pgconn.consume_input()
            self.pgconn.consume_input()
        except psycopg.OperationalError:
            return True
        return False
