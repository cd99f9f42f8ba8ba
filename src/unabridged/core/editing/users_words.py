"""Keeping the user's words in the view, as quotes, when the model edits their messages away."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from unabridged.core.budget.shorten import fair_share
from unabridged.core.ledger import Ledger
from unabridged.core.ledger.facts import Said
from unabridged.core.ledger.quoting import clip, quote
from unabridged.core.model.messages import TokenCounter
from unabridged.core.model.notes import CHECKPOINT, USER, USERS_WORDS, make_note, tag_of
from unabridged.core.model.view import Note, Shown, View

_LEGEND = "What the user said in messages that the agent took out. A record, not a new request."
_UNVERIFIED = "result, origin unverified (a person's aside, or the tool's output; no approval)"
_QUOTES = re.compile(rf'<(?:{USERS_WORDS}|[a-z-]+ from="{USER}") of="([m\d ]+)">')
# In characters.
_SHORTEST, _LONGEST, _PER_TOKEN = 80, 1500, 3


class Words(NamedTuple):
    number: int
    speaker: str
    text: str


def users_words(ledger: Ledger) -> list[Words]:
    """With those that a host put into a tool's result, where the tool could print them too."""
    found = [Words(number, _speaker(said), said.text) for number, said in ledger.said]
    found += [Words(n, _UNVERIFIED, text) for n, text in ledger.noted("unverified") if text]
    return sorted(found, key=lambda each: each.number)


def _speaker(said: Said) -> str:
    question = clip(said.question, 120).replace(":", ",")
    return f"user (answering {question})" if question else "user"


def lost_in_an_edit(ledger: Ledger, old: View, new: View, through: int) -> list[Words]:
    """What the old view showed or quoted and the new does not. Its checkpoint ends at `through`."""
    untouched = {(each.logged.number, id(each.patch)) for each in new if isinstance(each, Shown)}
    lost = {
        each.logged.number
        for each in old
        if isinstance(each, Shown) and (each.logged.number, id(each.patch)) not in untouched
    }
    lost |= quoted_in(old)
    if _has_checkpoint(old) and not _has_checkpoint(new):
        shown = {each.logged.number for each in old if isinstance(each, Shown)}
        lost |= {each.number for each in users_words(ledger) if each.number <= through} - shown
    lost -= quoted_in(new)
    return [each for each in users_words(ledger) if each.number in lost]


def quoted_in(view: View) -> set[int]:
    """The messages whose words stand in a note."""
    notes = (_QUOTES.match(entry.text) for entry in view if isinstance(entry, Note))
    return {int(name[1:]) for match in notes if match for name in match[1].split()}


def quotes_note(
    ledger: Ledger, words: Sequence[Words], tokens: int, count: TokenCounter
) -> list[Note]:
    """Long messages are shortened first. If even their openings do not fit, the oldest go."""
    if not words:
        return []
    room = tokens * _PER_TOKEN
    rules = {rule.number for rule in ledger.constraints}
    chosen: list[Words] = []
    needed = 0
    for each in sorted(words, key=lambda each: (each.number in rules, each.number), reverse=True):
        needed += min(len(each.text), _SHORTEST) + len(f"m{each.number} {each.speaker}: ")
        if chosen and needed > room:
            break
        chosen.append(each)
    chosen.sort(key=lambda each: each.number)
    share = fair_share([len(each.text) for each in chosen], room)
    length = max(min(share, _LONGEST), _SHORTEST)

    lines = [_LEGEND]
    if left_out := len(words) - len(chosen):
        lines.append(f"{left_out} more are left out; grep finds them.")
    for number, speaker, text in chosen:
        lines.append(shown := f"m{number} {speaker}: {quote(text, length)}")
        if len(text) > length:
            # A rule in the middle of a long message must not go with the rest of it.
            own = [r.text for r in ledger.constraints if r.number == number and r.text not in shown]
            lines += [f"m{number} user, in that message: {quote(rule, 300)}" for rule in own[:3]]
    names = " ".join(dict.fromkeys(f"m{each.number}" for each in chosen))
    return [make_note(USERS_WORDS, "\n".join(lines), count, f' of="{names}"')]


def _has_checkpoint(view: View) -> bool:
    return any(isinstance(entry, Note) and tag_of(entry) == CHECKPOINT for entry in view)
