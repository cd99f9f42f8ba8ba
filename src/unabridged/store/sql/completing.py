"""Filling in what an export does not hold, and what an earlier release did not write."""

import json
from typing import Any

from unabridged.core.model.messages import Json, Message, Text
from unabridged.store.codec import dump
from unabridged.store.events import IMPORTED
from unabridged.store.sql.contents import WITH_CONTENTS
from unabridged.store.sql.database import Database, Whole, among

_KINDS_BY_REASON = {
    "edit": "edit",
    "undo": "undo",
    "reset": "reset",
    "withheld": "withhold",
    "switched off": "switch off",
    "new system section": "system section",
}


def complete_session(database: Database, session_id: str) -> None:
    def records(table: str, key: str, column: str, where: str) -> list[tuple[Any, Json]]:
        found = database.rows(f"SELECT {key}, {column} FROM {table} WHERE {where}", session_id)
        return [(id, json.loads(text)) for id, text in found]

    def fill_event(kind: str, id: int, detail: Json, **lacking: object) -> None:
        if lacking.keys() - detail.keys():
            sql = "UPDATE events SET detail = ? WHERE session = ? AND kind = ? AND id = ?"
            database.rows(sql, Whole(dump(lacking | detail)), session_id, kind, id)

    sql = "SELECT number, parent, role, key FROM messages WHERE session = ? ORDER BY number"
    messages = database.rows(sql, session_id)
    users = dict.fromkeys(number for number, _, role, _ in messages if role == "user")
    # An aside stands for the message that it hangs from.
    on_chain = {number: number if key else parent for number, parent, _, key in messages}
    answered = set()
    for id, detail in records("events", "id", "detail", "session = ? AND kind = 'request'"):
        # Events are checked only once they are complete, so this may be no number.
        last = detail["message"] if isinstance(detail.get("message"), int) else 0
        fill_event("request", id, detail, human_turn=last in users, mode="")
        if detail.get("mode") != IMPORTED and last in on_chain:
            answered.add(on_chain[last])
    if answered:
        database.rows(
            "UPDATE messages SET relayed = TRUE "
            f"WHERE session = ? AND role = 'assistant' AND parent {among()}",
            *(session_id, list(answered)),
        )

    for id, detail in records("events", "id", "detail", "session = ? AND kind = 'model_call'"):
        error = "failed" if detail.get("failed") else ""
        fill_event(
            "model_call", id, detail, cache_read=0, cache_write=0, fallback=False, error=error
        )

    for number, revision in records("revisions", "number", "revision", "session = ?"):
        if "kind" not in revision:
            revision["kind"] = _KINDS_BY_REASON.get(revision.get("reason", ""), "cut")
            sql = "UPDATE revisions SET revision = ? WHERE session = ? AND number = ?"
            database.rows(sql, Whole(dump(revision)), session_id, number)

    for _, state in records("sessions", "id", "last_turn", "id = ?"):
        if messages and "title" not in state:
            sql = (
                f"SELECT CAST(text AS BLOB) FROM {WITH_CONTENTS} WHERE session = ? AND message = ?"
            )
            texts = (database.value(f"{sql} ORDER BY variant", session_id, n) for n in users)
            state["title"] = next(filter(None, (title_from(each or b"") for each in texts)), "")
            sql = "UPDATE sessions SET last_turn = ? WHERE id = ?"
            database.rows(sql, Whole(dump(state)), session_id)


def title_from(text: bytes) -> str:
    """The title that a user message with this text gives."""
    from unabridged.dialects.titles import opening_title

    return opening_title([Message("user", (Text(text.decode(errors="replace")),))])
