"""The size of each request against the budget, and what happened along the way."""

from dataclasses import dataclass
from math import inf

from unabridged.actions.caller import Caller
from unabridged.actions.results import Result
from unabridged.store.outline import Column, RevisionHeading

_COLUMNS_IN_TEXT = 65


@dataclass(frozen=True)
class Overview(Result):
    tokens: int
    host_tokens: int
    budget: int
    revision: int
    recorded: bool
    """False if the columns are worked out from the log, as for a session that was imported."""
    zoom: str
    columns: list[Column]
    chosen: int | None
    """An index of `columns`. None stands for now."""
    made: dict[int, RevisionHeading]
    """Each new revision, by the first request of the column that it appears in."""


def read(caller: Caller, zoom: str = "all", most: int = _COLUMNS_IN_TEXT, at: int = 0) -> Overview:
    """`most` columns around the chosen request `at`, or up to now if that is 0."""
    store, session = caller.store, caller.session()
    turn = session.last_turn
    columns = [
        each._replace(
            budget=each.budget or turn.budget, refusal=each.refusal and caller.shown(each.refusal)
        )
        for each in store.outline.columns(session.id, zoom, most, at or inf)
    ]
    firsts = {c.revision: c.first for c in columns if c.revision > c.earlier_revision}
    revisions = store.outline.revision_headings(session.id, firsts)
    return Overview(
        tokens=turn.best_count,
        host_tokens=turn.host_tokens,
        budget=turn.budget,
        revision=turn.revision,
        recorded=store.outline.has_requests(session.id),
        zoom=zoom,
        columns=columns,
        chosen=next((n for n, each in enumerate(columns) if each.first <= at <= each.last), None),
        made={firsts[each.number]: each for each in revisions},
    )
