"""What the next request holds: the latest view, and the reply to it."""

from dataclasses import dataclass
from typing import NamedTuple

from unabridged.actions.caller import Caller
from unabridged.actions.pages.views import read_text, read_view, role_of
from unabridged.actions.results import Result
from unabridged.core.model.view import Keep, Recipe, Shown
from unabridged.core.text import preview

AT_ONCE = 60
_FIRST_FEW = 5


class Entry(NamedTuple):
    """A message, or text of ours that stands among the messages."""

    place: int
    address: str
    role: str
    tokens: int
    preview: str
    shortened: bool


@dataclass(frozen=True)
class NextInput(Result):
    tokens: int
    host_tokens: int
    overhead: int
    waiting: int
    """The user's commands that the next request will carry out."""
    count: int
    entries: list[Entry]
    """At most `AT_ONCE` of the `count`."""


def read(caller: Caller, start: int | None = None) -> NextInput:
    """The entries from `start`. With none: the first few and the latest."""
    store, session = caller.store, caller.session()
    turn, later = session.last_turn, session.last_turn.numbers
    if session.tip > max(later, default=session.tip):
        later.append(session.tip)
    recipe: Recipe = ()
    if found := store.outline.revision(session.id, turn.revision):
        recipe, tip = found[0].recipe, found[1]
        kept = {step.number for step in recipe if isinstance(step, Keep)}
        if tip in later:
            later = later[later.index(tip) + 1 :]
        later = [number for number in later if number not in kept]
    places = range(len(recipe) + len(later))
    if start is None:
        wanted = sorted({*places[:_FIRST_FEW], *places[_FIRST_FEW - AT_ONCE :]})
    else:
        wanted = list(places[start : start + AT_ONCE])
    steps = tuple(recipe[at] for at in wanted if at < len(recipe))
    numbers = [later[at - len(recipe)] for at in wanted if at >= len(recipe)]
    view = read_view(store, session.id, steps, numbers, turn.revision)
    entries = [
        Entry(
            place,
            entry.logged.address if isinstance(entry, Shown) else f"r{turn.revision}",
            role_of(entry),
            entry.tokens,
            preview(read_text(caller, session.id, entry), 120),
            shortened=isinstance(entry, Shown) and entry.patch is not None,
        )
        for place, entry in zip(wanted, view, strict=True)
    ]
    return NextInput(
        tokens=turn.tokens,
        host_tokens=turn.host_tokens,
        overhead=turn.conditions.overhead,
        waiting=store.counts(session.id)["proposals"],
        count=len(places),
        entries=entries,
    )
