"""The page with the chart, its marks, and the story of the chosen request."""

from unabridged.actions.pages.overview import Overview
from unabridged.core.text import counted, short_count
from unabridged.present import draws
from unabridged.present.document import (
    BAD,
    BOLD,
    GOOD,
    NOTICE,
    QUIET,
    TEXT_WIDTH,
    Bar,
    Chart,
    Document,
    Page,
    PageBlock,
    Paragraph,
    Span,
    line,
)
from unabridged.present.layout import lay_out
from unabridged.store.outline import Column

_HEIGHT_IN_TEXT = 16
_STORY_ROWS = 3
"""Kept free even for a shorter story, so that the chart does not jump between requests."""
_ZOOMS = {"all": "all of them", "detail": "one a bar", "turns": "one user turn a bar"}
_MARKS = {
    "•": ("user turn", ""),
    "R": ("revision", NOTICE),
    "E": ("model's edit", GOOD),
    "U": ("undo, reset", NOTICE),
    "X": ("refusal", BAD),
    "H": ("host compaction", "magenta"),
}


@draws
def _document(result: Overview) -> Document:
    return [Page(heading(result), rows(result, TEXT_WIDTH, _HEIGHT_IN_TEXT))]


def marks(result: Overview, column: Column) -> str:
    """One for each row under the chart: the user's turn, the revision, the trouble."""
    revision = " "
    if made := result.made.get(column.first):
        restored = made.reason in ("undo", "reset")
        revision = "E" if made.author == "model" else "U" if restored else "R"
    trouble = "X" if column.refusals else "H" if column.host_compactions else " "
    return f"{'•' if column.user_turns else ' '}{revision}{trouble}"


def heading(result: Overview) -> list[PageBlock]:
    total = result.columns[0].total if result.columns else 0
    title = line((counted(total, "request"), BOLD), (f", {_ZOOMS[result.zoom]}", QUIET))
    if total and not result.recorded:
        return [title, Paragraph("None was recorded: these are the log's running totals.", QUIET)]
    return [title]


def rows(result: Overview, width: int, height: int) -> list[PageBlock]:
    """The chart takes the height that the words under it leave."""
    if not result.columns:
        return [line("Nothing has been logged yet.")]
    marked = [marks(result, column) for column in result.columns]
    styled = [
        [Span(mark, _MARKS[mark][1] if mark in _MARKS else "") for mark in row]
        for row in zip(*marked, strict=True)
        if "".join(row).strip()
    ]
    used = (f"{mark} {name}" for mark, (name, _) in _MARKS.items() if mark in "".join(marked))
    legend = lay_out([Paragraph("  ".join(["╌ budget", *used]), QUIET)], width)
    story = lay_out(map(Paragraph, _story(result)), width)
    bars = [Bar(c.first, c.last, c.tokens, c.host_tokens, c.budget) for c in result.columns]
    height -= len(legend) + max(len(story), _STORY_ROWS)
    return [Chart(bars, height, result.chosen, styled), *legend, *story]


def _story(result: Overview) -> list[str]:
    if result.chosen is None:
        in_force = f"; r{result.revision} is in force" if result.revision else ""
        return [f"Now: {_sizes(result)}{in_force}"]
    column = result.columns[result.chosen]
    span = f"Request {column.first:,}"
    if column.last > column.first:
        span = f"Requests {column.first:,}-{column.last:,}"
    lines = [f"{span}, up to m{column.message}: {_sizes(column)}"]
    if made := result.made.get(column.first):
        before, after = short_count(made.tokens_before), short_count(made.tokens_after)
        lines.append(f"r{made.number} by the {made.author} ({made.reason}): {before} to {after}")
    if column.refusals:
        lines.append(f"Refused: {' '.join((column.refusal or '').split())[:200]}")
    if column.host_compactions:
        lines.append("The host compacted its history.")
    return lines


def _sizes(of: Overview | Column) -> str:
    size, budget, host = map(short_count, (of.tokens, of.budget, of.host_tokens))
    return f"{size} of {budget} tokens; the host sent {host}"
