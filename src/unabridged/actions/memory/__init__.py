"""remember and memory: the user's rules for a project. Neither is a tool of the model's."""

import time

from unabridged.actions.action import Action, Caller, Parameter
from unabridged.actions.memory.rules import Remembered, keep, project_for
from unabridged.core.model.rules import Rule


def run_remember(caller: Caller, text: str) -> Remembered:
    return keep(caller, Rule(project_for(caller), text, time.time()))


ACTIONS = (
    Action(
        "remember",
        "Keep your words as a rule for every session of this project.",
        run_remember,
        parameters=(Parameter("text", "The rule.", positional=True, required=True),),
        on_session=False,
        creates_store=True,
    ),
)
