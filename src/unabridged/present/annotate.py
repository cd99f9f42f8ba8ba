"""What annotate says."""

from unabridged.actions.annotate import AnnotationFacts, Annotations
from unabridged.core.text import preview
from unabridged.present import draws
from unabridged.present.document import Document


@draws
def _annotations(result: Annotations) -> Document:
    lines = [_line(each) for each in result.annotations] or ["No annotations."]
    return [*lines, result.warning] if result.warning else lines


def _line(annotation: AnnotationFacts) -> str:
    line = f"{annotation.address} {annotation.retention}"
    if annotation.source:
        line += f" {annotation.source}"
    if annotation.resolved:
        line += " (resolved)"
    line += f": {annotation.title or preview(annotation.text, 80)}".rstrip(": ")
    if annotation.next_action and not annotation.resolved:
        line += f"; next: {annotation.next_action}"
    return line
