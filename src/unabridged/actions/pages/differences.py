"""What became of each entry of a view in the next one."""

from collections.abc import Container, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from unabridged.actions.pages.views import role_of
from unabridged.core.model.view import Note, Shown, View

_SAME = ""


class Difference(NamedTuple):
    kind: str
    before: View
    after: View


def messages_of(view: View) -> dict[int, Shown]:
    return {entry.logged.number: entry for entry in view if isinstance(entry, Shown)}


def differences(before: View, after: View, *, can_move: bool) -> list[Difference]:
    """Neighbours that met the same fate are one difference, unless their texts need comparing."""
    found: list[Difference] = []
    joins = False
    for each in _entry_by_entry(before, after, can_move):
        alone = each.kind == "changed" or Note in map(type, each.before + each.after)
        if joins and not alone and found[-1].kind == each.kind:
            found[-1].before.extend(each.before)
            found[-1].after.extend(each.after)
        elif each.kind != _SAME:
            found.append(each)
        joins = each.kind != _SAME and not alone
    # A note that stands where messages were removed has replaced them.
    kept = messages_of(before).keys() & messages_of(after).keys()
    place = _places(before, kept) | _places(after, kept)
    added = {place[id(each.after[0])]: each for each in reversed(found) if each.kind == "added"}
    for at, each in enumerate(found):
        was_messages = each.kind == "removed" and messages_of(each.before)
        if was_messages and (note := added.pop(place[id(each.before[0])], None)):
            found[at] = Difference("replaced", each.before, [note.after.pop()])
    return [each for each in found if each.before or each.after]


def _places(view: View, kept: Container[int]) -> dict[int, int]:
    """By the id of each entry, the last message up to it that both views hold."""
    found, last = {}, 0
    for entry in view:
        if isinstance(entry, Shown) and entry.logged.number in kept:
            last = entry.logged.number
        found[id(entry)] = last
    return found


def _entry_by_entry(before: View, after: View, can_move: bool) -> Iterator[Difference]:
    old, new = messages_of(before), messages_of(after)
    moved = _moved(old, new) if can_move else set()
    new_notes = [entry for entry in after if isinstance(entry, Note) and entry not in before]
    lost_thinking = Difference("lost thinking", [], [])
    for entry in before:
        if isinstance(entry, Note):
            if entry not in after:
                heirs = [note for note in new_notes if role_of(note) == role_of(entry)][:1]
                new_notes = [note for note in new_notes if note not in heirs]
                yield Difference("changed" if heirs else "removed", [entry], [*heirs])
        elif not (kept := new.get(entry.logged.number)):
            yield Difference("removed", [entry], [])
        elif (kept.patch, kept.notice_text) != (entry.patch, entry.notice_text):
            yield Difference("changed", [entry], [kept])
        elif entry.logged.number in moved:
            yield Difference("moved", [entry], [kept])
        else:
            yield Difference(_SAME, [entry], [kept])
            if kept.tokens < entry.tokens:
                lost_thinking.before.append(entry)
                lost_thinking.after.append(kept)
    for entry in after:
        if isinstance(entry, Note):
            yield Difference("added" if entry in new_notes else _SAME, [], [entry])
        else:
            yield Difference(_SAME if entry.logged.number in old else "restored", [], [entry])
    if lost_thinking.before:
        yield lost_thinking


def _moved(old: dict[int, Shown], new: dict[int, Shown]) -> set[int]:
    was, now = [n for n in old if n in new], [n for n in new if n in old]
    blocks = SequenceMatcher(None, was, now, autojunk=False).get_matching_blocks()
    return set(was) - {number for at, _, size in blocks for number in was[at : at + size]}
