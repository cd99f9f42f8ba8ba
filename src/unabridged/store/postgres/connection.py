"""One connection: statements in batches, and giving up on a server that says nothing."""

import hashlib
import time
from collections import ChainMap
from collections.abc import Callable, Generator, Sequence
from functools import cached_property
from typing import Any

import psycopg
from psycopg import abc
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus, Format
from psycopg.pq.abc import PGresult
from psycopg.waiting import Wait

from unabridged.store.sql.database import Statement

# Each prepared statement takes memory on the server. Long insertions seldom come again.
_MOST_PREPARED = 200
_MOST_PREPARED_PARAMETERS = 60
_SHORT_PATIENCE = 5.0

_Shape = tuple[str, tuple[int, ...] | None]
"""A statement with the types of its parameters."""


class Silence(psycopg.OperationalError):
    pass


class Connection(psycopg.Connection[Any]):
    patience = _SHORT_PATIENCE
    """In seconds. By itself, libpq would wait for ever."""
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
            results = self.wait(self._results())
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

    def _results(self) -> Generator[Wait, Any, list[PGresult]]:
        results: list[PGresult] = []
        server = self.pgconn
        while True:
            yield Wait.RW if server.flush() else Wait.R
            server.consume_input()
            while not server.is_busy():
                if server.status == ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection is lost")
                if (result := server.get_result()) is None:
                    continue
                if result.status == ExecStatus.PIPELINE_SYNC:
                    return results
                results.append(result)

    def wait(self, gen: Generator[Any, Any, Any], *given: Any, **named: Any) -> Any:
        try:
            return super().wait(self._watched(gen), *given, **named)
        except Silence:
            self.pgconn.finish()
            raise

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes this several times a second, with what the socket is ready for."""
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                silence = time.monotonic() - heard
                if silence > (_SHORT_PATIENCE if self.server_is_silent() else self.patience):
                    raise Silence("the server does not answer")
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value

    def was_dropped(self) -> bool:
        """It asks the server nothing. The first read can bring only its last words."""
        try:
            self.pgconn.consume_input()
            self.pgconn.consume_input()
        except psycopg.OperationalError:
            return True
        return False
