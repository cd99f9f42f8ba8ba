"""What search makes of text: passages, and the terms by which they are found.

The index holds these terms, so a change to them needs a new name for it in the store.
"""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from unabridged.core.text import encodable

Word = tuple[str, ...]
"""A word of a query, as its spellings."""

PASSAGE_CHARACTERS = 700
_LONGEST_TERM = 80
_MOST_KNOWN = 50_000
_ROUGH_STEM = 6
_DOER = re.compile(r"(?<=....)er$")
# The best place to end a passage comes first.
_BREAKS = ("\n\n", "\n", ". ", "。", " ", ",")

_STOP_WORDS = """
a about above after again against all also am an and any are aren as at be because been before being
below between both but by can could couldn d did didn do does doesn doing don down during each few
for from further had has hasn have haven he her here him his how i if in into is isn it its just ll
m me more most my no nor not now of off on once only or other our out over own re s same she should
shouldn so some such t than that the their them then there these they this those through to too
under until up us ve very was wasn we were weren what when where which while who whom whose why will
with would wouldn you your
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, whose words no space sets apart.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff"
)
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
# `\w` lacks the vowel signs of Indian and South-East Asian scripts.
_WORD = re.compile(r"\\?[\w\u0900-\u0963\u0966-\u0eff\u1000-\u1049\u1780-\u17d3]+")
_MARKS_TO_SPACES = re.sub(rb"[^\w\\\x80-\xff]", b" ", bytes(range(256)))
_JOINT = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f]")
# Control characters stay escaped, so that lines keep their numbers.
_ESCAPES = re.compile(r"(?:\\u(?!00[01])[0-9a-fA-F]{4})+")
_ENDINGS = tuple(
    (re.compile(ending), replacement)
    for ending, replacement in (
        (r"(?<=..)ie[sd]$", "y"),
        (r"(?<=..[^su])s$", ""),
        (r"^(.*[aeiouy].*)(?<=...)(?:ing|(?<!e)ed)$", r"\1"),
        (r"(?<=....)ly$", ""),
        (r"(?<=.....)at(?:e|ion|or)?$", ""),
        (r"(?<=....)(?:ment|ness|ure?)$", ""),
        (r"(?<=...[st])ion$", ""),
        (r"(?<=...)e$", ""),
        (r"(?<=..)([^aeiou])\1$", r"\1"),
    )
)


def split_passages(text: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. They follow one another and cover the text."""
    start, end = 0, len(text)
    while end - start > PASSAGE_CHARACTERS:
        earliest, latest = start + PASSAGE_CHARACTERS // 2, start + PASSAGE_CHARACTERS
        breaks = (at + len(b) for b in _BREAKS if (at := text.rfind(b, earliest, latest)) >= 0)
        cut = next(breaks, latest)
        yield start, cut
        start = cut
    if start < end:
        yield start, end


def readable(text: str) -> str:
    """With JSON's `\\uXXXX` escapes read, in Unicode's composed form."""
    if "\\u" in text:
        text = _ESCAPES.sub(lambda run: encodable(json.loads(f'"{run[0]}"')), text)
    return unicodedata.normalize("NFC", text)


class _KnownTerms(dict[bytes, tuple[str, ...]]):
    """A cache of each word's terms. Most words come again, and then cost only a look-up."""

    def __missing__(self, run: bytes) -> tuple[str, ...]:
        found = tuple(chain.from_iterable(map(_word_terms, _words(run.decode()))))
        if len(self) >= _MOST_KNOWN:
            self.clear()
        if len(run) <= _LONGEST_TERM:
            self[run] = found
        return found


_known_terms = _KnownTerms()


def terms(text: str) -> list[str]:
    """In order and without stop words. An identifier gives itself and then its parts."""
    runs = encodable(text).encode().translate(_MARKS_TO_SPACES).split()
    return list(chain.from_iterable(map(_known_terms.__getitem__, runs)))


def query_words(query: str) -> list[tuple[str, ...]]:
    """Each word that counts, once, as its spellings: terms, with a space between adjacent ones.

    `sowRow` is found whole or as `sow row`, but not by one part.
    """
    words: list[tuple[str, ...]] = []
    for word in _words(query):
        for piece in _UNSPACED_RUN.split(word.lstrip("\\")):
            found = _word_terms(piece)
            if len(found) > 1 and not _UNSPACED_RUN.match(piece):
                words.append((found[0], " ".join(found[1:])) if found[2:] else found[:1])
            else:
                words += [(term,) for term in found]
    return list(dict.fromkeys(words))


def is_one_name(query: str) -> bool:
    """Such as `foo-bar.py`, whose pieces mean nothing apart."""
    return len(query.split()) == 1 and not _UNSPACED_RUN.search(query)


def words_in(text: str, words: Iterable[Word]) -> list[Word]:
    """Those of a query's words that a text holds."""
    held = f" {' '.join(terms(text))} "
    return [word for word in words if any(f" {spelling} " in held for spelling in word)]


def rarity(holding: int, passages: int) -> float:
    """How much a word tells, if so many of the passages hold it: nothing if they all do."""
    return math.log((passages + 1) / (holding + 1))


def rough_stem(word: str) -> str:
    """Looser than the index's: `linter` meets `linting`, and the cut suits other languages too."""
    return _DOER.sub("", _stem(word[:_LONGEST_TERM]))[:_ROUGH_STEM]


def _words(text: str) -> list[str]:
    text = readable(text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(text)


def _word_terms(word: str) -> tuple[str, ...]:
    if word.startswith("\\"):
        # `\next` is a folder of Windows, or a line break in JSON and then `ext`.
        after_escape = _word_terms(word[2:]) if word[1] in "nrt" else ()
        return _word_terms(word[1:]) + after_escape
    if not word.isascii() and len(pieces := _UNSPACED_RUN.split(word)) > 1:
        # Every second piece is a run without spaces, which is known by its pairs of characters.
        found: list[str] = []
        for place, piece in enumerate(pieces):
            pairs = (piece[at : at + 2] for at in range(max(len(piece) - 1, 1)))
            found += pairs if place % 2 else _word_terms(piece)
        return tuple(found)
    parts = [part.casefold() for part in _JOINT.split(word) if part]
    if len(parts) > 1:
        parts.insert(0, "".join(parts))
    return tuple(_stem(part[:_LONGEST_TERM]) for part in parts if part not in STOP_WORDS)


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    """Without its English endings: `failing`, `failed` and `failures` are all `fail`."""
    if word.isalpha():
        for ending, replacement in _ENDINGS:
            if ending.search(word):
                word = ending.sub(replacement, word)
    return word
