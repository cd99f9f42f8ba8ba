"""Cutting a stream into events, wherever its chunks happen to end."""

import base64
import contextlib
import json
import re
import struct
import zlib
from abc import ABC, abstractmethod
from typing import NamedTuple


class Frame(NamedTuple):
    raw: bytes
    """As it came. A stream is its frames' bytes, one after another."""
    payload: bytes
    """The event, for the format to read. Empty if the frame only keeps the connection alive."""


class Framing(ABC):
    """One instance reads one stream."""

    @classmethod
    def can_read(cls, content_type: str) -> bool:
        """Some servers answer with plain JSON although a stream was asked for."""
        return "json" not in content_type

    @abstractmethod
    def feed(self, chunk: bytes) -> list[Frame]:
        """The frames that this chunk completes."""

    @abstractmethod
    def flush(self) -> Frame:
        """Takes out what has come since the last whole frame."""


class ServerSentEvents(Framing):
    """A frame is the lines up to a blank one, and its payload is in those that open `data:`."""

    media_type = "text/event-stream"

    def __init__(self) -> None:
        self._lines = [bytearray()]
        """Of the frame so far. The last is still growing."""

    def feed(self, chunk: bytes) -> list[Frame]:
        frames = []
        *line_ends, rest = chunk.split(b"\n")
        for line_end in line_ends:
            self._lines[-1] += line_end + b"\n"
            if self._lines[-1].isspace():
                frames.append(self.flush())
            else:
                self._lines.append(bytearray())
        self._lines[-1] += rest
        return frames

    def flush(self) -> Frame:
        lines, self._lines = self._lines, [bytearray()]
        data = (line.removeprefix(b"data:") for line in lines if line.startswith(b"data:"))
        return Frame(b"".join(lines), b"".join(data).strip())


class JsonArray(Framing):
    """A frame is one object of an array, with the bracket or comma before it."""

    _MARK = re.compile(rb'\\.|["{}]', re.DOTALL)

    def __init__(self) -> None:
        self._held = bytearray()
        self._scanned = self._depth = 0
        self._in_string = False

    @classmethod
    def can_read(cls, content_type: str) -> bool:
        return True

    def feed(self, chunk: bytes) -> list[Frame]:
        frames = []
        self._held += chunk
        while mark := self._MARK.search(self._held, self._scanned):
            self._scanned = mark.end()
            if mark[0] == b'"':
                self._in_string = not self._in_string
            elif mark[0] in (b"{", b"}") and not self._in_string:
                self._depth += 1 if mark[0] == b"{" else -1
                if not self._depth:
                    frames.append(self._take(self._scanned))
        # The last byte may be a backslash, whose meaning the next chunk completes.
        self._scanned = max(self._scanned, len(self._held) - 1)
        return frames

    def flush(self) -> Frame:
        return self._take(len(self._held))

    def _take(self, length: int) -> Frame:
        raw = bytes(self._held[:length])
        del self._held[:length]
        self._scanned, self._depth, self._in_string = 0, 0, False
        return Frame(raw, raw.lstrip(b"[], \t\r\n"))


class AwsEventStream(Framing):
    """Bedrock's. A frame is two lengths and their CRC, then headers, a payload and a CRC of all.

    After damage nothing is read, since a reply that lacks an event would be logged wrong.
    """

    media_type = "application/vnd.amazon.eventstream"
    _PRELUDE = struct.Struct(">III")
    _CRC_BYTES = 4
    _MOST_BYTES = 2**22

    def __init__(self) -> None:
        self._held = bytearray()
        self._is_damaged = False

    def feed(self, chunk: bytes) -> list[Frame]:
        frames = []
        self._held += chunk
        while not self._is_damaged and len(self._held) >= self._PRELUDE.size:
            length, headers_length, crc = self._PRELUDE.unpack_from(self._held)
            start, end = self._PRELUDE.size + headers_length, length - self._CRC_BYTES
            if crc != zlib.crc32(self._held[:8]) or start > end or length > self._MOST_BYTES:
                self._is_damaged = True
            elif len(self._held) < length:
                break
            elif zlib.crc32(self._held[:end]) != int.from_bytes(self._held[end:length]):
                self._is_damaged = True
            else:
                raw = bytes(self._held[:length])
                del self._held[:length]
                frames.append(Frame(raw, _aws_event(raw[:start], raw[start:end])))
        return [*frames, self.flush()] if self._is_damaged else frames

    def flush(self) -> Frame:
        raw, self._held = bytes(self._held), bytearray()
        return Frame(raw, b"")


def _aws_event(headers: bytes, payload: bytes) -> bytes:
    """The model's own event, or an exception in the form that gateways give an error."""
    if kind := _aws_header(headers, b":exception-type") or _aws_header(headers, b":error-code"):
        said = _aws_header(headers, b":error-message") or payload.decode(errors="replace")
        return json.dumps({"error": {"type": kind, "message": said}}).encode()
    with contextlib.suppress(ValueError, TypeError, LookupError, RecursionError):
        return base64.b64decode(json.loads(payload)["bytes"])
    return b""


def _aws_header(headers: bytes, name: bytes) -> str:
    """A text header is its name, the type 7, two bytes of length and the text."""
    rest = headers.partition(name + b"\x07")[2]
    return rest[2 : 2 + int.from_bytes(rest[:2])].decode(errors="replace")
