"""checkpoint: a whole session in a few thousand tokens."""

from dataclasses import dataclass, field

from unabridged.actions.action import CHECKPOINT_SETTINGS, Action, Caller
from unabridged.actions.results import FLATTEN, Result
from unabridged.actions.summaries import summarize_first
from unabridged.core.budget.policy import checkpoint_allowance
from unabridged.core.editing.annotations import annotations_section
from unabridged.core.ledger.state import LedgerState, ledger_state
from unabridged.core.model.notes import CHECKPOINT, delimited
from unabridged.engine.plan.checkpoints import open_annotations
from unabridged.engine.stored import read_ledger, whole_checkpoint


@dataclass(frozen=True)
class SessionCheckpoint(Result):
    ledger: LedgerState = field(metadata=FLATTEN)
    checkpoint: str


def run_checkpoint(caller: Caller) -> SessionCheckpoint:
    # A transcript is summarized to its end. A stored session may go on, so its last steps wait.
    warnings = summarize_first(
        caller, through=caller.log().newest if caller.store.is_temporary else 0
    )
    log = caller.log()
    ledger = read_ledger(caller.store, log)
    allowance = checkpoint_allowance(caller.settings(log.session))
    text = whole_checkpoint(caller.store, log, ledger, allowance)
    text += annotations_section(open_annotations(log))
    return SessionCheckpoint(ledger_state(ledger), caller.shown(text), warnings=warnings)


def summary_for_host(caller: Caller) -> str:
    """What a compacting host takes in place of a model's summary; empty if it should not."""
    if not (log := caller.store.log(caller.session_id or "")):
        return ""
    settings = caller.settings(log.session)
    if not settings.revises or settings.compaction == "on":
        return ""
    allowance, recall = log.session.limits().checkpoint, log.session.last_turn.request.recall
    text = whole_checkpoint(caller.store, log, read_ledger(caller.store, log), allowance, recall)
    return delimited(CHECKPOINT, text + annotations_section(open_annotations(log)))


ACTIONS = (
    Action(
        "checkpoint",
        "Print the checkpoint of a whole session or a saved transcript. The view stays as it is.",
        run_checkpoint,
        settings=CHECKPOINT_SETTINGS,
        reads_transcripts=True,
    ),
)
