"""What the shared statements need of a database.

They are written in the part of SQLite's dialect that PostgreSQL can be taught, and name no user.
`postgres/dialect.py` has the differences.
"""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

Statement = tuple[str, Sequence[object]]
_ROWS_A_STATEMENT = 500


class Whole(str):
    """A parameter that is text of any length. A plain string is a name, which may be shortened."""

    __slots__ = ()


def among(mark: str = "?") -> str:
    """The test for a parameter that is a list."""
    return f"IN (SELECT value FROM json_each({mark}))"


def replacing(key: str, *columns: str) -> str:
    """The ending of an insertion that overwrites these columns of a row with the same key."""
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns)
    return f"ON CONFLICT ({key}) DO UPDATE SET {updates}"


def insertions(
    table: str, columns: str, rows: Sequence[Sequence[object]], ending: str, marks: str
) -> list[Statement]:
    """Few statements, since other writers may be waiting."""
    statements: list[Statement] = []
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        some = rows[start : start + _ROWS_A_STATEMENT]
        values = ", ".join([f"({marks or ', '.join('?' * len(some[0]))})"] * len(some))
        sql = f"INSERT INTO {table} ({columns}) VALUES {values} {ending}"
        statements.append((sql, [value for row in some for value in row]))
    return statements


class Readable(Protocol):
    def rows(self, sql: str, *parameters: object) -> list[Any]: ...


class Database(Readable, Protocol):
    """One user's tables. Inside a transaction, a write may be sent only with the next read."""

    @property
    def races(self) -> Collection[str]:
        """The codes of the errors that only mean that another writer came between."""

    @property
    def changed_summaries(self) -> str:
        """A condition that holds at least for those that changed after the version `?2`."""

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row; None if there is no row."""

    def read_together(self, statements: Sequence[Statement]) -> list[list[Any]]:
        """The rows of each, all of one moment."""

    def insert(
        self,
        table: str,
        columns: str,
        rows: Sequence[Sequence[object]],
        ending: str = "",
        marks: str = "",
    ) -> list[Any]:
        """`marks` is the SQL for one row, if that is more than its parameters."""

    def transaction(self) -> AbstractContextManager[None]:
        """Others may write meanwhile, but not to a row that this one has updated."""

    def lock(self, name: str) -> None:
        """Until the transaction ends, whoever else asks for this name waits."""

    def version_after(self, version: int) -> int:
        """A higher one, which no earlier session of the same id has had."""
