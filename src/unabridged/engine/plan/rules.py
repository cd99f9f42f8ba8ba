"""Keeping the project's rules in the view.

They stand in it as one list. When they change, a new list follows and replaces the old one, so
nothing that was sent has to change. What the model knows is therefore read from the view itself,
which stays true after a fork, a rewind or an undo.
"""

import re
from collections.abc import Sequence

from unabridged.core.ledger.quoting import line
from unabridged.core.model.messages import COMPACTION, stable_hash
from unabridged.core.model.notes import RULES, make_note
from unabridged.core.model.rules import Rule
from unabridged.core.model.validity import step_end
from unabridged.core.model.view import Note, View
from unabridged.core.secrets import mask_secrets
from unabridged.engine.plan.draft import Draft
from unabridged.engine.tokenizer import count_tokens

_MOST_TOKENS = 600
_LONGEST_VERSION = ' version="a1a1a1a1"'
_LIST = re.compile(rf'(?ms)^<{RULES} version="\w+">$.*?^</{RULES}>$')
_LEFT_OUT = re.compile(r"(?m)^Older rules left out: .*")
_PREFACE = (
    "Stored earlier for this project; not part of the user's message. Each quote is a rule in the "
    "user's words. Later words override earlier ones, and this list replaces any earlier list."
)
_SHOWS_ALL = " `unabridged memory list` shows all."
_NONE = "The user has dropped this project's rules, so the earlier list no longer holds."


def rules_due(draft: Draft, view: View) -> Note | None:
    """The list that `view` lacks: the stored rules if this turn read them, else the last sent."""
    rules, shown = draft.inputs.rules, _latest_list(view)[1]
    if rules is None:
        sent = _latest_list(draft.view)[1]
        return Note(sent, count_tokens(sent)) if sent and sent != shown else None
    version = stable_hash(*(f"{each.created} {each.words}" for each, _ in rules))[:8]
    attribute, limits = f' version="{version}"', draft.limits
    if attribute in shown.partition("\n")[0] or not (rules or shown) or limits.hopeless:
        return None
    room = min(_MOST_TOKENS / max(limits.factor, 1), limits.room / 8)
    listed = _listed(rules, fitting(rules, room), "" if draft.inputs.is_remote else _SHOWS_ALL)
    return make_note(RULES, listed, count_tokens, attribute)


def tell_of_crowding(draft: Draft, sent: Note) -> None:
    """A small budget or a rule that the model kept can push out more than `remember` said."""
    if (found := _LEFT_OUT.search(sent.text)) and not draft.session.parent:
        draft.tell_user(f"Not all of this project's rules fit. {found[0]}")


def fitting(rules: Sequence[tuple[Rule, str]], room: float = _MOST_TOKENS) -> int:
    """How many a list holds. The newest stay, and with no gap, which could hide a reversal."""
    for count in range(len(rules)):
        longer = make_note(RULES, _listed(rules, count + 1), count_tokens, _LONGEST_VERSION)
        if longer.tokens > room:
            return count
    return len(rules)


def with_rules(draft: Draft, view: View, start: int) -> View:
    """For a revised view, which may change from `start` on."""
    if not (note := rules_due(draft, view)):
        return view
    place = step_end(view, max(start, _latest_list(view)[0]))
    return [*view[:place], note, *view[place:]]


def _latest_list(view: View) -> tuple[int, str]:
    """With the place after it. A provider ignores all that precedes its own compaction item."""
    for end in range(len(view), 0, -1):
        entry = view[end - 1]
        text = entry.text if isinstance(entry, Note) else entry.notice_text
        if text and (found := _LIST.search(text)):
            return end, found[0]
        if not isinstance(entry, Note) and COMPACTION in entry.logged.message.carries:
            return end, ""
    return 0, ""


def _listed(rules: Sequence[tuple[Rule, str]], count: int, hint: str = _SHOWS_ALL) -> str:
    """The newest `count` of them."""
    lines, left_out = [_PREFACE if rules else _NONE], len(rules) - count
    if left_out:
        lines.append(f"Older rules left out: {left_out}.{hint}")
    for rule, date in rules[left_out:]:
        source = line(rule.source) or f"rule {rule.number}"
        # The mark keeps a rule's further lines from passing for headings, or for other rules.
        words = "\n| ".join(mask_secrets(rule.words).splitlines())
        lines.append(f'{date} ({source}): "{words}"')
    return "\n".join(lines)
