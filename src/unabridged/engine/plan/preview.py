"""What a proposal would do, planned by the stages that the next turn will run."""

from collections.abc import Sequence

from unabridged.core.model.view import Logged
from unabridged.engine.plan.decisions import settle_proposals
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.inputs import Inputs
from unabridged.engine.plan.reviser import Outcome, Reviser
from unabridged.store.records import Proposal


def plan_preview(history: Sequence[Logged], inputs: Inputs, proposal: Proposal) -> Outcome:
    """It comes after the proposals that are already waiting. Raises `Refusal`."""
    draft = Draft(inputs, inputs.log.session.updated, is_preview=True)
    draft.history = list(history)
    settle_proposals(draft)
    return Reviser(draft).proposed(proposal)
