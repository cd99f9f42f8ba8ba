"""compact, undo and reset: proposals that the engine commits at the session's next turn."""

from unabridged.actions.action import CHECKPOINT_SETTINGS, Action, ActionError, Caller, Parameter
from unabridged.actions.summaries import summarize_first
from unabridged.core.editing.edits import Refusal
from unabridged.core.model.messages import Json
from unabridged.core.text import short_count
from unabridged.store.rows import Proposal


def propose(caller: Caller, proposal: Proposal, dry_run: bool = False) -> Json:
    """Tried on the latest request first, so that a refusal comes now and with its reason."""
    from unabridged.engine.stored import preview
    from unabridged.recall.describe import revision_text

    log = caller.log()
    if not (settings := log.session.turn_settings()).revises:
        raise ActionError(
            f"session {log.session.id} is in mode {settings.mode}; run `unabridged on` first"
        )
    try:
        outcome = preview(caller.store, log, proposal)
    except Refusal as refusal:
        raise ActionError(str(refusal)) from None
    if not dry_run:
        caller.store.propose(log.session.id, proposal)
    revision = outcome.revision
    return {
        "session": log.session.id,
        "action": proposal.kind,
        "dry_run": dry_run,
        "compacted": outcome.was_compacted,
        "through": revision.through,
        "tokens_before": revision.tokens_before,
        "tokens_after": revision.tokens_after,
        "checkpoint": caller.shown(revision_text(revision)),
    } | ({"verdict": outcome.verdict} if outcome.verdict else {})


def run_compact(caller: Caller, *, focus: str | None, dry_run: bool = False) -> Json:
    session = caller.session()
    # Settings given with the command are those of a checkpoint, so they ask for one.
    wants_checkpoint = dry_run or caller.is_model or caller.flags.keys() - {"verbose"}
    if session.turn_settings().mode == "mirror" and not wants_checkpoint:
        caller.store.propose(session.id, Proposal("prompt", focus or ""))
        return {"session": session.id, "action": "prompt", "dry_run": False}
    proposal = Proposal("compact", focus or "", caller.flags, author=caller.author)
    tried = propose(caller, proposal, dry_run=True)
    # A dry run pays for nothing.
    if dry_run:
        return tried
    said = summarize_first(caller, focus=focus, through=tried["through"])
    return said | propose(caller, proposal)


def render(result: Json) -> str:
    if result["action"] == "prompt":
        return "With the next message, the model will be asked to compact its own context."
    sizes = f"{short_count(result['tokens_before'])} to about {short_count(result['tokens_after'])}"
    if result["dry_run"]:
        return (
            f"{result['checkpoint']}\n\nThe view would go from {sizes} tokens. Nothing was changed."
        )
    then = ", compacted to fit the budget," if result["compacted"] else ""
    return f"At the next request, {result['action']}{then} takes the view from {sizes} tokens."


ACTIONS = (
    Action(
        "compact",
        "Replace old history with a checkpoint at the next request. All of it stays retrievable.",
        run_compact,
        render,
        (
            Parameter("focus", "What the checkpoint should keep most of."),
            Parameter(
                "dry_run", "Print the checkpoint and change nothing.", bool, False, for_model=False
            ),
        ),
        is_tool=True,
        settings=CHECKPOINT_SETTINGS,
    ),
    Action(
        "undo",
        "Go back to the view before the last revision. If that is too large, it is compacted.",
        lambda caller: propose(caller, Proposal("undo")),
        render,
    ),
    Action(
        "reset",
        "Go back to the whole history. If that is too large, it is compacted.",
        lambda caller: propose(caller, Proposal("reset")),
        render,
    ),
)
