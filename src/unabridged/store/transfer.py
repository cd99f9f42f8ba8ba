"""A session as plain rows, free of any database's ids. These names are the export's format."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

from unabridged.core.model.messages import Json, Role
from unabridged.store.codec import dump
from unabridged.store.errors import OtherMessages


class SessionFields(TypedDict):
    id: str
    parent: str
    host: str
    project: str
    started_in: str
    created: float
    updated: float
    tip: int
    inherited: int
    settings: Json
    last_turn: Json


class MessageFields(TypedDict):
    number: int
    parent: int
    role: Role
    key: str
    tools: str
    recalled: bool
    provisional: bool
    created: float


class IdentityFields(TypedDict):
    identity: str
    message: int


class BodyFields(TypedDict):
    message: int
    variant: int
    digest: str
    tokens: int
    bound_tokens: int
    made_under: int
    protocol: str
    wire: bytes
    text: str


class PatchFields(TypedDict):
    message: int
    binds: str
    patch: Json


class RevisionFields(TypedDict):
    number: int
    tip: str
    revision: Json
    created: float


class SummaryFields(TypedDict):
    number: int
    last: int
    summary: Json


class AnnotationFields(TypedDict):
    number: int
    anchor: int
    annotation: Json


class ProposalFields(TypedDict):
    proposal: Json


class EventFields(TypedDict):
    time: float
    kind: str
    detail: Json


# A row names its kind in `row`, and refers only to rows that come before it.
KINDS: dict[str, type] = {
    "session": SessionFields,
    "message": MessageFields,
    "identity": IdentityFields,
    "body": BodyFields,
    "patch": PatchFields,
    "revision": RevisionFields,
    "summary": SummaryFields,
    "annotation": AnnotationFields,
    "proposal": ProposalFields,
    "event": EventFields,
}
# Rows that agree in these fields are the same row.
_KNOWN_BY = {
    "session": (),
    "message": ("number", "parent", "key"),
    "identity": ("identity", "message"),
    "body": ("message", "variant", "digest"),
    "patch": ("message", "binds"),
    "revision": ("number", "created"),
    "summary": ("number", "last"),
    "annotation": ("number", "anchor"),
    "proposal": ("proposal",),
    "event": ("time", "kind", "detail"),
}


def rows_to_add(stored: Sequence[Json], given: Sequence[Json]) -> list[Json]:
    """The given session's own row and those that are not stored yet; none if no message is new."""
    # By key, since a proxy numbers the same messages otherwise when the host has compacted.
    if stored and _keys(given) <= _keys(stored):
        return []
    held, offered = set(map(_name, stored)), set(map(_name, given))
    only_held = {kind for kind, _ in held - offered}
    only_offered = {kind for kind, _ in offered - held}
    if (only_held & only_offered) - {"proposal", "event"}:
        raise OtherMessages
    return [row for row in given if row["row"] == "session" or _name(row) not in held]


def _name(row: Json) -> tuple[str, str]:
    return row["row"], dump([row[field] for field in _KNOWN_BY[row["row"]]])


def _keys(rows: Sequence[Json]) -> Counter[str]:
    return Counter(row["key"] for row in rows if row["row"] == "message" and row["key"])
