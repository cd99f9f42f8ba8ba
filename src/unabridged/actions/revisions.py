"""compact, undo and reset: proposals that the engine commits at the session's next turn."""

from dataclasses import dataclass, field, replace

from unabridged.actions.action import CHECKPOINT_SETTINGS, Action, ActionError, Parameter
from unabridged.actions.caller import Caller
from unabridged.actions.results import OMIT_NONE, Result
from unabridged.actions.summaries import summarize_first
from unabridged.core.editing.edits import Refusal
from unabridged.core.settings.table import PROFILES
from unabridged.store.records import Proposal


@dataclass(frozen=True)
class Proposed(Result):
    session: str
    action: str
    dry_run: bool
    compacted: bool
    """Whether the view that was asked for is too large, and is compacted as well."""
    through: int
    tokens_before: int
    tokens_after: int
    checkpoint: str
    verdict: str | None = field(metadata=OMIT_NONE)
    """What an edit does."""


@dataclass(frozen=True)
class Prompted(Result):
    """The model will be asked to compact its own context."""

    session: str
    action: str = "prompt"
    dry_run: bool = False


def propose(caller: Caller, proposal: Proposal, dry_run: bool = False) -> Proposed:
    """Tried on the latest request first, so that a refusal comes now and with its reason."""
    from unabridged.engine.stored import preview
    from unabridged.recall.describe import revision_text

    log = caller.log()
    if not (settings := log.session.turn_settings()).revises:
        hint = "" if caller.scope.is_remote else "; run `unabridged on` first"
        raise ActionError(f"session {log.session.id} is in mode {settings.mode}{hint}")
    try:
        outcome = preview(caller.store, log, proposal)
    except Refusal as refusal:
        raise ActionError(str(refusal)) from None
    if not dry_run:
        caller.store.propose(log.session.id, proposal)
    revision = outcome.revision
    return Proposed(
        session=log.session.id,
        action=proposal.kind,
        dry_run=dry_run,
        compacted=outcome.was_compacted,
        through=revision.through,
        tokens_before=revision.tokens_before,
        tokens_after=revision.tokens_after,
        checkpoint=caller.shown(revision_text(revision)),
        verdict=outcome.verdict or None,
    )


def run_compact(
    caller: Caller, *, focus: str | None, dry_run: bool = False, profile: str | None = None
) -> Proposed | Prompted:
    session = caller.session()
    if profile:
        caller = replace(caller, flags=caller.flags | {"profile": profile})
    # The command's flags all shape a checkpoint, so giving one asks for a checkpoint.
    wants_checkpoint = dry_run or caller.is_model or caller.flags.keys() - {"verbose"}
    if session.turn_settings().mode == "mirror" and not wants_checkpoint:
        caller.store.propose(session.id, Proposal("prompt", focus or ""))
        return Prompted(session.id)
    proposal = Proposal("compact", focus or "", caller.flags, author=caller.author)
    tried = propose(caller, proposal, dry_run=True)
    # A dry run pays for nothing, and does not fill the context that the model wants to empty.
    if dry_run:
        return replace(tried, checkpoint="") if caller.is_model else tried
    warnings = summarize_first(caller, focus=focus, through=tried.through)
    done = propose(caller, proposal)
    # A host has no place for the trace, so it is shown what came of the work.
    if caller.in_host and caller.flags.get("verbose") == "on":
        warnings += (done.checkpoint,)
    return replace(done, warnings=warnings)


ACTIONS = (
    Action(
        "compact",
        "Replace old history with a checkpoint at the next request. All of it stays retrievable.",
        run_compact,
        parameters=(
            Parameter("focus", "What the checkpoint should keep most of."),
            Parameter("profile", "How much to cut.", choices=tuple(PROFILES)),
            Parameter("dry_run", "Only show what it would do.", bool, False),
        ),
        is_tool=True,
        settings=tuple(name for name in CHECKPOINT_SETTINGS if name != "profile"),
    ),
    Action(
        "undo",
        "Go back to the view before the last revision. If that is too large, it is compacted.",
        lambda caller: propose(caller, Proposal("undo")),
    ),
    Action(
        "reset",
        "Go back to the whole history. If that is too large, it is compacted.",
        lambda caller: propose(caller, Proposal("reset")),
    ),
)
