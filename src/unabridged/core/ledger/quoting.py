"""Stored text made short, and safe to set among our own lines."""

import re
from collections.abc import Sequence

from unabridged.core.secrets import without_split_secret
from unabridged.core.text import encodable

CUT = "[…]"

_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1b\x1f\x7f\u202a-\u202e\u2066-\u2069]")
_USER_LABEL = re.compile(r"\b(m\d{1,12}) (user)\b", re.IGNORECASE)
# A line that could pass for one of ours, or change how Markdown reads those around it.
_STRUCTURAL = re.compile(
    r"\W*?[#<]|\W*?(?:```|~~~)|\W*(?:[ms]\d+|user|agent|assistant|human|system|\w+ request)\b"
    r"|\s*[-=]+\s*$",
    re.IGNORECASE,
)


def _sendable(text: str) -> str:
    """Without control characters, or the lone surrogates that a provider would refuse."""
    return _CONTROLS.sub(" ", encodable(text))


def line(text: str) -> str:
    """Text that is not the user's, on one line, where it can open no heading or user's line."""
    flat = " ".join(_sendable(text).split())
    return _USER_LABEL.sub(r"\1/\2", flat)


def _head(text: str, length: int) -> str:
    """At least `length` characters, up to the end of a word."""
    end = re.compile(r"\S{0,40}(?=\s|\Z)").match(text, length)
    return text[: end.end() if end else length]


def _tail(text: str, length: int) -> str:
    start = re.search(r"\s", text[-length:][:30])
    return without_split_secret(text, text[-length:][start.end() if start else 0 :])


def clip(text: str, length: int) -> str:
    """The opening of a text, on one line."""
    flat = line(text[: 4 * length + 200])
    if len(flat) <= length + 20 and len(text) <= 4 * length + 200:
        return flat
    return f"{_head(flat, length)} {CUT}"


def few(items: Sequence[str], most: int, length: int = 120) -> str:
    """`a, b and 3 more`."""
    shown = ", ".join(clip(item, length) for item in items[:most])
    return f"{shown} and {len(items) - most} more" if len(items) > most else shown


def quote(text: str, length: int, with_end: bool = True) -> str:
    """The user's words between quotation marks, unescaped; the middle goes if they are too long.

    Line breaks stay, except that a line which looks like structure joins the one before it.
    """
    if not with_end and len(text) > length + 20:
        text = f"{_head(text, length)} {CUT}"
    elif len(text) > length * 1.25 + 20:
        text = f"{_head(text, length * 3 // 4)} {CUT} {_tail(text, length // 4)}"
    kept: list[str] = []
    for row in _sendable(text).splitlines():
        if kept and _STRUCTURAL.match(row):
            while len(kept) > 1 and not any(map(str.isalnum, kept[-1])):
                row = f"{kept.pop()} {row}".strip()
            row = f"{kept.pop()} {row}"
        kept.append(row)
    return '"' + "\n".join(kept) + '"'
