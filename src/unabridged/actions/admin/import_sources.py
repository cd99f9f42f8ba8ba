"""From what the user named to the sessions in it, read one at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from unabridged.actions.admin.export import MARKDOWN_TITLE
from unabridged.core.model.messages import Json
from unabridged.transcripts import (
    Transcript,
    TranscriptError,
    is_our_export,
    lossless,
    opencode_database,
    parse_transcript,
)
from unabridged.transcripts.decoding import json_values, line_of, read_text, reading
from unabridged.transcripts.model import NoSession
from unabridged.transcripts.places import files_in
from unabridged.transcripts.repair import as_resent

_OPENING_BYTES = 200


class Source(NamedTuple):
    file: Path
    read: Callable[[], Transcript | list[Json]]
    """A saved session, or the rows of an export."""
    is_named: bool
    """Whether the user named this very session, and not a place that holds it."""


def sources_in(paths: Iterable[Path], *, are_named: bool) -> Iterator[Source]:
    for path in paths:
        for file in files_in(path) if path.is_dir() else [path]:
            if file.suffix == ".db" and file.is_file():
                yield from _in_database(file)
            elif several := _in_lossless_archive(file):
                yield from several
            else:
                yield Source(file, partial(read_file, file), are_named and file is path)


def _in_database(file: Path) -> list[Source]:
    try:
        sessions = opencode_database.sessions_in(file)
    except TranscriptError as error:
        return [Source(file, partial(_refuse, file, error), False)]
    return [Source(file, partial(_read_stored, file, *each), False) for each in sessions.items()]


def _in_lossless_archive(file: Path) -> list[Source]:
    """Empty unless it holds several exports. `read_file` names any fault of another file."""
    try:
        if not file.is_file():
            return []
        with file.open("rb") as opened:
            if not lossless.opens_an_export(opened.read(_OPENING_BYTES)):
                return []
        values, unreadable = json_values(text := read_text(file))
    except (OSError, TranscriptError, RecursionError):
        return []

    def read(rows: dict[int, object]) -> Transcript:
        with reading(file):
            return _prepared(lossless.read(rows, lambda place: f"line {line_of(text, place)}"))

    exports = lossless.by_session({**values, **dict.fromkeys(unreadable)})
    return [Source(file, partial(read, rows), False) for rows in exports] if exports[1:] else []


def _refuse(file: Path, error: TranscriptError) -> Transcript:
    with reading(file):
        raise error


def _read_stored(file: Path, session: str, table: str) -> Transcript:
    with reading(f"{session} in {file}"):
        return _prepared(opencode_database.read(file, session, table))


def read_file(file: Path) -> Transcript | list[Json]:
    with reading(file):
        if (text := read_text(file)).startswith(MARKDOWN_TITLE):
            raise TranscriptError("it is a Markdown export; only JSON Lines can be imported")
        if is_our_export(text):
            from unabridged.actions.admin.export_file import parse_export

            return parse_export(text)
        return _prepared(parse_transcript(text, file))


def _prepared(saved: Transcript) -> Transcript:
    transcript = as_resent(saved)
    if not transcript.records:
        raise NoSession("the session holds no messages")
    return transcript
