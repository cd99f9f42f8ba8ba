"""The page of revisions, and of what the chosen one changed."""

import time

from unabridged.actions.pages.edits import Change, Edits
from unabridged.core.text import counted, short_count
from unabridged.present import draws
from unabridged.present.document import (
    BAD,
    BOLD,
    GOOD,
    NOTICE,
    QUIET,
    Diff,
    Document,
    Page,
    PageBlock,
    line,
)
from unabridged.present.pages import arrow, waiting
from unabridged.store.outline import RevisionHeading

_MOST_ROWS, _MOST_ROWS_OF_A_MESSAGE = 400, 60
_STYLES = {"removed": BAD, "added": GOOD, "restored": GOOD}


@draws
def _document(result: Edits) -> Document:
    return [Page(heading(result), rows(result))]


def heading(result: Edits) -> list[PageBlock]:
    if not result.numbers:
        return [line("No revision yet."), *waiting(result.waiting)]
    lines = [line((counted(len(result.numbers), "revision"), BOLD))]
    for each in result.revisions:
        pointer, style = ("›", BOLD) if each.number == result.chosen else (" ", QUIET)
        when = time.strftime("%m-%d %H:%M", time.localtime(each.time))
        lines.append(
            line(
                (f"{pointer} r{each.number:<3} {when} {_sizes(each)} ", style),
                ("in force " if each.number == result.in_force else "", GOOD),
                (f"{each.author}: {each.reason}", style),
            )
        )
    return [*lines, *waiting(result.waiting), line()]


def rows(result: Edits) -> list[PageBlock]:
    if result.numbers and not result.changes:
        return [line("It changed no message.")]
    blocks: list[PageBlock] = []
    for change in result.changes:
        what = counted(change.messages, "message") if change.messages > 1 else change.role
        blocks.append(
            line(
                arrow(change.texts is not None),
                (f"{change.kind:<14}", _STYLES.get(change.kind, NOTICE)),
                (f"{_sizes(change)}  ", QUIET),
                f"{change.address} {what}".strip(),
                target=change.id,
            )
        )
        if texts := change.texts:
            most = _MOST_ROWS if all(texts) or not change.address else _MOST_ROWS_OF_A_MESSAGE
            blocks.append(Diff(*texts, most, change.id))
    return blocks


def _sizes(of: RevisionHeading | Change) -> str:
    return f"{short_count(of.tokens_before):>5} → {short_count(of.tokens_after):<5}"
