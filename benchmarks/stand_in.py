"""A stand-in for a model's summary: as long as one, on its topic, and naming nothing.

It takes a real summary's room and cost and earns no score, so figures with it are a worst case.
"""

import re
from collections import Counter

_WORDS = 120


def stand_in(source: str) -> str:
    plain = re.findall(r"(?<= )[a-z]{4,12}(?= )", source)
    common = [word for word, _ in Counter(plain).most_common(_WORDS) if not _is_a_claim(word)]
    lists = (", ".join(common[start : start + 10]) for start in range(0, len(common), 10))
    return " ".join(f"Topics: {each}." for each in lists) or "Nothing of note happened."


def _is_a_claim(word: str) -> bool:
    return word.startswith(("user", "pass", "succe", "approv"))
