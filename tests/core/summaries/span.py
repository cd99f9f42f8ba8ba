"""A short session that keeps its source text."""

from tests.core.ledger.session import Session
from unabridged.core.model.messages import full_text
from unabridged.core.summaries.verification import gather_evidence, verify

FAILURE = "FAILED tests/test_export.py::test_since - assert 2 == 3\n1 failed, 4 passed"
HONEST = (
    "The work was a CSV export of the seed inventory, written with the standard library because "
    "pandas was ruled out. A since filter went into export.py. The schema must never be touched. "
    "test_since still fails, as the bound is a datetime."
)


class Span(Session):
    def __init__(self):
        super().__init__()
        self.texts = []

    def add(self, new, tokens=100):
        self.texts.append(full_text(new))
        return super().add(new, tokens)

    def evidence(self, first=1, last=None):
        last = last or self.last
        return gather_evidence(self.ledger, first, last, "\n".join(self.texts[first - 1 : last]))

    def verify(self, text, first=1, last=None):
        return verify(text, self.evidence(first, last))


def export_session():
    span = Span()
    span.user("Export the seed inventory as CSV, no pandas for this. Never touch the schema.")
    span.read("/srv/seedbox/seedbox/store/models.py", "class SeedLot:  # rows are kept forever")
    span.bash("cd web && cat views/table.ts docs/notes.md", "export const table = 1")
    span.bash("ruff check . --quiet 2>&1 | tail -5", "All checks passed!")
    span.agent("The CSV export uses the standard library. Shall I add a --since filter?")
    span.user("yes")
    span.edit("/srv/seedbox/seedbox/export.py", say="The bound of the filter is a datetime.")
    span.bash("pytest -q tests | tail -20", FAILURE)
    return span
