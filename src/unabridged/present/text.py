"""A document as plain text."""

import textwrap
from collections.abc import Sequence

from unabridged.core.text import short_count
from unabridged.present.chart import chart_lines
from unabridged.present.document import (
    TEXT_WIDTH,
    Block,
    Chart,
    Document,
    Fields,
    Page,
    Quotes,
    Section,
    Table,
)

_LABEL_WIDTH = 8
_NOTE_WIDTH = 76
_ROWS_OF_A_SECTION = 30


def text_of(document: Document) -> str:
    lines: list[str] = []
    for block in document:
        if lines and isinstance(block, Section | Quotes | Chart):
            lines.append("")
        lines += _lines(block)
    return "\n".join(lines)


def padded(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Every cell but the last of its row, as wide as the widest of its column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[*map(str.ljust, row[:-1], widths), row[-1]] for row in rows]


def _lines(block: Block) -> list[str]:
    match block:
        case str():
            return [block]
        case Fields(rows):
            return [f"{label:<{_LABEL_WIDTH}} {text}" for label, text in rows]
        case Table(rows, header):
            rows = [header, *rows] if rows and header else rows
            return ["  ".join(cells).rstrip() for cells in padded(rows)]
        case Section():
            return _section(block)
        case Quotes(title, texts):
            return [title, *(f"{name}\n{text}" for name, text in texts.items())]
        case Chart():
            title = f"Size of each request, budget {short_count(block.bars[-1].budget)}"
            return [title, *(each.plain.rstrip() for each in chart_lines(block, TEXT_WIDTH))]
        case Page():
            return [_page(block)]


def _section(section: Section) -> list[str]:
    lines = []
    if table := section.table:
        most, rest = _ROWS_OF_A_SECTION, "smaller" if section.is_ranked else "earlier"
        shown = table.rows[:most] if section.is_ranked else table.rows[-most:]
        lines += _lines(Table(shown, table.header))
        if left_out := len(table.rows) - len(shown):
            lines.append(f"and {left_out} {rest}; --json and --html list them all")
    lines += [each for note in section.notes for each in textwrap.wrap(note, _NOTE_WIDTH)]
    return [section.title, *(f"  {each}" for each in lines)]


def _page(page: Page) -> str:
    # Only a page needs rich, to know how many cells a character takes.
    from unabridged.present.cells import fitted
    from unabridged.present.layout import lay_out

    lines = lay_out([*page.heading, *page.rows], TEXT_WIDTH)
    return "\n".join(fitted(each, TEXT_WIDTH).plain.rstrip() for each in lines).rstrip()
