"""Reading a copy of a reply as it goes by. Nothing here can disturb the relay."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass

from unabridged.wire.protocol import Entry, Protocol, Usage

UNAUTHORIZED = (401, 403)
"""The statuses with which a provider refuses the caller."""

_READ_ERRORS = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Reply:
    entries: list[Entry]
    usage: Usage


class ReplyReader:
    def __init__(self, protocol: Protocol, streamed: bool) -> None:
        self._protocol, self._streamed = protocol, streamed
        self._pending = bytearray()
        self._data: list[bytes] = []
        self.assembler = protocol.assembler()

    def feed(self, chunk: bytes) -> None:
        self._pending += chunk
        if not self._streamed or b"\n" not in chunk:
            return
        *lines, self._pending = self._pending.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(bytes(line[5:]))
            elif not line.strip() and self._data:
                self._take(b"\n".join(self._data).strip())
                self._data = []

    def close(self) -> None:
        if self._streamed:
            self.feed(b"\n\n")
            # Some compatible servers end a stream without [DONE].
            self.assembler.done |= self.assembler.finished
        else:
            self._take(bytes(self._pending))

    def _take(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.assembler.done = True
            return
        try:
            (self.assembler.event if self._streamed else self.assembler.whole)(json.loads(data))
        except _READ_ERRORS:
            # An event that we do not understand is the host's to read; the log takes the host's
            # copy of the reply from its next request.
            return

    def reply(self) -> Reply:
        try:
            entries = self._protocol.read_all(self.assembler.items())
            return Reply(entries, Usage(*map(int, astuple(self.assembler.usage()))))
        except _READ_ERRORS:
            return Reply([], Usage())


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
