"""What bodies hold. Each content is stored once, however many branches and sessions have it."""

from collections.abc import Iterator, Mapping, Sequence

from unabridged.core.text import encodable
from unabridged.store.errors import Conflict
from unabridged.store.log import BodySource
from unabridged.store.records import BodyRow, Content
from unabridged.store.sql.database import Database, among
from unabridged.store.sql.packing import content_name, packed

WITH_CONTENTS = "bodies b JOIN contents c ON c.id = b.content"
CONTENT_OF_BODY = (
    "contents WHERE id = "
    "(SELECT content FROM bodies WHERE session = ? AND message = ? AND variant = ?)"
)
BODY = "message, variant, digest, tokens, bound_tokens, made_under"
_BATCH_BYTES = 2**22


def save_contents(database: Database, contents: Sequence[Content]) -> list[str]:
    """Their names. One that is there already is left alone, unless it has been damaged."""
    names = [content_name(c.protocol, encodable(c.text).encode(), c.wire) for c in contents]
    # Each once, and in the order in which every writer locks them.
    named = sorted(dict(zip(names, contents, strict=True)).items())
    rows = [(name, each.protocol, each.text, packed(each.wire)) for name, each in named]
    mending = "DO UPDATE SET wire = excluded.wire WHERE contents.wire != excluded.wire"
    database.insert("contents", "name, protocol, text, wire", rows, f"ON CONFLICT (name) {mending}")
    return names


def _new_in_batches(bodies: Mapping[BodyRow, BodySource]) -> Iterator[dict[BodyRow, Content]]:
    batch, size = {}, 0
    for row, source in bodies.items():
        if not isinstance(source, str):
            batch[row] = source() if callable(source) else source
            if (size := size + len(batch[row].wire)) > _BATCH_BYTES:
                yield batch
                batch, size = {}, 0
    yield batch


def save_bodies(database: Database, session_id: str, bodies: Mapping[BodyRow, BodySource]) -> None:
    names: dict[BodyRow, str] = {}
    for batch in _new_in_batches(bodies):
        names |= zip(batch, save_contents(database, list(batch.values())), strict=True)
    for source in {each for each in bodies.values() if isinstance(each, str)}:
        copied = [row for row, each in bodies.items() if each == source]
        found = database.rows(
            f"SELECT message, variant, digest, name FROM {WITH_CONTENTS} "
            f"WHERE session = ? AND message {among()}",
            *(source, [row.message for row in copied]),
        )
        held = {row[:3]: row[3] for row in found}
        if any(row[:3] not in held for row in copied):
            raise Conflict(source)
        names |= {row: held[row[:3]] for row in copied}
    rows = [(session_id, *row, name) for row, name in names.items()]
    marks = "?, ?, ?, ?, ?, ?, ?, (SELECT id FROM contents WHERE name = ?)"
    database.insert("bodies", f"session, {BODY}, content", rows, marks=marks)


def as_text(stored: str | bytes) -> str:
    """PostgreSQL keeps a content's text as bytes."""
    return stored.decode() if isinstance(stored, bytes) else stored
