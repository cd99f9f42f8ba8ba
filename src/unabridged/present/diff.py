"""Two texts compared line by line, with the words that differ emphasized."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice, zip_longest

from unabridged.present.cells import fitted, folded
from unabridged.present.document import BAD, GOOD, QUIET, Diff, Line, line

_SIDE_BY_SIDE_FROM = 60
_LONGEST_LINE = 2000
_CONTEXT = 2
# Matching takes time that grows with the square of this.
_MOST_LINES = 3000


def diff_lines(diff: Diff, width: int, *, side_by_side: bool) -> list[Line]:
    most = diff.most_rows
    both = side_by_side and width >= _SIDE_BY_SIDE_FROM and bool(diff.before and diff.after)
    rows = list(islice(_rows(_lines(diff.before), _lines(diff.after), width, both, most), most + 1))
    if len(rows) > most:
        rows[most] = line((f"… cut after {most} rows", QUIET))
    rows = rows or [line(("  The text is the same.", QUIET))]
    return [Line(row.spans, diff.target) for row in rows]


def _lines(text: str) -> list[str]:
    lines = text.replace("\r\n", "\n").split("\n") if text else []
    if len(lines) > _MOST_LINES:
        half = _MOST_LINES // 2
        lines[half:-half] = [f"… {len(lines) - _MOST_LINES:,} lines not compared"]
    return [f"{each[:_LONGEST_LINE]}…" if len(each) > _LONGEST_LINE else each for each in lines]


def _rows(old: list[str], new: list[str], width: int, both: bool, most: int) -> Iterator[Line]:
    half = (width - 3) // 2
    for index, hunk in enumerate(SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)):
        if index or hunk[0][1]:
            yield line(("⋯", QUIET))
        for tag, old_start, old_end, new_start, new_end in hunk:
            lines = zip_longest(old[old_start:old_end], new[new_start:new_end])
            pairs = [_emphasized(*pair) for pair in islice(lines, most + 1)]
            signs = "  " if tag == "equal" else "-+"
            if not both:
                for side in range(1 if tag == "equal" else 2):
                    for pair in pairs:
                        yield from _signed(pair[side], signs[side], width)
                continue
            for pair in pairs:
                sides = (_signed(pair[side], signs[side], half) for side in range(2))
                for left, right in zip_longest(*sides, fillvalue=Line()):
                    yield line(*fitted(left, half).spans, (" │ ", QUIET), *right.spans)


def _signed(text: Line | None, sign: str, width: int) -> list[Line]:
    colour = {"-": BAD, "+": GOOD}.get(sign, QUIET)
    pieces = [] if text is None else folded(text, width - 2)
    return [
        line((f"{sign} ", colour), *((words, f"{colour} {style}") for words, style in piece.spans))
        for piece in pieces
    ]


def _emphasized(old: str | None, new: str | None) -> tuple[Line | None, Line | None]:
    if old is not None and new is not None and old != new:
        words = [re.findall(r"\w+\s*|\W\s*", text) for text in (old, new)]
        matcher = SequenceMatcher(None, *words)  # type: ignore[call-overload]
        # Between unrelated lines, emphasis would be noise.
        if sum(block.size for block in matcher.get_matching_blocks()) * 2 >= min(map(len, words)):
            left, right = [], []
            for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
                style = "" if tag == "equal" else "bold reverse"
                left.append(("".join(words[0][old_start:old_end]), style))
                right.append(("".join(words[1][new_start:new_end]), style))
            return line(*left), line(*right)
    return None if old is None else line(old), None if new is None else line(new)
