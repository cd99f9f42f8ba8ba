"""Whether a stored session can be used: the test of an import, and of a diagnosis."""

from itertools import chain

from unabridged.actions.caller import Caller
from unabridged.actions.pages import read_page
from unabridged.actions.report.facts import gather
from unabridged.actions.status import run_status
from unabridged.config.scope import Scope
from unabridged.core.exact_json import read_json
from unabridged.core.model.messages import full_text
from unabridged.core.model.view import Keep, make_view, view_tokens
from unabridged.core.text import encodable
from unabridged.engine.stored import read_ledger, whole_checkpoint
from unabridged.recall.originals import last_request
from unabridged.store import Store
from unabridged.wire import FORMATS


def searched_text(protocol: str, wire: bytes) -> str:
    return encodable(full_text(FORMATS[protocol].read_stored(read_json(wire))))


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
    gather(caller, log, lambda calls: [None] * len(calls))
    for page in ("overview", "input", "edits", "history"):
        read_page(page, caller)
