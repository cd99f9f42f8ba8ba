"""A chart in characters: bars under the budget's line."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil

from unabridged.core.text import short_count
from unabridged.present.document import ACCENT, BAD, BOLD, NOTICE, QUIET, Bar, Chart, Line, line

_AXIS = 7
"""The cells to the left of the bars."""
_WIDEST_BAR = 6
_LEAST_HEIGHT = 3


def most_bars(width: int) -> int:
    return max(width - _AXIS, 1)


def chart_lines(chart: Chart, width: int) -> list[Line]:
    bars = _merged(chart.bars, most_bars(width))
    cells = min(most_bars(width) // len(bars), _WIDEST_BAR)
    axis = [("─" * cells, QUIET)] * len(bars)
    if chart.chosen is not None:
        axis[chart.chosen] = "▲".ljust(cells, "─"), BOLD
    first, last = f"{bars[0].first:,}", f"{bars[-1].last:,}"
    end = f" {last}".rjust(cells * len(bars) - len(first)) if last != first else ""
    under = [line(("└".rjust(_AXIS), QUIET), *axis)]
    for row in chart.marks:
        under.append(line(" " * _AXIS, *((mark.ljust(cells), style) for mark, style in row)))
    under.append(line((" " * _AXIS + first + end, QUIET)))
    return _bars(bars, chart.chosen, cells, max(chart.height - len(under), _LEAST_HEIGHT)) + under


def _merged(bars: Sequence[Bar], most: int) -> list[Bar]:
    """Where there are too many, the largest of some neighbours stands for them all."""
    count = min(len(bars), most)
    edges = pairwise(at * len(bars) // count for at in range(count + 1))
    groups = (bars[start:end] for start, end in edges)
    return [
        max(group, key=lambda bar: bar.tokens)._replace(first=group[0].first, last=group[-1].last)
        for group in groups
    ]


def _bars(bars: Sequence[Bar], chosen: int | None, cells: int, height: int) -> list[Line]:
    top = max(max(bar.tokens, bar.budget, 1) for bar in bars)
    budget = bars[-1].budget
    budget_row, lines = ceil(budget * height / top) - 1, []
    for row in reversed(range(height)):
        level = budget if row == budget_row else top * (row + 1) / height
        label = "" if (budget_row - row) % 2 else short_count(level)
        parts = [(f"{label:>{_AXIS - 2}} │", QUIET)]
        for at, bar in enumerate(bars):
            eighths = max(round(bar.tokens * height * 8 / top), 1) - row * 8
            if eighths > 0:
                over = 0 < bar.budget < bar.tokens and (row + 1) * top > bar.budget * height
                style = "bright_white" if at == chosen else BAD if over else ACCENT
                parts.append(("▁▂▃▄▅▆▇█"[min(eighths, 8) - 1] * cells, style))
            else:
                at_budget = row * top < bar.budget * height <= (row + 1) * top
                parts.append((("╌" if at_budget else " ") * cells, NOTICE))
        lines.append(line(*parts))
    return lines
