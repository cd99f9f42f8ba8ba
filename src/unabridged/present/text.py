"""A document as plain text."""

from collections.abc import Sequence

from unabridged.present.document import Block, Document, Fields, Table

_LABEL_WIDTH = 8


def text_of(document: Document) -> str:
    return "\n".join(line for block in document for line in _lines(block))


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
