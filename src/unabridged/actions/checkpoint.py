"""checkpoint: a whole session in a few thousand tokens. It changes nothing."""

from unabridged.actions.action import Action, Caller
from unabridged.core.messages import Json
from unabridged.core.policy import checkpoint_allowance
from unabridged.core.settings import make_settings
from unabridged.engine.memory import Memory


def run_checkpoint(caller: Caller) -> Json:
    log = caller.log()
    memory = Memory(caller.store)
    turn = log.session.last_turn
    settings = make_settings(caller.config.values(turn.model))
    text, _ = memory.checkpoint(
        log,
        (),
        through=log.live_branch()[-1],
        allowance=checkpoint_allowance(settings),
        stored_only=True,
    )
    return memory.ledger(log).state() | {"checkpoint": caller.shown(text)}


ACTIONS = (
    Action(
        "checkpoint",
        "Print the checkpoint of a whole session, or of a saved transcript. Nothing is changed.",
        run_checkpoint,
        lambda result: result["checkpoint"],
        takes_settings=True,
        reads_transcripts=True,
    ),
)
