"""Trying another view of a request that the provider has refused.

Such a trial is planned like a turn, but stored only once it has worked. So an error that no view
cures teaches nothing, and leaves no cut behind.
"""

import contextlib
from dataclasses import replace

from unabridged.core.model.view import Shown
from unabridged.engine.effects import perform
from unabridged.engine.notices import Notices
from unabridged.engine.plan.inputs import Remedy
from unabridged.engine.plan.remedies import LEAST_ROOM, PERSISTENT, remedies
from unabridged.engine.prepared import Prepared
from unabridged.engine.turn import MOST_TRIES, take_turn
from unabridged.store import Conflict, Store
from unabridged.store.events import OverflowEvent
from unabridged.wire.complaints import Complaint
from unabridged.wire.splice import splice

MOST_TRIALS = 7


def next_trial(
    store: Store, refused: Prepared, complaint: Complaint, now: float, notices: Notices
) -> Prepared | None:
    session, inputs, plan, arrival = refused.session, refused.inputs, refused.plan, refused.arrival
    if not (session and inputs and plan and inputs.settings.revises):
        return None
    if refused.is_turn and complaint.cause in ("tokens", "bytes"):
        store.add_event(session.id, OverflowEvent(complaint.limit, complaint.tokens), now)
    if not refused.tried:
        last, count = session.refusals
        session.refusals = hash(refused.body), count + 1 if last == hash(refused.body) else 1
    tried, size, before = (*refused.tried, hash(refused.body)), len(refused.body), inputs.remedy
    if len(tried) > MOST_TRIALS:
        return None
    before = before or Remedy()
    for remedy in remedies(arrival, plan, size, before, complaint, session.refusals[1]):
        trial = take_turn(store, session, arrival, refused.scope, now, notices, remedy=remedy)
        is_cramped = (
            trial.is_turn and trial.plan and trial.plan.log.session.limits().room < LEAST_ROOM
        )
        is_smaller = len(trial.body) < size and not is_cramped
        if hash(trial.body) not in tried and (is_smaller or remedy.thinking != before.thinking):
            # An error that says nothing may not come again, and any view would then seem a cure.
            is_doubtful = complaint.cause == "unknown" or (
                complaint.cause == "fault" and 1 < session.refusals[1] < PERSISTENT
            )
            return replace(refused if is_doubtful and not refused.tried else trial, tried=tried)
    return None


def without_thinking(refused: Prepared, complaint: Complaint) -> Prepared | None:
    """For a turn while the store is down. Its thinking may be bound to another replica's view."""
    if not refused.unlogged or refused.tried or complaint.cause not in ("thinking", "unknown"):
        return None
    plan = refused.unlogged.plan
    view = [
        replace(each, thinking=False) if isinstance(each, Shown) else each for each in plan.view
    ]
    body = splice(refused.arrival.request, view, plan.system, plan.fields)
    return (
        replace(refused, body=body, tried=(hash(refused.body),)) if body != refused.body else None
    )


def keep_trial(store: Store, trial: Prepared, now: float, notices: Notices) -> Prepared:
    """Stores a trial, and so what it has taught. Returns it as an ordinary turn."""
    session, scope = trial.session, trial.scope
    for _ in range(MOST_TRIES):
        inputs, plan = trial.inputs, trial.plan
        if not (session and inputs and plan and plan.changes):
            break
        with session.lock, contextlib.suppress(Conflict):
            session.keep(plan, store.commit(inputs.version, plan.changes))
            perform(plan.effects, store, session, scope, notices)
            break
        # Another writer came between. If that was a later request, the session has moved on.
        stored = store.session(session.id)
        if not stored or stored.last_turn.path != trial.state.path:
            break
        again = take_turn(store, session, trial.arrival, scope, now, notices, remedy=inputs.remedy)
        trial = replace(trial, inputs=again.inputs, plan=again.plan)
    return replace(trial, is_stored=True)
