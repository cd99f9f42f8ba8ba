"""What the engine records after a reply, when no request is waiting for it."""

from collections.abc import Iterator, Sequence

from unabridged.config.scope import Scope
from unabridged.core.ledger import Ledger
from unabridged.core.ledger.damage import damage_signals
from unabridged.core.model.messages import Message
from unabridged.core.model.view import Revision
from unabridged.engine.arrival import Arrival
from unabridged.engine.cache import CachedSession
from unabridged.engine.past import branch_at
from unabridged.engine.plan.checkpoints import held_messages
from unabridged.engine.stored import read_messages
from unabridged.recall.index import catch_up
from unabridged.store import Store
from unabridged.store.events import BranchEvent, DamageEvent
from unabridged.store.log import Log
from unabridged.store.records import BodyRow, Session

# A little over the span that signals are looked for in, which system messages do not count toward.
_WATCHED_MESSAGES = 45


def take_stock(
    store: Store, cached: CachedSession, log: Log, agent_has_stopped: bool, now: float
) -> None:
    """Looks for signs of damage shortly after a cut.

    Then, and when the agent stops, the ledger and the index catch up, so that no turn has to.
    """
    cut, held = _recent_cut(log), held_messages(cached.history)

    def fetch(bodies: Sequence[BodyRow]) -> Iterator[Message]:
        for body in bodies:
            yield held(body) or next(read_messages(store, log.session.id, [body]))

    if cut or agent_has_stopped:
        # The host may yet send back another reply than we saw, and a ledger is slow to go back.
        with cached.ledger_cache.ledger(log, fetch, with_provisional=False) as ledger:
            if cut:
                _record_damage(store, log.session.id, ledger, cut, now)
        catch_up(store, [log.session.id])


def note_branch(store: Store, session: Session, arrival: Arrival, scope: Scope) -> None:
    """A briefing tells of the latest session on its git branch."""
    if name := branch_at(session, arrival, scope):
        event = BranchEvent(name).bounded()
        if store.events(session.id, BranchEvent)[-1:] != [event]:
            store.add_event(session.id, event, arrival.time)


def _recent_cut(log: Log) -> Revision | None:
    revision = log.revision(log.session.last_turn.revision)
    is_recent = revision and log.newest <= revision.newest + _WATCHED_MESSAGES
    return revision if revision and revision.through and is_recent else None


def _record_damage(
    store: Store, session_id: str, ledger: Ledger, cut: Revision, now: float
) -> None:
    signals = damage_signals(ledger, cut.through, cut.newest)
    noted = store.events(session_id, DamageEvent) if signals else []
    for signal in signals:
        event = DamageEvent(signal.kind, signal.message, signal.subject, cut.number)
        if event.bounded() not in noted:
            store.add_event(session_id, event, now)
