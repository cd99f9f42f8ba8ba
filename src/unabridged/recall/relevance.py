"""Which hits bear on a question, and which merely share a word with it."""

import sys
from collections.abc import Sequence

from unabridged.core.terms import rarity, words_in
from unabridged.recall.grep import Hit
from unabridged.recall.index import telling_words
from unabridged.store import Store

_LEAST_COVERAGE = 0.2


def relevant(store: Store, question: str, hits: Sequence[Hit]) -> list[Hit]:
    """Those that hold enough of its words, each weighed by its rarity in the hits' sessions."""
    words, sessions = telling_words(question), list({hit.session for hit in hits})
    if not words:
        return []
    passages, counts = store.search.count_passages(sessions, words, sys.maxsize)
    weights = {word: rarity(count, passages) for word, count in zip(words, counts, strict=True)}
    least = _LEAST_COVERAGE * sum(weights.values())

    def holds_enough(hit: Hit) -> bool:
        held = words_in(hit.excerpt, words)
        # One word of several is chance, unless it is an identifier, which has two spellings.
        is_chance = len(words) > 2 and sum(map(len, held)) < 2
        return not is_chance and sum(weights[word] for word in held) >= least

    return [hit for hit in hits if not hit.partial or holds_enough(hit)]
