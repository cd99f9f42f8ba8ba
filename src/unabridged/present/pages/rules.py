"""The page of a project's rules."""

from unabridged.actions.pages.rules import RulesPage
from unabridged.present import draws
from unabridged.present.document import BOLD, QUIET, Document, Page, PageBlock, Paragraph, line
from unabridged.present.memory import NO_RULES, crowding, label


@draws
def _document(result: RulesPage) -> Document:
    return [Page(heading(result), rows(result))]


def heading(result: RulesPage) -> list[PageBlock]:
    return [line((f"Rules of {result.project}", BOLD)), *map(Paragraph, crowding(result.left_out))]


def rows(result: RulesPage) -> list[PageBlock]:
    found: list[PageBlock] = []
    for rule in result.rules:
        found += [line(), Paragraph(label(rule), QUIET), *map(Paragraph, rule.words.split("\n"))]
    return found or [Paragraph(NO_RULES)]
