"""A session as plain rows, free of SQLite's row ids: what an export holds and an import stores."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from unabridged.core.model.messages import Json
from unabridged.store.migrations import COMPLETE_ROWS
from unabridged.store.rows import dump
from unabridged.store.store import Store


class Table(NamedTuple):
    name: str
    order: str
    known_by: tuple[str, ...]
    """Rows that agree in these fields are the same row."""
    fields: Mapping[str, type]


def _table(name: str, order: str, known_by: str, /, **fields: type) -> Table:
    return Table(name, order, tuple(known_by.split()), fields)


# These names are the export's format. A row refers only to rows that come before it.
# fmt: off
TABLES = {
    "session": _table(
        "sessions", "id", "", id=str, parent=str, host=str, project=str, started_in=str,
        created=float, updated=float, tip=int, inherited=int, settings=dict, last_turn=dict,
    ),
    "message": _table(
        "messages", "number", "number parent key", number=int, parent=int, role=str, key=str,
        tools=str, recalled=bool, provisional=bool, created=float,
    ),
    "identity": _table(
        "identities", "message, identity", "identity message", identity=str, message=int,
    ),
    "body": _table(
        "bodies", "message, variant", "message variant digest", message=int, variant=int,
        digest=str, tokens=int, bound_tokens=int, made_under=int, protocol=str, wire=bytes,
        text=str,
    ),
    "patch": _table(
        "patches", "message, binds", "message binds", message=int, binds=str, patch=dict,
    ),
    "revision": _table(
        "revisions", "number", "number created", number=int, tip=str, revision=dict, created=float,
    ),
    "summary": _table("summaries", "number", "number last", number=int, last=int, summary=dict),
    "annotation": _table(
        "annotations", "number", "number anchor", number=int, anchor=int, annotation=dict,
    ),
    "proposal": _table("proposals", "id", "proposal", proposal=dict),
    "event": _table("events", "id", "time kind detail", time=float, kind=str, detail=dict),
}
# fmt: on


class OtherMessages(Exception):
    """The stored session and the one to be added have each gone their own way."""


def session_rows(store: Store, session_id: str) -> Iterator[Json]:
    """The caller holds a transaction, unless nothing else can write."""
    for kind, table in TABLES.items():
        owner = "id" if kind == "session" else "session"
        sql = f"SELECT {', '.join(table.fields)} FROM {table.name} WHERE {owner} = ?"
        for values in store.database.scan(f"{sql} ORDER BY {table.order}", session_id):
            yield {"row": kind} | {
                name: json.loads(value) if form is dict else form(value)
                for (name, form), value in zip(table.fields.items(), values, strict=True)
            }


def insert_row(store: Store, session_id: str, row: Json) -> None:
    table = TABLES[row["row"]]
    values = {
        name: dump(row[name]) if form is dict else row[name] for name, form in table.fields.items()
    }
    ending = ""
    if row["row"] == "session":
        # A proxy may still hold an earlier session of this id, so no version may come again.
        version = time.time_ns()
        values |= {"id": session_id, "version": version, "rewritten": version}
        ending = (
            "ON CONFLICT DO UPDATE SET (updated, version, rewritten, tip, last_turn) = (excluded."
            "updated, excluded.version, excluded.rewritten, excluded.tip, excluded.last_turn)"
        )
    else:
        values["session"] = session_id
    marks = ", ".join("?" * len(values))
    sql = f"INSERT INTO {table.name} ({', '.join(values)}) VALUES ({marks}) {ending}"
    store.database.rows(sql, *values.values())


def complete_rows(store: Store) -> None:
    """Fills in what can be derived, and what an earlier release did not write."""
    for statement in COMPLETE_ROWS.split(";"):
        store.database.rows(statement)


def add_session(store: Store, session_id: str, rows: Sequence[Json]) -> int:
    """Stores the rows that the session lacks, all or none. Returns how many messages are new."""
    with store.database.transaction():
        stored = list(session_rows(store, session_id))
        # By key, since a proxy numbers the same messages otherwise when the host has compacted.
        if stored and _keys(rows) <= _keys(stored):
            return 0
        held, given = set(map(_name, stored)), set(map(_name, rows))
        only_held, only_given = (
            {kind for kind, _ in names} for names in (held - given, given - held)
        )
        if (only_held & only_given) - {"proposal", "event"}:
            raise OtherMessages(session_id)
        new = [row for row in rows if row["row"] == "session" or _name(row) not in held]
        for row in new:
            insert_row(store, session_id, row)
        complete_rows(store)
    return sum(row["row"] == "message" for row in new)


def _name(row: Json) -> tuple[str, str]:
    return row["row"], dump([row[field] for field in TABLES[row["row"]].known_by])


def _keys(rows: Sequence[Json]) -> Counter[str]:
    return Counter(row["key"] for row in rows if row["row"] == "message" and row["key"])
