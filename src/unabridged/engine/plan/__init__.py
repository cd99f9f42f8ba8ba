"""Deciding what a request changes, and what the model is sent. No I/O and no clock.

`plan_turn` lists the stages. Each adds to one `Draft`, which becomes the `Plan`.
"""

from unabridged.engine.plan.inputs import Inputs, MessagesNeeded, Plan
from unabridged.engine.plan.stages import plan_late, plan_logging_alone, plan_stored_view, plan_turn

__all__ = [
    "Inputs",
    "MessagesNeeded",
    "Plan",
    "plan_late",
    "plan_logging_alone",
    "plan_stored_view",
    "plan_turn",
]
