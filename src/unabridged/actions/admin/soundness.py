"""Whether a stored session can be used: the test of an import, and of a diagnosis."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from itertools import chain
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from unabridged.actions.action import Caller
from unabridged.actions.pages import as_text, read_page
from unabridged.actions.report import render_report
from unabridged.actions.report.facts import gather
from unabridged.actions.sessions import run_status
from unabridged.config.scope import Scope
from unabridged.core.model.messages import full_text
from unabridged.core.model.view import Keep, make_view, view_tokens
from unabridged.core.text import encodable
from unabridged.engine.stored import read_ledger, whole_checkpoint
from unabridged.recall.originals import last_request
from unabridged.store import Store
from unabridged.wire import FORMATS


def searched_text(protocol: str, wire: bytes) -> str:
    return encodable(full_text(FORMATS[protocol].read_all(json.loads(wire))[0].message))


def check_types(stored: Any) -> None:
    """That a dataclass made from JSON holds what its fields declare."""
    for each in fields(stored):
        if not _is_a(getattr(stored, each.name), each.type):
            raise TypeError(f"{each.name} has the wrong type")


def _is_a(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return value in parts
    if origin is UnionType:
        return any(_is_a(value, part) for part in parts)
    if origin:
        held = value.values() if isinstance(value, dict) else value
        inner = parts[-1] if issubclass(origin, Mapping) else parts[0]
        return isinstance(value, origin) and all(_is_a(each, inner) for each in held)
    if hint in (int, float, bool):
        return isinstance(value, int | float) and abs(value) < 2**63
    if is_dataclass(value):
        check_types(value)
    return isinstance(value, hint)


def exercise(store: Store, session_id: str, *, thorough: bool) -> None:
    """Does what commands and turns do with a session, and raises what they would raise."""
    if not (log := store.log(session_id)):
        return
    turn, caller = log.session.last_turn, Caller(store, Scope.local(), session_id)
    if any(
        row.parent >= row.number or row.number not in log.bodies for row in log.messages.values()
    ):
        raise ValueError("a message lacks its body or its parent")
    spans = [*turn.path, *((each.first, each.last) for each in log.summaries)]
    kept = (s.number for each in log.revisions for s in each.recipe if isinstance(s, Keep))
    if lacking := {*kept, *chain(*spans)} - log.messages.keys():
        raise ValueError(f"the log lacks m{min(lacking)}")
    for settings in (log.session.settings, *(each.settings for each in log.proposals.values())):
        log.session.limits(settings)
    run_status(caller)
    view_tokens(make_view(last_request(store, log), log.revision(turn.revision)))
    if not thorough:
        return
    whole_checkpoint(store, log, read_ledger(store, log), 1000)
    render_report(gather(caller, log, lambda calls: [None] * len(calls)))
    for page in ("overview", "input", "edits", "history"):
        as_text(page, read_page(page, caller))
