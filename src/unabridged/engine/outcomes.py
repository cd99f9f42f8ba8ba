"""Storing how a turn ended: with a reply, with an overflow, or refused for its credentials."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from unabridged.engine import mirror_file
from unabridged.engine.cache import CachedSession
from unabridged.engine.plan import Inputs, Plan
from unabridged.engine.turn import MOST_TRIES
from unabridged.store import Conflict, Store, StoreError
from unabridged.store.log import Changes, Log


def commit_outcome(store: Store, session: CachedSession, plan: Callable[[Log], Changes]) -> None:
    """Like a turn, it is planned on one version of the session and committed once."""
    with session.lock:
        for _ in range(MOST_TRIES):
            if not (log := session.refresh(store)):
                raise StoreError(f"session {session.id} has been deleted")
            changes = plan(log)
            with contextlib.suppress(Conflict):
                version = store.commit(log.session.version, changes)
                session.keep(Plan(log.after(changes)), version)
                return
    raise StoreError("other processes keep writing to this session")


def take_back(store: Store, session: CachedSession, inputs: Inputs, plan: Plan) -> None:
    """Undoes a turn, unless a later one has built on it. If that one is undone too, both go."""
    with session.lock:
        session.unauthorized = [*session.unauthorized[-MOST_TRIES:], (inputs, plan)]
        while log := session.refresh(store):
            latest = [each for each in session.unauthorized if each[1].is_last_turn_of(log)]
            if not latest:
                return
            with contextlib.suppress(Conflict):
                _undo(store, log, *latest[-1])
                session.unauthorized = [e for e in session.unauthorized if e is not latest[-1]]


def _undo(store: Store, log: Log, inputs: Inputs, plan: Plan) -> None:
    if plan.changes:
        store.take_back(log.session.version, plan.changes, inputs.log)
    # The model's edit, if the file held one, waits for the next turn again.
    if path := plan.log.session.system_section.mirror:
        with contextlib.suppress(OSError):
            if inputs.mirror and inputs.mirror.text:
                mirror_file.write(Path(path), inputs.mirror.text)
            else:
                Path(path).unlink()
