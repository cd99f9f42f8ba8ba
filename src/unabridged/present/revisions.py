"""What compact, undo, reset and edit say."""

from unabridged.actions.revisions import Prompted, Proposed
from unabridged.core.text import short_count
from unabridged.present import draws
from unabridged.present.document import Document


@draws
def _proposed(result: Proposed) -> Document:
    if result.action == "edit":
        if result.dry_run:
            return [f"The edit would have {result.verdict}. Nothing was changed."]
        return [f"Accepted, from the next request: {result.verdict}."]
    sizes = f"{short_count(result.tokens_before)} to about {short_count(result.tokens_after)}"
    if result.dry_run:
        verdict = f"The view would go from {sizes} tokens. Nothing was changed."
        return [result.checkpoint, "", verdict] if result.checkpoint else [verdict]
    then = ", compacted to fit the budget," if result.compacted else ""
    return [f"At the next request, {result.action}{then} takes the view from {sizes} tokens."]


@draws
def _prompted(_: Prompted) -> Document:
    return ["With the next message, the model will be asked to compact its own context."]
