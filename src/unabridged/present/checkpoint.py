"""What checkpoint says."""

from unabridged.actions.checkpoint import SessionCheckpoint
from unabridged.present import draws
from unabridged.present.document import Document


@draws
def _checkpoint(result: SessionCheckpoint) -> Document:
    return [result.checkpoint]
