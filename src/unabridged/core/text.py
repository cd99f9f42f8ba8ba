"""Small operations on text that several layers share."""

import json
import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Embeddings, overrides and isolates reorder what follows them. The marks and joiners that Arabic,
# Hebrew and emoji need are not among them.
_DIRECTION = re.compile(r"[\u202a-\u202e\u2066-\u2069]")


def decoded(data: bytes, errors: str = "strict") -> str:
    """The text of a file that a user saved: UTF-8, or what its byte-order mark says."""
    return data.decode(json.detect_encoding(data), errors)


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON can carry and UTF-8 cannot."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def printable(text: str) -> str:
    """Control characters and changes of direction are shown, not obeyed."""
    text = encodable(text).replace("\r\n", "\n")
    text = _DIRECTION.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def preview(text: str, length: int = 100) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length and len(text) <= length * 4 else line[: length - 1] + "…"


def short_count(tokens: float) -> str:
    """`950`, `6.2k`, `48k`, `1.3M`."""
    if tokens >= 999_500:
        return f"{tokens / 1e6:.1f}M"
    if tokens >= 10_000:
        return f"{tokens / 1000:.0f}k"
    return f"{tokens / 1000:.1f}k" if tokens >= 1000 else f"{tokens:.0f}"


def captured(match: re.Match[str]) -> str:
    """For a pattern with a group in each alternative: the text of the one that matched."""
    return match[match.lastindex or 0]


def filled(template: str, **values: str) -> str:
    """With each `{{name}}` replaced. A value stays as it is, whatever it holds."""
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: values.get(slot[1], slot[0]), template).strip()


def counted(number: int, noun: str) -> str:
    """`1 message`, `1,200 messages`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
