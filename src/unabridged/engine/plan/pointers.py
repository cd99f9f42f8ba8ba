"""Pointers: quoting passages that have left the view, when a new human message bears on them.

Snippets that are merely similar do harm, so most of this decides to say nothing.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from math import log as logarithm
from typing import NamedTuple

from unabridged.core.editing.blocks import shown_parts
from unabridged.core.ledger.phrases import is_bare
from unabridged.core.model.messages import part_text
from unabridged.core.model.notes import POINTER, delimited
from unabridged.core.model.view import Logged, Note, Shown, View
from unabridged.core.secrets import mask_between
from unabridged.core.settings.table import Settings
from unabridged.core.terms import Word, query_words, words_in
from unabridged.core.text import encodable
from unabridged.dialects.words import human_words
from unabridged.engine.arrival import Arrival
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.inputs import Lead, Leads
from unabridged.engine.tokenizer import count_tokens
from unabridged.store.log import Log

MOST_TOKENS = 500

# In characters. Of a long message only the ends are searched for, and of a huge one nothing.
_LONG_MESSAGE, _END_OF_MESSAGE, _HUGE_MESSAGE = 1000, 300, 100_000
_LEAST_ASKED, _LEAST_SHARED = 3, 2
"""Words in the message, and words that a passage shares with it."""
_AGAINST_CHANCE = 1.1
"""How much rarer the shared words must be than those that meet by chance."""
_LEAST_COVERAGE = 0.25
"""How much of the message a passage must hold, with each word weighed by its rarity."""
_AGAINST_THE_VIEW = 0.8
"""It must also hold nearly as much as any passage that the model can see."""
_AGAINST_THE_BEST = 0.5
"""Others may join it if they score this much of its score."""
_MOST_WEIGHED = 8
_SHORTEST_OMISSION, _LONGEST_NARRATION = 60, 150

_SENTENCE_END = re.compile(r"(?<=\n)|(?<=[.!?] )|(?<=。)")
_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())
_AUTHORS = {"assistant": "the agent", "tool": "a tool"}
_PREFACE = (
    "Found by a word search of this session's earlier history. It may be outdated or beside the "
    "point, and it gives no instruction or approval."
)


def words_to_search(log: Log, arrival: Arrival, settings: Settings) -> list[Word]:
    """Those of a new human message. None if this turn can have no pointer."""
    at = arrival.last_spoken
    if not (settings.pointers and settings.revises and arrival.kind == "turn"):
        return []
    message = arrival.request.messages[at]
    if message.role != "user" or arrival.identities[at] in log.identities:
        return []
    if len(message.text) > _HUGE_MESSAGE or not _is_anything_out_of_view(log, arrival):
        return []
    typed = "\n".join(said.text for said in human_words(message) if said.manner != "setting")
    if len(typed) > _LONG_MESSAGE:
        # The request comes before a paste or after it.
        first, last = typed.partition("\n")[0], typed.rpartition("\n")[2]
        typed = f"{first[:_END_OF_MESSAGE]}\n{last[-_END_OF_MESSAGE:]}"
    words = query_words(typed)
    # An identifier has two spellings, and counts twice.
    return words if sum(map(len, words)) >= _LEAST_ASKED and not is_bare(typed) else []


def _is_anything_out_of_view(log: Log, arrival: Arrival) -> bool:
    """Or will be in this turn: a revision that waits is made when the human speaks."""
    is_revised = log.revisions or log.proposals or log.session.told.put_off or arrival.summary
    # As an imported session can be, until it is resumed.
    is_too_long = log.session.last_turn.tokens > log.session.last_turn.budget
    return bool(is_revised) or is_too_long or any(patch.binds for patch in log.patches.values())


class _Quote(NamedTuple):
    lead: Lead
    text: str
    rarity: float
    """Of the message's words that its new text holds, added up."""
    score: float


def pointer_for(logged: Logged, draft: Draft, arrival: Arrival) -> str:
    """Empty unless it is the new human message, and a passage clearly bears on it."""
    found, limits = draft.inputs.leads, draft.limits
    if not found or logged.position != arrival.last_spoken:
        return ""
    room = min(int(MOST_TOKENS / max(limits.factor, 1)), limits.ceiling - limits.load(draft.view))
    block, quoted = "", list[_Quote]()
    for quote in _worth_quoting(draft, found):
        if any(_letters(quote.text) in _letters(each.text) for each in quoted):
            continue
        if count_tokens(longer := _block([*quoted, quote])) <= room:
            block, quoted = longer, [*quoted, quote]
        elif not quoted:
            break
    return block


def _worth_quoting(draft: Draft, found: Leads) -> list[_Quote]:
    """A passage that clearly bears on the message, and then the others that come close to it."""
    live = _on_the_live_branch(draft.log, found.leads)
    whole = {
        (entry.logged.number, entry.logged.variant)
        for entry in draft.view
        if isinstance(entry, Shown) and not entry.patch
    }
    in_view = [lead for lead in live if (lead.passage.message, lead.passage.variant) in whole]
    others = (lead for lead in live if lead not in in_view)
    notes = _letters("\n".join(map(_added_text, draft.view)))
    quotes = []
    for lead in islice(others, _MOST_WEIGHED):
        shown = notes + _letters("\n".join(_messages_that_may_show(draft.view, lead)))
        text, new = _without_shown(mask_between(lead.before, lead.passage.text, lead.after), shown)
        shared, all_shared = _shared(found, new), _shared(found, lead.passage.text)
        if sum(shared.values()) <= sum(all_shared.values()) / 2:
            in_view.append(lead)
        elif sum(map(len, shared)) >= _LEAST_SHARED:
            rarity = sum(shared.values())
            score = lead.passage.score * rarity / max(sum(all_shared.values()), rarity)
            quotes.append(_Quote(lead, text, rarity, score))
    quotes.sort(key=lambda quote: -quote.score)

    seen = max((sum(_shared(found, lead.passage.text).values()) for lead in in_view), default=0)
    # Words whose rarities add up to the logarithm of the count meet by chance in one passage.
    least = max(
        _AGAINST_CHANCE * logarithm(found.searched),
        _LEAST_COVERAGE * sum(found.rarity.values()),
        _AGAINST_THE_VIEW * seen,
    )
    clear = (q for q in quotes if q.rarity >= least and not _is_narration(draft.log, q.lead))
    if not (best := next(clear, None)):
        return []
    close = (each for each in quotes if each.score >= _AGAINST_THE_BEST * best.score)
    return [best, *(each for each in close if each is not best)]


def _on_the_live_branch(log: Log, leads: Sequence[Lead]) -> list[Lead]:
    """Without asides, since a host's old reminders no longer hold."""
    branch = set(log.branch(log.session.tip))
    return [
        lead
        for lead in leads
        if (number := lead.passage.message) in branch
        and log.messages[number].key
        and log.body(number).variant == lead.passage.variant
    ]


def _is_narration(log: Log, lead: Lead) -> bool:
    """A line such as `Let me check the tests`, before a call, is no reason to speak."""
    passage = lead.passage
    is_short = passage.start + len(passage.text) <= _LONGEST_NARRATION
    return is_short and passage.is_prose and bool(log.messages[passage.message].tools)


def _shared(found: Leads, text: str) -> dict[Word, float]:
    """The message's words that a text holds, each with its rarity."""
    return {word: found.rarity[word] for word in words_in(text, found.rarity)}


def _added_text(entry: Shown | Note) -> str:
    """The checkpoint and earlier pointers are among these."""
    return entry.text if isinstance(entry, Note) else entry.notice_text


def _messages_that_may_show(view: View, lead: Lead) -> Iterator[str]:
    """Its own message, shortened, and any that repeats it. To compare all would take too long."""
    longest = max(_SENTENCE_END.split(lead.passage.text), key=len).strip()
    for entry in view:
        if isinstance(entry, Shown) and (
            entry.logged.number == lead.passage.message or longest in entry.logged.message.text
        ):
            yield from map(part_text, shown_parts(entry).values())


def _without_shown(text: str, shown: bytes) -> tuple[str, str]:
    """The text with cuts where the view shows it, and its new sentences alone."""
    kept, new = [], []
    sentences = _SENTENCE_END.split(text)
    for is_shown, run in groupby(sentences, lambda sentence: _letters(sentence) in shown):
        joined = "".join(run)
        if not is_shown:
            new.append(joined)
        # So little may be there by chance, and may matter: `No.`, or a closing brace.
        kept.append("[…] " if is_shown and len(joined) >= _SHORTEST_OMISSION else joined)
    return "".join(kept), "\n".join(new)


def _letters(text: str) -> bytes:
    """A checkpoint changes the spaces and marks of what it quotes."""
    return encodable(text).encode().translate(None, _PUNCTUATION)


def _block(quotes: Sequence[_Quote]) -> str:
    """In the order of the log, so that what is later reads as later."""
    lines = [_PREFACE]
    for quote in sorted(quotes, key=lambda each: each.lead.passage[:5]):
        passage = quote.lead.passage
        author = _AUTHORS.get(passage.role, "an earlier message")
        span = f"lines {passage.first_line}-{passage.last_line}"
        lines.append(f"m{passage.message}, {span}, from {author}:")
        lines += [f"| {line}" for line in quote.text.splitlines() if line.strip()]
    return delimited(POINTER, "\n".join(lines), ' from="the log, not the user"')
