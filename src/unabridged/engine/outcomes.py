"""Storing how a turn ended: with a reply, or refused for its credentials."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from unabridged.engine import mirror_file
from unabridged.engine.cache import CachedSession
from unabridged.engine.plan import Inputs, Plan
from unabridged.engine.turn import MOST_TRIES
from unabridged.store import Conflict, Store
from unabridged.store.errors import Contended
from unabridged.store.log import Changes, Log


def commit_outcome(store: Store, session: CachedSession, plan: Callable[[Log], Changes]) -> None:
    """Like a turn, it is planned on one version of the session and committed once."""
    with session.lock:
        for _ in range(MOST_TRIES):
            if not (log := session.log):
                return  # It has been forgotten meanwhile.
            changes = plan(log)
            with contextlib.suppress(Conflict):
                version = store.commit(log.session.version, changes)
                session.keep(Plan(log.after(changes)), version)
                return
            session.refresh(store)
    raise Contended


def take_back_refused(store: Store, session: CachedSession) -> None:
    """Takes the turns in `session.unauthorized` out of the log, as far as is possible by now.

    One that a later request has followed has to wait until that one has been accepted or refused.
    """
    with session.lock:
        while session.unauthorized and (log := session.refresh(store)):
            latest = [each for each in session.unauthorized if each[1].is_last_turn_of(log)]
            if not latest and not log.messages[log.session.tip].provisional:
                return
            refused = (latest or session.unauthorized)[-1]
            with contextlib.suppress(Conflict):
                (_undo_last_turn if latest else _prune)(store, log, *refused)
                session.unauthorized = [e for e in session.unauthorized if e is not refused]
        session.unauthorized = []
        session.refresh(store)


def _undo_last_turn(store: Store, log: Log, inputs: Inputs, plan: Plan) -> None:
    before = inputs.log
    # The reply to the turn before may have come meanwhile.
    late = (row for row in log.messages.values() if row.number not in plan.log.messages)
    tip = max((row.number for row in late if row.parent == before.session.tip), default=0)
    if tip:
        before = replace(before, session=replace(before.session, tip=tip))
    if plan.changes:
        store.take_back(log.session.version, plan.changes, before)
    # The model's edit, if the file held one, waits for the next turn again.
    if path := plan.log.session.system_section.mirror:
        with contextlib.suppress(OSError):
            if inputs.mirror and inputs.mirror.text:
                mirror_file.write(Path(path), inputs.mirror.text)
            else:
                Path(path).unlink()


def _prune(store: Store, log: Log, inputs: Inputs, plan: Plan) -> None:
    """Of a turn that an accepted one has followed, only the messages that nothing builds on go."""
    if not (made := plan.changes):
        return
    unused = {row.number for row in made.messages} - set(log.session.last_turn.numbers)
    for row in reversed(log.messages.values()):
        if row.number not in unused:
            unused.discard(row.parent)
    identities = {name: number for name, number in made.identities.items() if number in unused}
    changes = Changes(
        made.session,
        identities,
        [row for row in made.messages if row.number in unused],
        bodies={body: content for body, content in made.bodies.items() if body.message in unused},
        patches=[each for each in made.patches if each[0] in unused],
        revisions=[each for each in made.revisions if each.tip in identities],
        summaries=[each for each in made.summaries if each.last in unused],
    )
    store.take_back(log.session.version, changes, log)
