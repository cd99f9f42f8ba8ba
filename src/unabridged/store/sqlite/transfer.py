"""A session's rows, out of the tables and into them."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any

from unabridged.core.model.messages import Json
from unabridged.store.codec import dump
from unabridged.store.records import Content
from unabridged.store.sqlite.contents import WITH_CONTENTS, save_contents
from unabridged.store.sqlite.database import Database
from unabridged.store.sqlite.migrations import COMPLETE_ROWS
from unabridged.store.sqlite.packing import unpacked
from unabridged.store.transfer import KINDS, rows_to_add

# For each kind of row, its table and its order.
TABLES = {
    "session": ("sessions", "id"),
    "message": ("messages", "number"),
    "identity": ("identities", "message, identity"),
    "body": ("bodies", "message, variant"),
    "patch": ("patches", "message, binds"),
    "revision": ("revisions", "number"),
    "summary": ("summaries", "number"),
    "annotation": ("annotations", "number"),
    "proposal": ("proposals", "id"),
    "event": ("events", "id"),
}


class SqliteTransfer:
    def __init__(self, database: Database) -> None:
        self.database = database

    def rows(self, session_id: str) -> list[Json]:
        with self.database.transaction(write=False):
            return list(self._rows(session_id))

    def _rows(self, session_id: str) -> Iterator[Json]:
        for kind, (table, order) in TABLES.items():
            fields, owner = KINDS[kind].__annotations__, "id" if kind == "session" else "session"
            source = WITH_CONTENTS if kind == "body" else table
            sql = f"SELECT {', '.join(fields)} FROM {source} WHERE {owner} = ? ORDER BY {order}"
            for values in self.database.scan(sql, session_id):
                yield {"row": kind} | {
                    name: _from_column(value, form)
                    for (name, form), value in zip(fields.items(), values, strict=True)
                }

    def add(self, session_id: str, rows: Sequence[Json]) -> int:
        with self.database.transaction():
            if new := rows_to_add(list(self._rows(session_id)), rows):
                for row in new:
                    self.insert(session_id, row)
                self.complete(session_id)
        return sum(row["row"] == "message" for row in new)

    def insert(self, session_id: str, row: Json) -> None:
        table, _ = TABLES[row["row"]]
        values = {
            name: dump(row[name]) if form is Json else row[name]
            for name, form in KINDS[row["row"]].__annotations__.items()
        }
        ending = ""
        if row["row"] == "body":
            content = Content._make(map(values.pop, Content._fields))
            (values["content"],) = save_contents(self.database, [content])
        if row["row"] == "session":
            # A proxy may still hold an earlier session of this id, so no version may come again.
            version = time.time_ns()
            values |= {"id": session_id, "version": version, "rewritten": version}
            renewed = ("updated", "version", "rewritten", "tip", "last_turn")
            ending = "ON CONFLICT DO UPDATE SET " + ", ".join(
                f"{n} = excluded.{n}" for n in renewed
            )
        else:
            values["session"] = session_id
        self.database.insert(table, ", ".join(values), [list(values.values())], ending)

    def complete(self, session_id: str) -> None:
        for statement in COMPLETE_ROWS:
            self.database.rows(statement.format(chosen="session = ?1"), session_id)


def _from_column(value: Any, form: Any) -> Any:
    if form is Json:
        return json.loads(value)
    if form is bytes:
        return unpacked(bytes(value))
    return bool(value) if form is bool else value
