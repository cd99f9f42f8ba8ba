"""Text reduced to forms that survive a change of case, punctuation or inflection."""

import re

from unabridged.core.ledger.phrases import folded
from unabridged.core.terms import STOP_WORDS, rough_stem

# Scripts without spaces are compared a character at a time.
_WORD = re.compile(r"[^\W_\u3040-\u9fff]+|[\u3040-\u9fff]")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_FILLER = (
    "onto must may might done please let lets yes okay use make made get got need want ask user "
    "agent assistant never always instead work task thing one still via said explicitly request "
    "session conversation summary rather used using"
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
    found = set(_WORD.findall(folded(_HUMP.sub(" ", distinct(text))))) - STOP_WORDS
    kept = (w for w in found if (len(w) > 2 or not w.isascii()) and not w[1:].isdigit())
    return frozenset(map(rough_stem, kept)) - _FILLER_STEMS
