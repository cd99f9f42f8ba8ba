"""Text reduced to forms that survive a change of case, punctuation or inflection."""

import re
from functools import lru_cache

from unabridged.core.ledger.phrases import folded

# Scripts without spaces are compared a character at a time.
_WORD = re.compile(r"[^\W_\u3040-\u9fff]+|[\u3040-\u9fff]")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENDING = re.compile(
    r"(?<=\w{3})(?:ations?|ions?|ings?|ie[sd]|e[sd]|ly|[sey])$|(?<=^us)(?:e.?|ing)$"
)
_FILLER = (
    "the and for with that this these those from into onto not but are was were been being has "
    "have had its they them their you your our can could should would will must may might does "
    "did done don doesn didn isn all any also then than there here what which when where why how "
    "who about after before now just only some more very please let lets yes okay use make made "
    "get got need want ask user agent assistant never always instead work task thing one out over "
    "still via said explicitly request session conversation summary rather because again them "
    "other"
)


def words(text: str) -> str:
    """The words of a text, with a space on each side of every one."""
    found = _WORD.findall(folded(text).replace("\\n", " "))
    return f" {' '.join(found)} "


def distinct(text: str) -> str:
    """Each run between spaces once, in no order: a fraction of a long text to search."""
    return " ".join(set(text.split()))


@lru_cache(20_000)
def _stem(word: str) -> str:
    stem = _ENDING.sub("", word)[:6]
    return stem[:-1] if stem[-2:] == stem[-1] * 2 else stem


_FILLER_STEMS = frozenset(map(_stem, _FILLER.split()))


def stems(text: str) -> frozenset[str]:
    """What a text is about. Names are split, so that `parseSince` meets "since parsing"."""
    found = set(_WORD.findall(folded(_HUMP.sub(" ", distinct(text)))))
    kept = (w for w in found if (len(w) > 2 or not w.isascii()) and not w[1:].isdigit())
    return frozenset(map(_stem, kept)) - _FILLER_STEMS
