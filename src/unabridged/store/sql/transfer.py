"""A session's rows, out of the tables and into them."""

import json
from collections.abc import Sequence
from typing import Any

from unabridged.core.model.messages import Json
from unabridged.store.codec import dump
from unabridged.store.records import BodyRow, Content
from unabridged.store.sql.completing import complete_session
from unabridged.store.sql.contents import WITH_CONTENTS, as_text, save_bodies
from unabridged.store.sql.database import Database, Statement, replacing
from unabridged.store.sql.packing import unpacked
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


class SqlTransfer:
    def __init__(self, database: Database) -> None:
        self.database = database

    def rows(self, session_id: str) -> list[Json]:
        return _rows(self.database.read_together(_selections(session_id)))

    def add(self, session_id: str, rows: Sequence[Json]) -> int:
        with self.database.transaction():
            # One keeps out other imports, also of a new session, and the other keeps out turns.
            self.database.lock("import")
            self.database.rows("UPDATE sessions SET version = version WHERE id = ?", session_id)
            stored = [self.database.rows(sql, *given) for sql, given in _selections(session_id)]
            if new := rows_to_add(_rows(stored), rows):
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
            save_bodies(self.database, session_id, {BodyRow._make(values.values()): content})
            return
        if row["row"] == "session":
            # A proxy may still hold an earlier session of this id, so no version may come again.
            earlier = self.database.value("SELECT version FROM sessions WHERE id = ?", session_id)
            version = self.database.version_after(earlier or 0)
            values |= {"id": session_id, "version": version, "rewritten": version}
            ending = replacing("id", "updated", "version", "rewritten", "tip", "last_turn")
        else:
            values["session"] = session_id
        self.database.insert(table, ", ".join(values), [list(values.values())], ending)

    def complete(self, session_id: str) -> None:
        complete_session(self.database, session_id)


def _selections(session_id: str) -> Sequence[Statement]:
    statements = []
    for kind, (table, order) in TABLES.items():
        fields, key = (
            ", ".join(KINDS[kind].__annotations__),
            "id" if kind == "session" else "session",
        )
        source = WITH_CONTENTS if kind == "body" else table
        statements.append(f"SELECT {fields} FROM {source} WHERE {key} = ? ORDER BY {order}")
    return [(sql, [session_id]) for sql in statements]


def _rows(selected: Sequence[list[Any]]) -> list[Json]:
    rows: list[Json] = []
    for kind, found in zip(TABLES, selected, strict=True):
        fields = KINDS[kind].__annotations__
        for values in found:
            converted = map(_from_column, values, fields.values())
            rows.append({"row": kind} | dict(zip(fields, converted, strict=True)))
        # Or else every body would be in memory both packed and unpacked.
        found.clear()
    return rows


def _from_column(value: Any, form: Any) -> Any:
    if form is Json:
        return json.loads(value)
    if form is bytes:
        return unpacked(bytes(value))
    return bool(value) if form is bool else as_text(value)
