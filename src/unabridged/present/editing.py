"""What path says. An edit is a proposal, which `revisions` draws."""

from unabridged.actions.editing import MirrorPath
from unabridged.present import draws
from unabridged.present.document import Document


@draws
def _path(result: MirrorPath) -> Document:
    return [result.path]
