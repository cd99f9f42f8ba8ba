"""OpenCode's database, read into the form of its exports.

It also holds credentials. Only the tables of sessions and their messages are read.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from unabridged.core.exact_json import read_json
from unabridged.core.model.messages import Json, json_object
from unabridged.transcripts import opencode
from unabridged.transcripts.model import NoSession, Transcript, TranscriptError

# By OpenCode's version. A database that was upgraded has both, and the later one counts.
_SESSION_TABLES = ("session", "session_v2")


def sessions_in(path: Path) -> dict[str, str]:
    """Each session's id, with the table that holds it."""
    with _opened(path) as database:
        if not (tables := [name for name in _SESSION_TABLES if _has_table(database, name)]):
            raise NoSession("it is no database of OpenCode")
        return {
            name: table
            for table in tables
            for (name,) in database.execute(f"SELECT id FROM {table} ORDER BY time_created")
        }


def read(path: Path, session: str, table: str) -> Transcript:
    with _opened(path) as database:
        database.execute("BEGIN")
        sql = f"SELECT directory, parent_id, title, revert FROM {table} WHERE id = ?"
        if not (row := database.execute(sql, [session]).fetchone()):
            raise NoSession("the session has been deleted")
        info = dict(zip(("directory", "parentID", "title"), row, strict=False))
        info |= {"id": session, "revert": json_object(row[-1] or "")}
        read_messages = _version_1 if table == "session" else _version_2
        return opencode.read(list(read_messages(database, session)), {"info": info})


def _version_1(database: sqlite3.Connection, session: str) -> Iterator[Json]:
    parts = _parts(database, "part", session, order="id")
    sql = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    for name, data in database.execute(sql, [session]):
        yield {"info": json_object(data) | {"id": name}, "parts": parts[name]}


def _version_2(database: sqlite3.Connection, session: str) -> Iterator[Json]:
    has_parts = _has_table(database, "session_part")
    parts = _parts(database, "session_part", session, order="ordinal") if has_parts else {}
    sql = "SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq"
    for name, kind, data in database.execute(sql, [session]):
        message = json_object(data) | {"id": name, "type": kind}
        yield message | {"content": parts.get(name) or message.get("content", [])}


def _parts(
    database: sqlite3.Connection, table: str, session: str, order: str
) -> dict[str, list[object]]:
    parts = defaultdict(list)
    sql = f"SELECT message_id, data FROM {table} WHERE session_id = ? ORDER BY {order}"
    for message, data in database.execute(sql, [session]):
        parts[message].append(read_json(data))
    return parts


def _has_table(database: sqlite3.Connection, name: str) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    # With no journal beside it nobody is writing, and a plain reader would leave one behind.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "mode=ro&immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as database:
            yield database
    except (sqlite3.Error, ValueError, TypeError) as error:
        raise TranscriptError(str(error)) from error
