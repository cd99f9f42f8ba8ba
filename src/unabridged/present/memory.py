"""What remember and memory say."""

from unabridged.actions.memory.rules import Remembered
from unabridged.present import draws
from unabridged.present.document import Document


@draws
def _remembered(result: Remembered) -> Document:
    return [f"Rule {result.rule.number} for {result.project}: {result.rule.words}"]
