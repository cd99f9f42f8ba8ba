"""What is searched for, as patterns that find it in a text."""

import unicodedata
from dataclasses import dataclass
from typing import Any, Literal

from unabridged.core.terms import STOP_WORDS, readable
from unabridged.core.text import encodable
from unabridged.recall.addresses import RecallError
from unabridged.recall.index import telling_words

How = Literal["words", "literal", "regex"]
Pattern = Any
"""One of RE2's, for bytes."""

_MOST_KEYWORDS = 8


@dataclass(frozen=True)
class Query:
    text: str
    is_ranked: bool
    is_keywords: bool
    """Not so for a sentence, whose words would not all be in the answer."""
    whole: Pattern
    required: list[Pattern]
    """What a scan demands of a message."""
    signs: list[Pattern]
    """What marks the place of a match."""
    needle: bytes = b""
    """Lower-case ASCII that a scan's every match holds."""
    takes_partial: bool = True
    """Whether a passage may match with only some of the words."""

    def may_be_in(self, stored: bytes) -> bool:
        """Rules out most messages at a fraction of the cost of `read` and `is_in`."""
        return not self.needle or self.needle in stored.lower() or b"\\u00" in stored

    def read(self, text: str) -> str:
        """Stored text as it is matched and shown. A search for an escape wants to see it."""
        return text if "\\u" in self.text else readable(text)

    def is_in(self, text: str) -> bool:
        data = text.encode()
        return all(pattern.search(data) for pattern in self.required)

    def signs_in(self, text: str) -> set[int]:
        data = text.encode()
        return {at for at, pattern in enumerate(self.signs) if pattern.search(data)}

    def place_in(self, text: str) -> int:
        """Of the whole query, or else of its most telling word."""
        data = text.encode()
        matches = (match for each in (self.whole, *self.signs) if (match := each.search(data)))
        first = next(matches, None)
        return len(data[: first.start()].decode(errors="ignore")) if first else 0


def read_query(text: str, how: How) -> Query:
    if not text.strip():
        raise RecallError("the query is empty")
    text = unicodedata.normalize("NFC", encodable(text))
    if how in ("literal", "regex"):
        whole = _compile(text, regex=how == "regex")
        needle = b"" if how == "regex" else _needle(text)
        return Query(text, False, False, whole, [whole], [whole], needle)
    words = text.split()
    is_keywords = len(words) <= _MOST_KEYWORDS and STOP_WORDS.isdisjoint(map(str.lower, words))
    whole = _compile(text.strip(), ignore_case=True)
    stems = [_compile(_spelled(word), regex=True, ignore_case=True) for word in telling_words(text)]
    required = [whole]
    if stems and len(words) <= _MOST_KEYWORDS:
        required = [_compile(word, ignore_case=True) for word in words]
    return Query(text, True, is_keywords, whole, required, stems or required, _needle(text))


def _needle(text: str) -> bytes:
    return max(filter(str.isascii, text.split()), key=len, default="").lower().encode()


def _spelled(word: tuple[str, ...]) -> str:
    """A term holds only letters and digits, and is nearly always how its word starts."""
    return "|".join(spelling.replace(" ", r"[a-z]{0,5}[ _-]?") for spelling in word)


def _compile(text: str, *, regex: bool = False, ignore_case: bool = False) -> Pattern:
    import re2

    options = re2.Options()
    options.literal, options.case_sensitive, options.log_errors = not regex, not ignore_case, False
    try:
        # People expect ^ and $ to mean a line, as in grep.
        return re2.compile((f"(?m){text}" if regex else text).encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").replace("(?m)", "")
        problem = "not an RE2 pattern" if regex else "the query cannot be searched for"
        raise RecallError(f"{problem}: {cause}") from None
