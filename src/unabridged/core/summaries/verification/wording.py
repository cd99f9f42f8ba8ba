"""Text reduced to forms that survive a change of case, punctuation or inflection."""

import re

from unabridged.core.ledger.phrases import folded
from unabridged.core.terms import rough_stem

# Scripts without spaces are compared a character at a time.
_WORD = re.compile(r"[^\W_\u3040-\u9fff]+|[\u3040-\u9fff]")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_FILLER = (
    "the and for with that this these those from into onto not but are was were been being has "
    "have had its they them their you your our can could should would will must may might does "
    "did done don doesn didn isn all any also then than there here what which when where why how "
    "who about after before now just only some more very please let lets yes okay use make made "
    "get got need want ask user agent assistant never always instead work task thing one out over "
    "still via said explicitly request session conversation summary rather because again other "
    "used using"
)
_FILLER_STEMS = frozenset(map(rough_stem, _FILLER.split()))


def words(text: str) -> str:
    """The words of a text, with a space on each side of every one."""
    found = _WORD.findall(folded(text).replace("\\n", " "))
    return f" {' '.join(found)} "


def distinct(text: str) -> str:
    """Each run between spaces once, in no order: a fraction of a long text to search."""
    return " ".join(set(text.split()))


def stems(text: str) -> frozenset[str]:
    """What a text is about. Names are split, so that `parseSince` meets "since parsing"."""
    found = set(_WORD.findall(folded(_HUMP.sub(" ", distinct(text)))))
    kept = (w for w in found if (len(w) > 2 or not w.isascii()) and not w[1:].isdigit())
    return frozenset(map(rough_stem, kept)) - _FILLER_STEMS
