"""What ask says."""

from unabridged.actions.ask import Asked
from unabridged.present import document_of, draws
from unabridged.present.document import Document


@draws
def _asked(result: Asked) -> Document:
    note = [f"[Note: {result.narrowed}.]"] if result.narrowed else []
    return [*_answer(result), *note]


def _answer(result: Asked) -> Document:
    if findings := result.report.findings:
        return ["A model's findings, unchecked; expand an address to confirm.", findings]
    why = result.report.problem or "no model is available"
    if not (result.excerpts and result.excerpts.hits):
        nothing = "Nothing found bears on the question; try other words or a wider scope."
        return [f"No answer ({why}). {nothing}" if result.report.problem else nothing]
    return [f"No answer ({why}). These are the best excerpts.", *document_of(result.excerpts)]
