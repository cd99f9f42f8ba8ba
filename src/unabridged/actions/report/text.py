"""A report for the terminal."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise

from unabridged.actions.pages import TEXT_WIDTH
from unabridged.actions.pages.chart import AXIS, chart
from unabridged.actions.report.sections import Section
from unabridged.core.model.messages import Json
from unabridged.core.text import short_count

_CHART_HEIGHT = 10
_LISTED_ROWS = 30


def render(sections: Sequence[Section], report: Json) -> str:
    heading, *rest = map(_lines, sections)
    sizes = _chart(report["requests"]) if report["requests"] else []
    return "\n\n".join("\n".join(lines) for lines in (heading, sizes, *rest) if lines)


def _lines(section: Section) -> list[str]:
    rows = list(section.rows[-_LISTED_ROWS:])
    if rows and section.header:
        rows.insert(0, section.header)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if earlier := len(section.rows[:-_LISTED_ROWS]):
        lines.append(f"and {earlier} earlier; --json and --html list them all")
    lines += [line for note in section.notes for line in textwrap.wrap(note, 76)]
    return [section.title, *(f"  {line}" for line in lines)]


def _chart(requests: Sequence[Json]) -> list[str]:
    """Each column shows the largest of the requests that fall in it."""
    count = min(len(requests), TEXT_WIDTH - AXIS)
    edges = pairwise(column * len(requests) // count for column in range(count + 1))
    columns = [
        max(requests[start:end], key=lambda each: each["tokens"])
        | {"first": start + 1, "last": end}
        for start, end in edges
    ]
    title = f"Size of each request, budget {short_count(requests[-1]['budget'])}"
    return [title, *(text.plain.rstrip() for text in chart(columns, TEXT_WIDTH, _CHART_HEIGHT))]
