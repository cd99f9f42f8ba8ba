"""Putting a revision in force, or refusing an edit, and telling whoever should know."""

import logging

from unabridged.core.budget.reminders import tiers_passed
from unabridged.core.editing.edits import Refusal
from unabridged.core.text import short_count
from unabridged.engine.plan.draft import Draft
from unabridged.engine.plan.inputs import Tell
from unabridged.engine.plan.reviser import Outcome
from unabridged.store.events import EditEvent
from unabridged.store.log import Changes


def adopt(draft: Draft, outcome: Outcome) -> None:
    revision = outcome.revision
    draft.add(Changes(draft.session, revisions=[revision], summaries=outcome.digests))
    draft.has_revised = True
    # A tier that the view has fallen below can be announced again.
    passed = tiers_passed(revision.tokens_after, draft.settings, draft.limits)
    draft.update_told(reminded=min(draft.session.told.reminded, passed), put_off="")
    before, after = short_count(revision.tokens_before), short_count(revision.tokens_after)
    text = f"r{revision.number}: {before} to {after} tokens ({revision.reason})"
    draft.effects.append(Tell(text, logging.INFO))


def adopt_edit(draft: Draft, outcome: Outcome, via: str) -> None:
    """`via` is tool or mirror. The tool has given the model its verdict already."""
    number = outcome.revision.number
    draft.record(EditEvent(True, via, number, draft.session.tip, outcome.verdict))
    adopt(draft, outcome)
    if via == "mirror":
        draft.for_the_model.append(f"Your edit is in force as r{number}: {outcome.verdict}.")


def refuse_edit(draft: Draft, refusal: Refusal, via: str) -> None:
    draft.record(EditEvent.refusal(via, draft.session.tip, str(refusal)))
    draft.effects.append(Tell(f"an edit was refused: {str(refusal)[:200]}", logging.INFO))
    what = "Your edit of the mirror file" if via == "mirror" else "An edit"
    draft.for_the_model.append(f"{what} was refused, and changed nothing: {refusal}")
