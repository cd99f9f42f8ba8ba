"""Reading a copy of a reply as it goes by. Nothing here can disturb the relay."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass

from unabridged.core.model.usage import Usage
from unabridged.wire.format import Entry, Format
from unabridged.wire.framing import Frame, Framing

UNAUTHORIZED = (401, 403)
"""The statuses with which a provider refuses the caller."""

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
            if not self._framing:
                self.assembler.whole(json.loads(data))
            elif data == b"[DONE]":
                self.assembler.done = True
            else:
                self.assembler.event(json.loads(data))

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


@dataclass(frozen=True)
class Overflow:
    window: int | None = None
    tokens: int | None = None
    """The size of the input, by the provider's count."""


_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|(?:prompt|input) (?:is )?too long"
    r"|maximum (?:context|prompt|allowed input) length|exceeds? (?:the )?(?:available )?context"
    r"|(?:input|prompt) token count.{0,40} exceeds|context.window.exceed|prompt exceeds max"
    r"|(?:longer|greater) than the (?:model's )?context length|exceeded model token limit"
    r"|reduce the length of the messages|configured context size|range of input length",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r'(?:tokens|\d) > (\d+)|"n_ctx": ?(\d+)|(\d+) maximum context'
    r"|(?:context|prompt) (?:length|size) (?:is \(?|of \(?|\()(\d+)"
    r"|exceeds the (?:maximum[a-z ]*|limit of) \(?(\d+)|token limit: (\d+)|should be \[1, (\d+)"
)
_TOKENS = re.compile(
    r'too long: (\d+)|"n_prompt_tokens": ?(\d+)|resulted in (\d+)|(\d+) in the messages'
    r"|token count (?:of )?\(?(\d+)|(?:contains|has) (\d+) (?:input )?tokens|limit: (\d+) \+"
    r"|[Ii]nput (?:length \(?|\()(\d+)"
)


def read_overflow(error: str) -> Overflow | None:
    """What an error body says, if it says that the request was too long."""
    with contextlib.suppress(*_READ_ERRORS):
        error = "\n".join(_own_words(json.loads(error)))
    if not _OVERFLOW.search(error := error[:2000]):
        return None
    error = re.sub(r"(?<=\d),(?=\d{3}\b)", "", error)
    window, tokens = (
        int(match[match.lastindex or 0]) if (match := pattern.search(error)) else None
        for pattern in (_WINDOW, _TOKENS)
    )
    return Overflow(window if window and window >= 1000 else None, tokens)


def _own_words(error: object) -> Iterator[str]:
    """An error can quote the request, whose text proves nothing."""
    if isinstance(error, str):
        yield error
    for each in error if isinstance(error, list) else ():
        yield from _own_words(each)
    for key, value in error.items() if isinstance(error, dict) else ():
        if key in ("n_ctx", "n_prompt_tokens"):
            yield f'"{key}": {value}'
        elif key in ("error", "message", "detail", "code", "type", "metadata", "raw"):
            yield from _own_words(value)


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
