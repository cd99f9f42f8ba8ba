"""What is noted of sessions and models."""

import json
from typing import TypeVar

from unabridged.store.codec import (
    dump,
    event_detail,
    load_event,
)
from unabridged.store.events import Event
from unabridged.store.records import ModelFact
from unabridged.store.sql.database import Database, among, replacing

E = TypeVar("E", bound=Event)


class SqlObservations:
    database: Database

    def add_event(self, session_id: str, event: Event, now: float) -> None:
        row = session_id, now, event.KIND, dump(event_detail(event))
        self.database.insert("events", "session, time, kind, detail", [row])

    def events(self, session_id: str, *kinds: type[E]) -> list[E]:
        by_name = {kind.KIND: kind for kind in kinds}
        sql = f"SELECT kind, detail, time FROM events WHERE session = ? AND kind {among()}"
        found = self.database.rows(f"{sql} ORDER BY id", session_id, list(by_name))
        return [load_event(by_name[name], json.loads(detail), at) for name, detail, at in found]

    def active_since(self, start: float) -> set[str]:
        reply = (
            "CASE WHEN kind = 'charge' AND json_valid(detail) "
            "THEN json_extract(detail, '$.reply') END"
        )
        sql = (
            "SELECT DISTINCT session FROM events WHERE time >= ?1 "
            f"OR {reply} IN (SELECT {reply} FROM events WHERE time >= ?1)"
        )
        return {name for (name,) in self.database.rows(sql, start)}

    def model_facts(self, upstream: str, model: str, now: float) -> dict[str, float]:
        sql = "SELECT fact, value FROM models WHERE upstream = ? AND model = ? AND expires > ?"
        return dict(self.database.rows(sql, upstream, model, now))

    def learn(self, fact: ModelFact) -> None:
        ending = replacing("upstream, model, fact", "value", "expires")
        self.database.insert("models", ", ".join(fact._fields), [fact], ending)
