"""The blocks of a page as lines of one width, for the panel and for text alike."""

from collections.abc import Iterable

from unabridged.present.cells import folded
from unabridged.present.chart import chart_lines
from unabridged.present.diff import diff_lines
from unabridged.present.document import Chart, Diff, Line, PageBlock, Paragraph, line


def lay_out(blocks: Iterable[PageBlock], width: int, *, side_by_side: bool = False) -> list[Line]:
    """A `Line` is left whole, so that the panel cuts only those in sight."""
    lines = []
    for block in blocks:
        match block:
            case Line():
                lines.append(block)
            case Paragraph(text, style):
                for each in text.replace("\r\n", "\n").split("\n"):
                    lines += folded(line((each, style)), width)
            case Diff():
                lines += diff_lines(block, width, side_by_side=side_by_side)
            case Chart():
                lines += chart_lines(block, width)
    return lines
