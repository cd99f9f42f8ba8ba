"""The export: a header, a session's rows and an end, as JSON Lines. docs/formats.md has it."""

import json
import re
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from unabridged.actions.admin.soundness import exercise, searched_text
from unabridged.core.editing.annotations import Annotation
from unabridged.core.model.messages import Json
from unabridged.core.model.view import Patch, Revision
from unabridged.core.summaries.tree import Summary
from unabridged.store import Store, StoreError, open_store
from unabridged.store.codec import Flaw, Malformed, dump, load, load_event, load_session
from unabridged.store.events import EVENTS
from unabridged.store.records import Proposal
from unabridged.store.transfer import KINDS
from unabridged.transcripts import EXPORT_FORMAT, TranscriptError

VERSION = 1

# These rows hold a record in the field that is named after them.
_RECORDS: dict[str, type] = {
    "patch": Patch,
    "revision": Revision,
    "summary": Summary,
    "proposal": Proposal,
    "annotation": Annotation,
}
_EVENTS = {kind.KIND: kind for kind in EVENTS}
_TIMES = ("created", "updated", "time")
_ADDRESSES = ("parent", "message", "last", "anchor")
_LAST_SECOND = 1e12


class _Fault(Exception):
    """What is wrong with a line."""


def export_lines(session: Iterable[Json]) -> Iterator[str]:
    yield dump({"format": EXPORT_FORMAT, "version": VERSION, "exported": time.time()})
    check = ""
    for stored in (*session, {"row": "end"}):
        row = dict(stored)
        if row["row"] == "body":
            del row["text"]
            row["wire"] = row["wire"].decode("utf-8", "surrogateescape")
        elif row["row"] == "session" and (brief := row["last_turn"].get("brief")):
            # An import gives the mirror its folder.
            brief["mirror"] = Path(brief["mirror"]).name
        yield dump(row | {"check": (check := _check(row, check))})


def _check(row: Json, before: str) -> str:
    """Chained, so that a line which is lost or moved shows as well as one that is changed."""
    text = before + json.dumps(row, sort_keys=True, separators=(",", ":"))
    return f"{zlib.crc32(text.encode()):08x}"


def parse_export(text: str) -> list[Json]:
    """The rows, after they have worked as a session in a store of their own."""
    lines = [each for each in enumerate(re.split(r"\r\n?|\n", text), 1) if each[1].strip()]
    with closing(open_store(None)) as scratch:
        reader = _ExportReader(scratch)
        for number, line in lines:
            try:
                reader.read(line, is_last=number == lines[-1][0])
            except _Fault as fault:
                raise TranscriptError(f"line {number} {fault}") from None
        return scratch.transfer.rows(reader.session)


class _ExportReader:
    def __init__(self, scratch: Store) -> None:
        self._scratch, self._previous, self._check = scratch, "", ""
        self._messages = {0}
        self.session = ""

    def read(self, line: str, *, is_last: bool) -> None:
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            hint = "the file is cut short" if is_last else "an export has one row on each line"
            raise _Fault(f"is not valid JSON: {hint}") from None
        if not isinstance(row, dict):
            raise _Fault("is not a JSON object")
        if self._previous == "end":
            raise _Fault("follows the end of the export; a file holds one session")
        if self._previous:
            self._read_row(row)
        else:
            self._read_header(row)
        if is_last and self._previous != "end":
            raise _Fault("is the last, and not the export's end: the file is cut short")

    def _read_header(self, header: Json) -> None:
        version = header.get("version")
        if header.get("format") != EXPORT_FORMAT or type(version) is not int or version < 1:
            raise _Fault("is not the header of an export")
        if version > VERSION:
            raise _Fault(
                f"names version {version}, and this release reads up to {VERSION}; "
                "upgrade unabridged"
            )
        self._previous = "header"

    def _read_row(self, row: Json) -> None:
        if row.pop("check", None) != (check := _check(row, self._check)):
            raise _Fault("fails its check: it was changed, or a line before it is missing")
        kind = row.get("row")
        if kind not in (*KINDS, "end"):
            raise _Fault("is of an unknown kind; a later release may have written it")
        if (kind == "session") != (self._previous == "header"):
            raise _Fault("is out of place: the session's row comes first, and only once")
        self._previous, self._check = kind, check
        what = "ends a session" if kind == "end" else f"holds a row of kind {kind}"
        try:
            if kind == "end":
                self._try_session()
            else:
                self._store(kind, row)
        except StoreError:
            raise _Fault(f"{what} that cannot be stored: it may be there twice") from None
        except _Fault:
            raise
        except Exception as error:
            raise _Fault(
                f"{what} that this release cannot use ({type(error).__name__}: {error})"
            ) from None

    def _store(self, kind: str, row: Json) -> None:
        if kind == "body":
            row["wire"] = row["wire"].encode("utf-8", "surrogateescape")
            row["text"] = searched_text(row["protocol"], row["wire"])
        fields = {name: value for name, value in row.items() if name != "row"}
        self._check_fields(kind, fields)
        if kind == "session":
            if not (session := load_session(fields, untrusted=True).id):
                raise _Fault("gives the session no id")
            self.session = session
        elif kind in _RECORDS:
            # An older revision gets its kind when the session is completed.
            lacking = {"kind": "cut"} if kind == "revision" else {}
            load(_RECORDS[kind], lacking | row[kind], untrusted=True)
        elif kind == "message":
            self._messages.add(row["number"])
        self._scratch.transfer.insert(self.session, row)

    def _check_fields(self, kind: str, fields: Json) -> None:
        for name in _TIMES:
            if isinstance(time := fields.get(name), int | float) and not abs(time) < _LAST_SECOND:
                raise _Fault(f"has no time in {name}")
        try:
            load(KINDS[kind], fields, untrusted=True)
        except Malformed as error:
            raise _Fault(_in_words(error.flaws[0])) from None
        for name in _ADDRESSES:
            if isinstance(number := fields.get(name), int | float) and number not in self._messages:
                raise _Fault(f"names m{number}, which no line before it holds")

    def _try_session(self) -> None:
        self._scratch.transfer.complete(self.session)
        for row in self._scratch.transfer.rows(self.session):
            if row["row"] == "event" and (kind := _EVENTS.get(row["kind"])):
                load_event(kind, row["detail"], row["time"], untrusted=True)
        exercise(self._scratch, self.session, thorough=True)


def _in_words(flaw: Flaw) -> str:
    if flaw.problem == "is unknown":
        return f"has the unknown field {flaw.field}; a later release may have written it"
    if flaw.field == "role":
        return "has an unknown role"
    return f"lacks {flaw.field}, or has a value of the wrong type for it"
