"""A checkpoint of a session's log, and the digests that it names."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from unabridged.core.checkpoint import write_checkpoint
from unabridged.core.editing.annotations import Annotation
from unabridged.core.ledger import Ledger
from unabridged.core.ledger.damage import damage_signals
from unabridged.core.ledger.facts import Touched
from unabridged.core.model.messages import Message
from unabridged.core.model.view import Logged
from unabridged.core.secrets import mask_secrets
from unabridged.core.summaries.digests import grow
from unabridged.core.summaries.tree import Summary
from unabridged.engine.tokenizer import count_tokens
from unabridged.store.log import Log
from unabridged.store.records import BodyRow


def new_digests(ledger: Ledger, log: Log, through: int) -> list[Summary]:
    """Those with which the live branch's summaries cover every message up to `through`."""
    digests = grow(ledger, _summaries(ledger, log, through), through, log.next_summary)
    return [replace(digest, variants=log.live_runs()) for digest in digests]


def checkpoint_of(
    ledger: Ledger,
    log: Log,
    *,
    through: int,
    allowance: int,
    digests: Sequence[Summary] = (),
    head: Collection[int] = (),
    previous: int = 0,
    recall: str = "",
    focus: str = "",
) -> str:
    branch = {entry.number for entry in ledger.entries}
    return write_checkpoint(
        ledger,
        [*_summaries(ledger, log, through), *digests],
        through=through,
        allowance=allowance,
        count=count_tokens,
        handovers=log.handovers_on(branch),
        head=head,
        recall=recall,
        previous=previous,
        focus=focus,
        refetched=[
            signal.subject
            for cut in log.revisions
            if cut.through and log.identities.get(cut.tip) in branch
            for signal in damage_signals(ledger, cut.through, cut.newest, among=Touched)
        ],
    )


def _summaries(ledger: Ledger, log: Log, through: int) -> list[Summary]:
    branch = [entry.number for entry in ledger.entries]
    return [summary for summary in log.summaries_on(branch) if summary.last <= through]


def open_annotations(log: Log) -> list[Annotation]:
    """What a handoff has brought from another session has its secrets masked."""
    return [
        replace(each, text=mask_secrets(each.text))
        if each.anchor <= log.session.inherited
        else each
        for each in log.open_annotations()
    ]


def held_messages(history: Sequence[Logged]) -> Callable[[BodyRow], Message | None]:
    """Gives a stored body from the request, unless the host has since cleared or changed it."""
    by_number = {logged.number: logged for logged in history}

    def held(body: BodyRow) -> Message | None:
        logged = by_number.get(body.message)
        # All variants of a reply have the same words and calls.
        if logged and (logged.variant == body.variant or logged.message.role == "assistant"):
            return logged.message
        return None

    return held
