"""The page of what the next request holds."""

from unabridged.actions.pages.input import Entry, NextInput
from unabridged.core.text import counted, short_count
from unabridged.present import draws
from unabridged.present.document import (
    ACCENT,
    BOLD,
    NOTICE,
    QUIET,
    Document,
    Line,
    Page,
    PageBlock,
    line,
)
from unabridged.present.pages import waiting
from unabridged.recall.descriptions import MessagePreview

_ROLES = {"user": BOLD, "assistant": ACCENT, "checkpoint": NOTICE, "note": NOTICE}


@draws
def _document(result: NextInput) -> Document:
    return [Page(heading(result), rows(result))]


def heading(result: NextInput) -> list[PageBlock]:
    size = f"{counted(result.count, 'message')}, {short_count(result.tokens)} tokens"
    share = result.tokens / max(result.host_tokens, 1)
    lines = [line((size, BOLD), f": {share:.0%} of the host's {short_count(result.host_tokens)}")]
    if result.overhead > result.tokens / 100:
        fixed = f"The system prompt and tools take {short_count(result.overhead)} of that."
        lines.append(line((fixed, QUIET)))
    return [*lines, *waiting(result.waiting)]


def rows(result: NextInput) -> list[Line]:
    lines, expected = [], None
    for entry in result.entries:
        if expected is not None and entry.place > expected:
            gap = f"… {entry.place - expected:,} more; describe lists them all"
            lines.append(line((gap, QUIET)))
        lines.append(entry_line(entry, shortened=entry.shortened))
        expected = entry.place + 1
    return lines


def entry_line(entry: Entry | MessagePreview, indent: str = "", shortened: bool = False) -> Line:
    return line(
        (f"{indent}{entry.address:<6} ", QUIET),
        (f"{entry.role:<11}", _ROLES.get(entry.role, "")),
        (f"{short_count(entry.tokens):>5}  ", QUIET),
        ("[shortened] " if shortened else "", NOTICE),
        entry.preview,
        target=entry.address,
    )
