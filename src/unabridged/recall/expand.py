"""The original text behind an address."""

import re
from typing import NamedTuple

from unabridged.core.model.messages import Json, full_text
from unabridged.recall.addresses import Address, RecallError, parse_address
from unabridged.recall.describe import (
    check_message,
    find_annotation,
    find_revision,
    find_summary,
    messages_between,
    revision_text,
)
from unabridged.recall.originals import read_message
from unabridged.store import Store
from unabridged.store.log import Log

# Hosts cut a longer result: Pi at 20 KB, OpenCode at 2,000 lines.
PAGE_BYTES, PAGE_LINES = 12_000, 1_500

_RANGE = re.compile(r"(\d{1,9})(?: ?(?:-|–|\.\.) ?(\d{1,9}))?")


class Lines(NamedTuple):
    """Which lines of a text were taken. They count from 1."""

    first: int
    last: int
    total: int


def original(store: Store, log: Log, address: Address) -> tuple[str, list[Json]]:
    """One message exactly, or several under their addresses; and their items as they were sent."""
    if address.kind == "r":
        return revision_text(find_revision(log, address.number)), []
    if address.kind == "a":
        annotation = find_annotation(log, address.number)
        if not annotation.source:
            return annotation.text or annotation.entry(), []
        address = parse_address(annotation.source)
    if address.kind == "m" and not address.last:
        check_message(log, address)
        message, items = read_message(store, log, address.number, address.variant)
        return full_text(message), items
    first, last = address.number, address.last
    if address.kind == "s":
        summary = find_summary(log, address.number)
        first, last = summary.first, summary.last
        if summary.is_handover:
            return f"[The agent's handover of m{first}-m{last}]\n{summary.written}", []
    sections, wire = [], []
    for number in messages_between(log, first, last):
        message, items = read_message(store, log, number)
        tools = log.messages[number].tools.split() if message.role == "tool" else []
        sections.append(
            f"--- {' '.join([f'm{number}', message.role, *tools])}\n{full_text(message)}"
        )
        wire += items
    return "\n".join(sections), wire


def lines_of(text: str, wanted: str) -> tuple[str, Lines]:
    """The lines that `wanted` names, as `40-60` or `40`. A range may run past the end."""
    match = _RANGE.fullmatch(wanted.strip())
    if not match or not int(match[1]):
        raise RecallError(f"lines takes a range such as 40-60, counted from 1, not {wanted!r}")
    first, last = int(match[1]), int(match[2] or match[1])
    if last < first:
        raise RecallError(f"the range {wanted.strip()} runs backwards")
    # Only a line feed ends a line, as in grep and sed.
    lines = re.findall(r"[^\n]*\n|[^\n]+", text) or [""]
    if first > len(lines):
        raise RecallError(f"there is no line {first}; the last is {len(lines)}")
    return "".join(lines[first - 1 : last]), Lines(first, min(last, len(lines)), len(lines))


def page_of(text: str, page: int) -> tuple[str, int]:
    """One page, and how many there are. Pages joined in order give the text back."""
    starts = [0]
    while starts[-1] < len(text) or len(starts) == 1:
        piece = text[starts[-1] : starts[-1] + PAGE_BYTES]
        while (size := len(piece.encode("utf-8", "surrogatepass"))) > PAGE_BYTES:
            piece = piece[: len(piece) * PAGE_BYTES // size]
        if piece.count("\n") > PAGE_LINES:
            piece = piece.removesuffix(piece.split("\n", PAGE_LINES)[-1])
        starts.append(starts[-1] + len(piece))
    if not 1 <= page < len(starts):
        raise RecallError(f"there is no page {page}; the last is {len(starts) - 1}")
    return text[starts[page - 1] : starts[page]], len(starts) - 1
