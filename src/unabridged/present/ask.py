"""What ask says."""

from unabridged.actions.ask import Asked
from unabridged.present import document_of, draws
from unabridged.present.document import Document


@draws
def _asked(result: Asked) -> Document:
    if findings := result.report.findings:
        return ["A model's findings, unchecked; expand an address to confirm.", findings]
    why = result.report.problem or "no model is available"
    return [f"No answer ({why}). These are the best excerpts.", *document_of(result.excerpts)]
