"""One turn: load, plan, commit.

A host resends its whole conversation with every request. A turn finds what is new in it, adds that
to the session's log, and decides what the model is shown instead: the view.

- `load` does all the reading: the store, the mirror file, the user's prompt files.
- `plan_turn` does all the deciding, with no I/O and no clock, so the same inputs give the same
  plan. It seldom needs the text of a message that the request does not hold. When it does, it
  says which, and runs again once they are loaded.
- `commit` stores the plan's changes in one transaction. It names the version of the session that
  was loaded, and fails whole if another process has written since. Nothing has happened by then,
  so the turn simply starts again.
- Only what is stored is acted on: `perform` writes the mirror file and tells the user, and
  `splice` writes the view into the request's own bytes.

Within a process a lock makes a session's turns follow one another, which spares them conflicts.
A turn's cost follows what is new, since `CachedSession` keeps what the last one worked out.
"""

from collections.abc import Callable
from dataclasses import replace

from unabridged.config.scope import Scope
from unabridged.engine.arrival import Arrival
from unabridged.engine.cache import CachedSession
from unabridged.engine.effects import perform
from unabridged.engine.load import load
from unabridged.engine.notices import Notices
from unabridged.engine.plan import Inputs, MessagesNeeded, Plan, plan_turn
from unabridged.engine.plan.inputs import Remedy
from unabridged.engine.prepared import Prepared
from unabridged.store import Conflict, Store
from unabridged.store.errors import Contended
from unabridged.store.records import BodyRow
from unabridged.wire.splice import splice

MOST_TRIES = 8

Planner = Callable[[Arrival, Inputs, float], Plan]


class NameTaken(Exception):
    """Another process has just given a new session of its own the name that this one was to get."""


def take_turn(
    store: Store,
    session: CachedSession,
    arrival: Arrival,
    scope: Scope,
    now: float,
    notices: Notices,
    planner: Planner = plan_turn,
    remedy: Remedy | None = None,
    is_new: bool = False,
) -> Prepared:
    """With a remedy it is a trial, which is only planned: see `recovery.py`."""
    needed: list[BodyRow] = []
    with session.lock:
        for _ in range(MOST_TRIES):
            inputs = load(store, session, arrival, scope, needed)
            if is_new and inputs.version:
                raise NameTaken
            inputs = replace(inputs, remedy=remedy) if remedy else inputs
            try:
                plan = planner(arrival, inputs, now)
                if plan.changes and not remedy:
                    session.keep(plan, store.commit(inputs.version, plan.changes))
            except MessagesNeeded as lacking:
                needed += lacking.bodies
                continue
            except Conflict:
                needed = []
                continue
            if not remedy:
                perform(plan.effects, store, session, scope, notices)
            request, view = arrival.request, plan.view
            body = splice(request, view, plan.system, plan.fields) if view else request.body
            return Prepared(arrival, scope, body, session, inputs, plan, is_stored=not remedy)
    raise Contended
