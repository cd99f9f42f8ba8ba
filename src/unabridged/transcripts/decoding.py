"""From a file to the JSON values in it, whether it is one document or one record a line."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from unabridged.core.exact_json import DECODER, read_json
from unabridged.core.text import decoded
from unabridged.transcripts.model import NoSession, TranscriptError

_decode = DECODER.raw_decode
# A crash can leave a run of NULs in a file, and joining files leaves a byte-order mark in one.
_CONTENT = re.compile(r"[^\s\0\ufeff]")
# Stands for bytes that are not text, so that they cost only their line. No decoder gives it.
_NOT_TEXT = "\udcff"
codecs.register_error(__name__, lambda error: (_NOT_TEXT, cast(UnicodeDecodeError, error).end))


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Puts the file's name in any error."""
    try:
        yield
    except RecursionError:
        raise TranscriptError(f"cannot read {path}: its JSON is nested too deeply") from None
    except TranscriptError as error:
        raise type(error)(f"cannot read {path}: {error}") from error


def read_text(path: Path) -> str:
    try:
        if path.is_dir():
            raise TranscriptError("it is a directory, not a file")
        text = decoded(path.read_bytes(), errors=__name__)
    except OSError as error:
        raise TranscriptError(error.strerror or "it cannot be opened") from error
    if not _CONTENT.search(text):
        raise NoSession("the file is empty")
    return text


def json_values(text: str) -> tuple[dict[int, object], list[int]]:
    """The values by where they start, and a place in each stretch that could not be read."""
    values: dict[int, object] = {}
    faults: list[tuple[int, str]] = []
    line, line_start, line_end, position = "", 0, 0, 0
    while found := _CONTENT.search(text, position):
        start = found.start()
        if start >= line_end:
            # A decoding error costs time in proportion to the text before it, so go line by line.
            line_start, line_end = start, text.find("\n", start) + 1 or len(text)
            line = text[line_start:line_end]
        try:
            try:
                value, end = _decode(line, start - line_start)
                position = line_start + end
            except json.JSONDecodeError as error:
                if error.pos < len(line):
                    raise
                value, position = _decode(text, start)
            # In a record that is not torn, such bytes mean a file in another encoding.
            if (place := text.find(_NOT_TEXT, start, position)) >= 0:
                raise TranscriptError(f"line {line_of(text, place)} is not UTF-8 text")
            values[start] = value
        except json.JSONDecodeError as error:
            in_document = error.doc is text
            faults.append((error.pos + (0 if in_document else line_start), error.msg))
            if in_document and not values:
                raise _invalid(text, *faults[-1]) from error
            position = line_end
            if not in_document:
                values.update((start, v) for v in _appended(line, start - line_start, error.pos))
    if not values:
        raise _invalid(text, *faults[0])
    return values, [place for place, _ in faults]


def _appended(line: str, start: int, fault: int) -> list[object]:
    """The record that a restarted host wrote straight after a torn one, on the same line."""
    opening = line.rfind('{"', start + 1, fault + 2)
    try:
        return [read_json(line[opening:])] if opening > 0 else []
    except ValueError:
        return []


def line_of(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _invalid(text: str, position: int, reason: str) -> TranscriptError:
    reason = reason.removesuffix(" at").removesuffix(" starting").lower()
    if position >= len(text) or reason == "unterminated string":
        reason = "the file is cut short"
    return TranscriptError(f"line {line_of(text, position)} is not valid JSON: {reason}")
