"""What edit and path say."""

from unabridged.actions.editing import MirrorPath
from unabridged.present import draws
from unabridged.present.document import Document


@draws
def _path(result: MirrorPath) -> Document:
    return [result.path]
