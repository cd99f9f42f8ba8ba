"""The search for passages to quote in a patch. A turn waits for it, so its work is bounded."""

from collections.abc import Sequence

from unabridged.core.secrets import LOOK_BACK
from unabridged.core.terms import Word, rarity
from unabridged.engine.plan.inputs import Lead, Leads
from unabridged.store import Store, StoreError
from unabridged.store.search import Filter

_MOST_LEADS = 30
_MOST_WORDS = 48
# Ranking costs time for each passage that holds a word, so the commonest words are left out.
_MOST_RANKED = 2500
# Enough to finish a secret that a passage ends in.
_LOOK_AHEAD = 500


def find_leads(store: Store, sessions: Sequence[str], words: Sequence[Word]) -> Leads | None:
    """Among what is indexed by now. A search that fails finds nothing."""
    if not words:
        return None
    words = sorted(words, key=lambda word: -len(word[0]))[:_MOST_WORDS]
    counted = sessions if len(sessions) == 1 else None
    try:
        searched, counts = store.search.count_passages(counted, words, _MOST_RANKED)
        holding = dict(zip(words, counts, strict=True))
        passages = store.search.passages(Filter(sessions), _rarest(holding), _MOST_LEADS)
        leads = [
            Lead(each, *store.search.around(each, LOOK_BACK, _LOOK_AHEAD)) for each in passages
        ]
    except StoreError:
        return None
    if not counted:
        # In a large index, a word that is counted only up to the limit would pass for a rare one.
        holding = {word: count for word, count in holding.items() if count < _MOST_RANKED}
    rarities = {word: rarity(count, searched) for word, count in holding.items()}
    return Leads(leads, rarities, searched) if leads else None


def _rarest(holding: dict[Word, int]) -> list[Word]:
    chosen, room = [], _MOST_RANKED
    for word in sorted(holding, key=holding.__getitem__):
        if 0 < holding[word] < room:
            chosen.append(word)
            room -= holding[word]
    return chosen
