"""What bodies hold. Each content is stored once, however many branches and sessions have it."""

from collections.abc import Sequence

from unabridged.core.text import encodable
from unabridged.store.codec import dump
from unabridged.store.records import Content
from unabridged.store.sqlite.database import Database
from unabridged.store.sqlite.packing import content_name, packed

WITH_CONTENTS = "bodies b CROSS JOIN contents c ON c.id = b.content"


def save_contents(database: Database, contents: Sequence[Content]) -> list[int]:
    """Their ids. One that is there already is left alone, unless it has been damaged."""
    names = [content_name(c.protocol, encodable(c.text).encode(), c.wire) for c in contents]
    rows = [(n, c.protocol, c.text, packed(c.wire)) for n, c in zip(names, contents, strict=True)]
    mending = "ON CONFLICT DO UPDATE SET wire = excluded.wire WHERE wire != excluded.wire"
    database.insert("contents", "name, protocol, text, wire", rows, mending)
    sql = "SELECT name, id FROM contents WHERE name IN (SELECT value FROM json_each(?))"
    ids = dict(database.rows(sql, dump(names))) if names else {}
    return [ids[name] for name in names]
