"""Fitting a line to the cells of a terminal, where a character can take two or none."""

from dataclasses import replace

from rich.cells import cell_len
from rich.console import Console
from rich.text import Span as RichSpan
from rich.text import Text

from unabridged.present.document import Line, Span

_MEASURE = Console()


def rich_text(line: Line) -> Text:
    spans, start = [], 0
    for text, style in line.spans:
        spans.append(RichSpan(start, start := start + len(text), style))
    return Text(line.plain, spans=spans)


def fitted(line: Line, width: int) -> Line:
    """Exactly `width` cells: cut off with an ellipsis, or filled with spaces."""
    text = rich_text(line)
    text.rstrip()
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return replace(line, spans=_spans(text))


def folded(line: Line, width: int) -> list[Line]:
    if cell_len(line.plain) <= width:
        return [line]
    pieces = rich_text(line).wrap(_MEASURE, max(width, 2), overflow="fold")
    return [replace(line, spans=_spans(piece)) for piece in pieces]


def _spans(text: Text) -> list[Span]:
    """Those of `rich_text` cover the text, so what follows the last is padding."""
    spans = [Span(text.plain[start:end], str(style)) for start, end, style in text.spans]
    return [*spans, Span(text.plain[sum(len(span.text) for span in spans) :])]
