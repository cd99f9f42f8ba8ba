"""Walking through JSON by byte offsets, at no cost for the parts that are skipped."""

import json
import re
from collections.abc import Iterator
from typing import Any

from unabridged.core.exact_json import DECODER, read_json

_SPACE = re.compile(rb"[ \t\r\n]*")
_FIRST_WINDOW = 2**15


class Scanner:
    """Raises ValueError where the body is not JSON."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self.at = 0

    def elements(self, opening: bytes, closing: bytes) -> Iterator[None]:
        """Stops at the start of each element. The caller reads it, and may read the next ones."""
        self._expect(opening)
        more = not self.skip(closing)
        while more:
            yield
            self._skip_space()
            if more := not self.skip(closing):
                self._expect(b",")

    def key(self) -> str:
        if not isinstance(key := self.value(), str):
            raise ValueError(f"expected a key before byte {self.at}")
        self._expect(b":")
        return key

    def value(self) -> Any:
        start, size = self.at, _FIRST_WINDOW
        while True:
            # One character for each byte, so that the decoder's offsets are byte offsets.
            window = str(memoryview(self._body)[start : start + size], "latin-1")
            reaches_the_end = start + size >= len(self._body)
            try:
                value, length = DECODER.raw_decode(window)
            except json.JSONDecodeError as error:
                if reaches_the_end:
                    raise ValueError(f"not JSON at byte {start + error.pos}") from None
            else:
                # A number that is cut off at "1e+" still reads as one.
                if reaches_the_end or length + len("e+") < size:
                    break
            size *= 8
        self.at += length
        if window.isascii() or self._body[start : self.at].isascii():
            return value
        # They can be large, and are not to be held while it is read again.
        del window, value
        return read_json(str(memoryview(self._body)[start : self.at], "utf-8", "surrogatepass"))

    def skip(self, known: bytes | memoryview) -> bool:
        """Passes these bytes, if they come next."""
        if found := self._body.startswith(known, self.at):
            self.at += len(known)
        return found

    def is_done(self) -> bool:
        self._skip_space()
        return self.at == len(self._body)

    def _expect(self, character: bytes) -> None:
        self._skip_space()
        if not self.skip(character):
            raise ValueError(f"expected {character.decode()} at byte {self.at}")
        self._skip_space()

    def _skip_space(self) -> None:
        if space := _SPACE.match(self._body, self.at):
            self.at = space.end()
