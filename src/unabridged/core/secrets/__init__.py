"""Masking credentials in text that goes to a model or into another session."""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from unabridged.core.exact_json import read_json, write_json
from unabridged.core.model.messages import Call, Message, Part, Text
from unabridged.core.secrets.named import LABEL, is_placeholder, secret_after
from unabridged.core.secrets.shapes import ESCAPE, PLACES, SHAPES
from unabridged.core.text import encodable

MASK = "[secret]"

_CREDENTIAL_FIELDS = ("api_key", "authorization", "authorization_token", "headers", "extra_headers")
# Longer than a private key.
LOOK_BACK = 4000
_ESCAPED = re.compile(rb"""(\\+)(["'nrt]|\r?\n)?""")


def mask_secrets(text: str) -> str:
    """Mask before any cut, or a secret could get through as a fragment.

    The line breaks inside a secret stay, so that each line keeps its number.
    """
    return mask_between("", text, "")


def mask_between(before: str, text: str, after: str) -> str:
    """A part of a longer text, masked as it would be within that."""
    opening, data = _utf8(before), _utf8(text)
    spans = [
        (max(start - len(opening), 0), end - len(opening))
        for start, end in _spans(opening + data + _utf8(after))
        if end > len(opening) and start < len(opening) + len(data)
    ]
    if not spans:
        return text
    pieces, at = [], 0
    for start, end in spans:
        if start >= at:
            pieces += [data[at:start].decode(), MASK]
        pieces.append("\n" * data.count(b"\n", max(at, start), end))
        at = max(at, end)
    return "".join(pieces) + data[at:].decode()


def without_split_secret(text: str, tail: str) -> str:
    """`tail`, less any opening that is a secret only in the light of the text before it.

    Once that text is cut off, masking could not recognize the secret.
    """
    whole = _utf8(text[-len(tail) - LOOK_BACK :])
    data = _utf8(tail)
    if not (ends := {end - (len(whole) - len(data)) for _, end in _spans(whole)}):
        return tail
    hidden = ends - {end for _, end in _spans(data)}
    return data[max(hidden) :].decode() if hidden and max(hidden) > 0 else tail


def _utf8(text: str) -> bytes:
    """RE2 finds offsets far faster in bytes."""
    return encodable(text).encode()


def _spans(data: bytes) -> list[tuple[int, int]]:
    """Where the secrets are in UTF-8 text, in order. They can overlap."""
    data = _ESCAPED.sub(_unescaped, data)
    spans = list(_named(data))
    for pattern in (*SHAPES, *PLACES):
        for match in _compiled(pattern).finditer(data):
            if pattern in SHAPES or not is_placeholder(match[match.lastindex].decode()):
                spans.append(match.span(match.lastindex))
    return sorted(spans)


def _unescaped(match: re.Match[bytes]) -> bytes:
    """What an escape means, at any depth of JSON within JSON, padded to keep every offset."""
    slashes, escaped = len(match[1]), match[2]
    if not escaped:
        return match[0]
    if escaped in b"\"'":
        return ESCAPE.encode() * slashes + escaped
    # A backslash at a line's end continues a command. In JSON that is three backslashes and an n.
    ends_line = escaped == b"n" and slashes != 3
    return (b"\n" if ends_line else b" ").rjust(len(match[0]))


def _named(data: bytes) -> Iterator[tuple[int, int]]:
    # As Latin-1, each byte is one character, so the offsets hold.
    text, masked_to = data.decode("latin-1"), 0
    for label in _compiled(LABEL).finditer(data):
        name, link = (part.decode() for part in label.groups() if part)
        if label.end() > masked_to and (span := secret_after(name, link, text, label.end())):
            masked_to = span[1]
            yield span


@functools.cache
def _compiled(pattern: str) -> Any:
    import re2

    return re2.compile(pattern.encode())


def mask_request(body: bytes) -> bytes:
    """Without the credentials that a body carries for a gateway or for remote MCP servers."""
    request, masked = read_json(body), False
    lists = (request.get(name) for name in ("tools", "mcp_servers"))
    for holder in (request, *(each for some in lists if isinstance(some, list) for each in some)):
        for name in _CREDENTIAL_FIELDS if isinstance(holder, dict) else ():
            if holder.get(name):
                holder[name], masked = MASK, True
    return write_json(request).encode("utf-8", "backslashreplace") if masked else body


def mask_message(message: Message) -> Message:
    def masked(part: Part) -> Part:
        if isinstance(part, Call):
            return replace(part, arguments=mask_secrets(part.arguments))
        return Text(mask_secrets(part.text)) if isinstance(part, Text) else part

    return replace(message, parts=tuple(map(masked, message.parts)))
