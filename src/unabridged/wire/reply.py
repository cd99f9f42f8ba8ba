"""Reading a copy of a reply as it goes by. Nothing here can disturb the relay."""

import contextlib
import json
from dataclasses import astuple, dataclass

from unabridged.core.model.usage import Usage
from unabridged.wire.format import Entry, Format
from unabridged.wire.framing import Frame, Framing

_READ_ERRORS = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Reply:
    entries: list[Entry]
    usage: Usage


class ReplyReader:
    """Takes a stream by `feed` and `close`. With no framing, the reply is one JSON body."""

    def __init__(self, format: Format, framing: Framing | None = None) -> None:
        self._format, self._framing = format, framing
        self._chunks: list[bytes] = []
        self.assembler = format.assembler()

    @property
    def is_whole(self) -> bool:
        return self.assembler.done and not self.assembler.error

    def feed(self, chunk: bytes) -> None:
        if self._framing:
            for frame in self._framing.feed(chunk):
                self._take(frame.payload)
        else:
            self._chunks.append(chunk)

    def close(self) -> None:
        if self._framing:
            self._take(self._framing.flush().payload)
            # Some compatible servers end a stream without [DONE].
            self.assembler.done |= self.assembler.finished
        else:
            self._take(b"".join(self._chunks))

    def read(self, body: bytes) -> None:
        self.feed(body)
        self.close()

    def _take(self, data: bytes) -> None:
        # A reply that has ended does not change, so another thread may read it.
        if self.assembler.done:
            return
        # What we do not understand is the host's to read. The log then takes the host's copy of
        # the reply from its next request.
        with contextlib.suppress(*_READ_ERRORS):
            if data == b"[DONE]":
                self.assembler.done = True
            # Gateways put an error in this form into any protocol.
            elif (value := json.loads(data)).get("error"):
                self.assembler.error = value
            elif self._framing:
                self.assembler.event(value)
            else:
                self.assembler.whole(value)

    def reply(self) -> Reply:
        try:
            entries = self._format.read_all(self.assembler.items())
            return Reply(entries, Usage(*map(int, astuple(self.assembler.usage()))))
        except _READ_ERRORS:
            return Reply([], Usage())


def opens_stream(format: Format, frame: Frame) -> bool:
    try:
        return bool(json.loads(frame.payload)["type"] == format.first_event)
    except _READ_ERRORS:
        return False


def was_cut_off(format: Format, framing: Framing | None, reply: bytes) -> bool:
    """Whether a reply ended before the model had finished."""
    frames = [*framing.feed(reply), framing.flush()] if framing else []
    for payload in [frame.payload for frame in frames] or [reply]:
        with contextlib.suppress(*_READ_ERRORS):
            # In a stream, the reason stands in an event or in one of its parts.
            event = json.loads(payload)
            if format.is_cut_off(event.get("response") or event.get("delta") or event):
                return True
    return False
