"""The original text behind an address."""

from unabridged.core.messages import Json, full_text
from unabridged.recall.addresses import Address, RecallError
from unabridged.recall.describe import (
    check_message,
    find_revision,
    find_summary,
    messages_between,
    revision_text,
)
from unabridged.recall.originals import read_body
from unabridged.store import Store
from unabridged.store.log import Log


def original(store: Store, log: Log, address: Address) -> tuple[str, list[Json]]:
    """One message exactly, or several under their addresses; and their items as they were sent."""
    session = log.session.id
    if address.kind == "r":
        return revision_text(find_revision(log, address.number)), []
    if address.kind == "m" and not address.last:
        check_message(log, address)
        message, items = read_body(store, session, address.number, address.variant)
        return full_text(message), items
    first, last = address.number, address.last
    if address.kind == "s":
        summary = find_summary(log, address.number)
        first, last = summary.first, summary.last
    sections, wire = [], []
    for number in messages_between(log, first, last):
        message, items = read_body(store, session, number)
        tools = log.messages[number].tools.split() if message.role == "tool" else []
        sections.append(
            f"--- {' '.join([f'm{number}', message.role, *tools])}\n{full_text(message)}"
        )
        wire += items
    return "\n".join(sections), wire


def page_of(text: str, page: int, size: int) -> tuple[str, int]:
    """One page, and how many there are. Pages joined in order give the text back."""
    pages = max(-(-len(text) // size), 1)
    if not 1 <= page <= pages:
        raise RecallError(f"there is no page {page}; the last is {pages}")
    return text[(page - 1) * size : page * size], pages
