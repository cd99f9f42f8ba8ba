"""Sizes as bars under the budget's line, for the overview, the report and a replay."""

from collections.abc import Sequence
from math import ceil

from rich.text import Text

from unabridged.actions.pages.lines import ACCENT, BAD, NOTICE, QUIET, line
from unabridged.core.model.messages import Json
from unabridged.core.text import short_count

AXIS = 7
"""The cells to the left of the bars."""
_WIDEST_BAR = 6


def chart(
    columns: list[Json],
    width: int,
    height: int,
    here: Json | None = None,
    marks: Sequence[Sequence[tuple[str, str]]] = (),
) -> list[Text]:
    """A column has `first`, `last`, `tokens` and `budget`; a row of marks has one for each."""
    cells = min(max((width - AXIS) // len(columns), 1), _WIDEST_BAR)
    axis = (("▲" if column is here else "─").ljust(cells, "─") for column in columns)
    first, last = f"{columns[0]['first']:,}", f"{columns[-1]['last']:,}"
    end = f" {last}".rjust(cells * len(columns) - len(first)) if last != first else ""
    under = [
        line((f"{'└':>{AXIS}}", QUIET), *((a, "bold" if "▲" in a else QUIET) for a in axis)),
        *(line(" " * AXIS, *((mark.ljust(cells), style) for mark, style in row)) for row in marks),
        line((f"{'':{AXIS}}{first}{end}", QUIET)),
    ]
    return _bars(columns, here, cells, max(height - len(under), 3)) + under


def _bars(columns: list[Json], here: Json | None, cells: int, height: int) -> list[Text]:
    top = max(max(column["tokens"], column["budget"], 1) for column in columns)
    budget = columns[-1]["budget"]
    budget_row, lines = ceil(budget * height / top) - 1, []
    for row in reversed(range(height)):
        level = budget if row == budget_row else top * (row + 1) / height
        label = "" if (budget_row - row) % 2 else short_count(level)
        parts = [(f"{label:>{AXIS - 2}} │", QUIET)]
        for column in columns:
            eighths = max(round(column["tokens"] * height * 8 / top), 1) - row * 8
            if eighths > 0:
                over = 0 < column["budget"] < column["tokens"] and (
                    (row + 1) * top > column["budget"] * height
                )
                style = "bright_white" if column is here else BAD if over else ACCENT
                parts.append(("▁▂▃▄▅▆▇█"[min(eighths, 8) - 1] * cells, style))
            else:
                at_budget = row * top < column["budget"] * height <= (row + 1) * top
                parts.append((("╌" if at_budget else " ") * cells, NOTICE))
        lines.append(line(*parts))
    return lines
