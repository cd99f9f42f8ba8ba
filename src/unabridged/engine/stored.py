"""A session worked on from the store alone, by a command or in the background."""

from collections.abc import Iterator, Sequence
from functools import partial

from unabridged.core.ledger import Ledger
from unabridged.core.model.messages import Message
from unabridged.engine.ledger_cache import LedgerCache
from unabridged.engine.plan import Inputs, MessagesNeeded
from unabridged.engine.plan.checkpoints import checkpoint_of
from unabridged.engine.plan.preview import plan_preview
from unabridged.engine.plan.reviser import Outcome
from unabridged.recall.originals import last_request, read_body
from unabridged.store import Store
from unabridged.store.log import Log
from unabridged.store.records import BodyRow, Proposal


def read_messages(store: Store, session_id: str, bodies: Sequence[BodyRow]) -> Iterator[Message]:
    return (read_body(store, session_id, body.message, body.variant)[0] for body in bodies)


def read_ledger(store: Store, log: Log, cache: LedgerCache | None = None) -> Ledger:
    """The live branch's, for the caller to keep. A cache spares reading its messages again."""
    fetch = partial(read_messages, store, log.session.id)
    if cache:
        return cache.copy_of_ledger(log, fetch)
    with LedgerCache().ledger(log, fetch) as ledger:
        return ledger


def whole_checkpoint(
    store: Store, log: Log, ledger: Ledger, allowance: int, recall: str = ""
) -> str:
    """Of the whole live branch. It stores nothing, so it names only summaries that are stored."""
    through = log.live_branch()[-1]
    return checkpoint_of(ledger, log, through=through, allowance=allowance, recall=recall)


def preview(store: Store, log: Log, proposal: Proposal) -> Outcome:
    """What the next turn would make of a proposal, going by the latest request."""
    history = last_request(store, log)
    originals: dict[BodyRow, Message] = {}
    inputs = Inputs(log, log.session.turn_settings(), originals=originals)
    while True:
        try:
            return plan_preview(history, inputs, proposal)
        except MessagesNeeded as lacking:
            messages = read_messages(store, log.session.id, lacking.bodies)
            originals.update(zip(lacking.bodies, messages, strict=True))
