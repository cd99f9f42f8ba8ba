"""Cutting a stream into events, wherever its chunks happen to end."""

from abc import ABC, abstractmethod
from typing import NamedTuple


class Frame(NamedTuple):
    raw: bytes
    """As it came. A stream is its frames' bytes, one after another."""
    payload: bytes
    """The event, for the format to read. Empty if the frame only keeps the connection alive."""


class Framing(ABC):
    """One instance reads one stream."""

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
