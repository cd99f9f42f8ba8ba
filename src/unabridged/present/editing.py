"""What path and note say. An edit is a proposal, which `revisions` draws."""

from unabridged.actions.editing import MirrorPath, NoteTaken
from unabridged.present import draws
from unabridged.present.document import Document


@draws
def _path(result: MirrorPath) -> Document:
    return [result.path]


@draws
def _note(result: NoteTaken) -> Document:
    return ["Noted. Go on with the task."]
