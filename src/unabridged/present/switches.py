"""What budget, on and off say."""

from unabridged.actions.switches import Budget, Switched
from unabridged.core.text import short_count
from unabridged.present import draws
from unabridged.present.document import Document


@draws
def _budget(result: Budget) -> Document:
    size = f"{short_count(result.budget)} tokens" if result.budget else "the configured one"
    return [f"The budget of session {result.session} is {size}."]


@draws
def _switched(result: Switched) -> Document:
    if result.mode != "off":
        return [f"Session {result.session} is on from its next request."]
    return [
        f"Session {result.session} is off from its next request, which will carry "
        "the host's whole history."
    ]
