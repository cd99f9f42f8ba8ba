"""Sessions that hosts have saved. The format is told by a file's content, never by its name."""

import re
from collections.abc import Callable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from unabridged.core.model.messages import Json
from unabridged.transcripts import claude_code, codex, gemini, lossless, openai, opencode, pi
from unabridged.transcripts.decoding import json_values, line_of, read_text, reading
from unabridged.transcripts.model import JOINED, NoSession, Transcript, TranscriptError
from unabridged.transcripts.shapes import need_object, string

__all__ = ["Transcript", "TranscriptError", "read_transcript"]

EXPORT_FORMAT = "unabridged-export"
_LISTS = ("messages", "history", "input")


class _Format(NamedTuple):
    recognizes: Callable[[Json], bool]
    read: Callable[[list[object]], Transcript]
    second_session: Callable[[list[Json]], int | None]
    """Which of the format's records opens a file that was joined to the first."""


_FORMATS = [
    _Format(module.recognizes, module.read, module.second_session)
    for module in (gemini, pi, claude_code, codex, opencode, openai)
]


def read_transcript(path: Path) -> Transcript:
    with reading(path):
        return parse_transcript(read_text(path), path)


def parse_transcript(text: str, path: Path = Path()) -> Transcript:
    """`path` is where the text was found."""
    if is_our_export(text):
        raise TranscriptError("it is an export of unabridged, which only `import` reads")
    values, unreadable = json_values(text)
    if any(map(lossless.recognizes, values.values())):
        rows = {**values, **dict.fromkeys(unreadable)}
        return lossless.read(rows, lambda place: f"line {line_of(text, place)}")
    match [*values.values(), *unreadable]:
        case [list(items)] if any(map(lossless.recognizes, items)):
            return lossless.read(dict(enumerate(items, 1)), "item {} of its list".format)
    if (place := _second_session(values)) is not None:
        raise TranscriptError(f"line {line_of(text, place)} {JOINED}")
    try:
        transcript = _read(list(values.values()))
    except NoSession:
        if unreadable:
            # The session may have been in what cannot be read, so this is no file to pass over.
            line = line_of(text, unreadable[0])
            raise TranscriptError(
                f"line {line} is not valid JSON, and the rest holds no session"
            ) from None
        raise
    transcript.skipped += len(unreadable)
    if transcript.parent == gemini.IN_FOLDERS_NAME:
        transcript.parent = path.absolute().parent.name
    return transcript


def is_our_export(text: str) -> bool:
    """Also one that has lost its header, whose rows would pass for messages."""
    return bool(re.search(rf'"format":\s*"{EXPORT_FORMAT}"|^\W*"row":\s*"', text[:200]))


def _second_session(values: Mapping[int, object]) -> int | None:
    """Where a second session starts, if files were joined. Reading on would lose or mix them."""
    formats = {place: _format(value) for place, value in values.items()}
    places = [place for place, value in values.items() if formats[place] or _is_whole(value)]
    if len(places) < 2:
        return None
    if not (first := formats[places[0]]):
        return places[1]
    own = list(takewhile(lambda place: formats[place] is first, places))
    index = first.second_session([need_object(values[place]) for place in own])
    if index is not None:
        return own[index]
    return places[len(own)] if len(own) < len(places) else None


def _format(value: object) -> _Format | None:
    if not isinstance(value, dict):
        return None
    return next((each for each in _FORMATS if each.recognizes(value)), None)


def _is_whole(value: object) -> bool:
    """Whether this one value is a session, or the header of an export of ours."""
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(_format, value))
    if value.get("format") == EXPORT_FORMAT:
        return True
    listed = _listed(value)
    return listed is not None and (opencode.is_export(value) or any(map(_format, listed)))


def _read(values: list[object]) -> Transcript:
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
        # A list of plain messages is one conversation, whatever it repeats.
        hosts = {n: each for n, each in enumerate(values, 1) if not string(each, "role")}
        if number := _second_session(hosts):
            raise TranscriptError(f"item {number} of its list {JOINED}")
    if found := next(filter(None, map(_format, values)), None):
        return found.read(values)
    for document in values:
        if isinstance(document, dict) and (listed := _listed(document)) is not None:
            if opencode.is_export(document):
                return opencode.read(listed, document)
            if any(isinstance(item, dict) and openai.recognizes(item) for item in listed):
                return openai.read(listed, document)
    raise NoSession(
        "it is in no known format "
        "(Pi, Claude Code, Codex, OpenCode, Gemini CLI or a list of messages)"
    )


def _listed(document: Json) -> list[object] | None:
    return next((document[key] for key in _LISTS if isinstance(document.get(key), list)), None)
