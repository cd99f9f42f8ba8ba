"""Each revision, against the view that it replaced."""

from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

from unabridged.actions.action import ActionError
from unabridged.actions.caller import Caller
from unabridged.actions.pages.differences import Difference, differences, messages_of
from unabridged.actions.pages.views import read_text, read_view, role_of
from unabridged.actions.results import Result
from unabridged.core.model.view import Keep, Note, Revision, Shown, View, view_tokens
from unabridged.core.text import preview
from unabridged.recall.addresses import parse_address
from unabridged.store import Store
from unabridged.store.outline import RevisionHeading

_LISTED_REVISIONS = 5
_LISTED_MESSAGES = 59


class Change(NamedTuple):
    id: str
    kind: str
    address: str
    """Of a message or a range. A note has none."""
    messages: int
    role: str
    tokens_before: int
    tokens_after: int
    texts: tuple[str, str] | None
    """Before and after, if the change is open."""


@dataclass(frozen=True)
class Edits(Result):
    numbers: list[int]
    """Of every revision."""
    chosen: int
    in_force: int
    waiting: int
    revisions: list[RevisionHeading]
    """The chosen one and its neighbours."""
    changes: list[Change]


def read(caller: Caller, address: str | None = None, opened: Container[str] | None = None) -> Edits:
    """The changes in `opened` come with their texts. By default, all those of a named revision."""
    store, session = caller.store, caller.session()
    numbers = store.outline.revision_numbers(session.id)
    chosen = max(numbers, default=0)
    if address:
        parsed = parse_address(f"r{address}" if address.isdecimal() else address)
        if parsed.kind != "r" or parsed.session or parsed.number not in numbers:
            raise ActionError(f"session {session.id} has no revision {address}")
        chosen = parsed.number
    listed, changes = [], []
    if found := store.outline.revision(session.id, chosen):
        start = numbers.index(chosen) - _LISTED_REVISIONS // 2
        start = max(min(start, len(numbers) - _LISTED_REVISIONS), 0)
        neighbours = numbers[start : start + _LISTED_REVISIONS]
        listed = store.outline.revision_headings(session.id, neighbours)
        for index, difference in enumerate(_differences(store, session.id, *found)):
            name = f"r{chosen}/{index}"
            is_open = name in opened if opened is not None else bool(address)
            changes.append(_change(caller, session.id, name, difference, is_open))
    waiting = store.counts(session.id)["proposals"]
    return Edits(numbers, chosen, session.last_turn.revision, waiting, listed, changes)


def _differences(store: Store, session: str, revision: Revision, tip: int) -> list[Difference]:
    before = _view_before(store, session, revision, tip)
    after = read_view(store, session, revision.recipe, (), revision.number)
    kept = messages_of(after)
    # An aside that a recipe does not name goes wherever its parent goes.
    unnamed = [n for n, old in messages_of(before).items() if not old.logged.key and n not in kept]
    asides = store.outline.headings(session, unnamed)
    staying = {number for number, aside in asides.items() if aside.parent in kept}
    before = [
        each for each in before if isinstance(each, Note) or each.logged.number not in staying
    ]
    return differences(before, after, can_move=revision.author == "model")


def _view_before(store: Store, session: str, revision: Revision, tip: int) -> View:
    earlier = store.outline.revision(session, revision.base)
    if revision.kind == "undo":
        # Its base is where a second undo would go, so look for the one that was in force.
        held = set(store.outline.branch(session, tip))
        others = (store.outline.revision(session, n) for n in range(revision.number - 1, 0, -1))
        earlier = next((each for each in others if each and each[1] in held), None)
    if earlier:
        recipe, end = earlier[0].recipe, earlier[1]
    else:
        # What the host kept through its own compaction has an address from an earlier epoch.
        end = store.outline.epoch_start(session, revision.newest)
        recipe = tuple(s for s in revision.recipe if isinstance(s, Keep) and s.number <= end)
    kept = {step.number for step in recipe if isinstance(step, Keep)}
    later = store.outline.branch(session, tip, end)
    later = [number for number in later if number <= revision.newest and number not in kept]
    return read_view(store, session, recipe, later, earlier[0].number if earlier else 0)


def _change(
    caller: Caller, session: str, name: str, difference: Difference, is_open: bool
) -> Change:
    kind, before, after = difference
    entries = before or after
    first, last = _address(entries[0]), _address(entries[-1])
    return Change(
        id=name,
        kind=kind,
        address=first if first == last else f"{first}-{last}",
        messages=len(entries),
        role=role_of(entries[0]),
        tokens_before=view_tokens(before),
        tokens_after=view_tokens(after),
        texts=(_text(caller, session, before), _text(caller, session, after)) if is_open else None,
    )


def _address(entry: Shown | Note) -> str:
    return f"m{entry.logged.number}" if isinstance(entry, Shown) else ""


def _text(caller: Caller, session: str, entries: View) -> str:
    """The whole of one entry, or the start of each of several."""
    if len(entries) == 1:
        return read_text(caller, session, entries[0])
    lines = [
        f"{_address(each)} {role_of(each)}: {preview(read_text(caller, session, each), 120)}"
        for each in entries[:_LISTED_MESSAGES]
    ]
    if more := len(entries[_LISTED_MESSAGES:]):
        lines.append(f"… {more:,} more")
    return "\n".join(lines)
