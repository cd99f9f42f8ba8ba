"""checkpoint: a whole session in a few thousand tokens."""

from dataclasses import dataclass, field

from unabridged.actions.action import CHECKPOINT_SETTINGS, Action
from unabridged.actions.caller import Caller
from unabridged.actions.results import FLATTEN, Result
from unabridged.actions.summaries import summarize_first
from unabridged.core.budget.policy import checkpoint_allowance
from unabridged.core.editing.annotations import annotations_section
from unabridged.core.ledger.state import LedgerState, ledger_state
from unabridged.core.model.notes import CHECKPOINT, delimited
from unabridged.core.summaries.headings import LASTING, sections
from unabridged.core.summaries.tree import roots
from unabridged.engine.plan.checkpoints import open_annotations
from unabridged.engine.stored import read_ledger, whole_checkpoint
from unabridged.store.log import Log


@dataclass(frozen=True)
class SessionCheckpoint(Result):
    ledger: LedgerState = field(metadata=FLATTEN)
    criticalContext: list[str]
    compactionVersion: str
    checkpoint: str


def run_checkpoint(caller: Caller) -> SessionCheckpoint:
    from importlib.metadata import version

    # A transcript is summarized to its end. A stored session may go on, so its last steps wait.
    warnings = summarize_first(
        caller, through=caller.log().newest if caller.store.is_temporary else 0
    )
    log = caller.log()
    ledger = read_ledger(caller.store, log)
    allowance = checkpoint_allowance(caller.settings(log.session))
    text = whole_checkpoint(caller.store, log, ledger, allowance)
    text += annotations_section(open_annotations(log))
    state = ledger_state(ledger)
    critical = [caller.shown(line) for line in _critical_context(log, state)]
    return SessionCheckpoint(
        state, critical, version("unabridged"), caller.shown(text), warnings=warnings
    )


def _critical_context(log: Log, state: LedgerState) -> list[str]:
    """What work cannot go on without: open errors, what is pinned, and what a model found out."""
    branch = log.live_branch()
    notes = [*roots(log.summaries_on(branch)), *log.handovers_on(branch)]
    lasting = (text for each in notes for name, text in sections(each.written) if name in LASTING)
    lines = [
        *(f"{each.command} failed: {each.message}" for each in state.unresolvedErrors),
        *(each.entry() for each in open_annotations(log)),
        *(line.strip().removeprefix("- ") for text in lasting for line in text.splitlines()),
    ]
    return list(dict.fromkeys(filter(None, lines)))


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
