"""What an address is, or what the view holds, without the full text."""

import re
from collections.abc import Callable

from unabridged.core.editing.annotations import Annotation
from unabridged.core.editing.blocks import outline
from unabridged.core.model.messages import full_text
from unabridged.core.model.notes import (
    NOTE,
    inside,
    role_of_note,
    tag_of,
)
from unabridged.core.model.view import Note, Revision, Shown, make_view, message_address
from unabridged.core.summaries.tree import Summary, roots
from unabridged.core.text import preview
from unabridged.recall.addresses import Address, RecallError
from unabridged.recall.descriptions import (
    AnnotationDescription,
    Description,
    MessageDescription,
    MessagePreview,
    RangeDescription,
    RevisionDescription,
    Span,
    SummaryDescription,
    ViewDescription,
    ViewEntry,
)
from unabridged.recall.grep import covering_summary
from unabridged.recall.originals import last_request, read_message
from unabridged.store import Store
from unabridged.store.log import Log

Mask = Callable[[str], str]
_MEMORY = r"</project-(rules|briefing)>"


def describe_view(store: Store, log: Log, mask: Mask) -> ViewDescription:
    turn = log.session.last_turn
    branch = log.live_branch()
    entries = []
    view = make_view(last_request(store, log), log.revision(turn.revision))
    names = {id(block.entry): block.name for block in outline(view, 0).blocks}
    for entry in view:
        if isinstance(entry, Shown):
            message = entry.logged.message
            address, role, text = entry.logged.address, str(message.role), full_text(message)
        else:
            address = names[id(entry)] if tag_of(entry) == NOTE else f"r{turn.revision}"
            role, text = role_of_note(entry), inside(entry)
        shortened = isinstance(entry, Shown) and entry.patch is not None
        added = re.findall(_MEMORY, entry.notice_text) if isinstance(entry, Shown) else []
        marks = "".join(f"[with the {name}] " for name in added)
        entries.append(
            ViewEntry(address, role, entry.tokens, marks + preview(mask(text)), shortened)
        )
    return ViewDescription(
        session=log.session.id,
        revision=turn.revision,
        tokens=turn.best_count,
        budget=turn.budget,
        overhead=turn.conditions.overhead,
        summaries=[
            _span(summary)
            for summary in [
                *roots(log.summaries_on(branch)),
                *log.handovers_on(branch),
            ]
        ],
        messages=entries,
    )


def describe(store: Store, log: Log, address: Address, mask: Mask) -> Description:
    if address.kind == "s":
        return _summary(log, find_summary(log, address.number), mask)
    if address.kind == "r":
        return _revision(find_revision(log, address.number), mask)
    if address.kind == "a":
        return AnnotationDescription(mask(find_annotation(log, address.number).entry()))
    if address.last:
        numbers = messages_between(log, address.number, address.last)
        return RangeDescription([_preview(store, log, number, 0, mask) for number in numbers])
    check_message(log, address)
    row, notice = log.messages[address.number], log.patches.get((address.number, ""))
    return MessageDescription(
        **vars(_preview(store, log, address.number, address.variant, mask)),
        tools=row.tools.split(),
        time=row.created,
        parent=f"m{row.parent}" if row.parent else None,
        summary=covering_summary(log, row.number),
        variants=len(log.bodies[row.number]),
        provisional=bool(row.provisional),
        abandoned=row.number not in log.branch(log.session.tip)
        or log.is_other_run(row.number, address.variant),
        added=mask(notice.texts[0]) if notice else None,
    )


def _preview(store: Store, log: Log, number: int, variant: int, mask: Mask) -> MessagePreview:
    variant = variant or log.body(number).variant
    message, _ = read_message(store, log, number, variant)
    text = full_text(message)
    return MessagePreview(
        address=message_address(number, variant, log.body(number).variant),
        role=message.role,
        tokens=log.bodies[number][variant - 1].tokens,
        characters=len(text),
        preview=preview(mask(text), 200),
    )


def _span(summary: Summary) -> Span:
    return Span(f"s{summary.number}", f"m{summary.first}", f"m{summary.last}")


def _summary(log: Log, summary: Summary, mask: Mask) -> SummaryDescription:
    parents = (each for each in reversed(log.summaries) if summary.number in each.children)
    return SummaryDescription(
        **vars(_span(summary)),
        depth=summary.depth,
        quality=summary.quality,
        parent=next((f"s{parent.number}" for parent in parents), None),
        children=[f"s{child}" for child in summary.children],
        text=mask(summary.text),
        written=mask(summary.written) or None,
        score=summary.score if summary.written else None,
    )


def _revision(revision: Revision, mask: Mask) -> RevisionDescription:
    return RevisionDescription(
        address=f"r{revision.number}",
        author=revision.author,
        reason=revision.reason,
        tokens_before=revision.tokens_before,
        tokens_after=revision.tokens_after,
        text=mask(revision_text(revision)),
    )


def revision_text(revision: Revision) -> str:
    return "\n".join(step.text for step in revision.recipe if isinstance(step, Note))


def check_message(log: Log, address: Address) -> None:
    if address.number not in log.messages:
        raise _missing(log, f"m{address.number}", f"its newest is m{log.newest}")
    variants = len(log.bodies[address.number])
    if address.variant > variants:
        raise _missing(
            log, f"m{address.number}.{address.variant}", f"its variants end at {variants}"
        )


def messages_between(log: Log, first: int, last: int) -> list[int]:
    """Along the branch that ends at `last`, so that no abandoned message is mixed in."""
    end = max((number for number in log.messages if first <= number <= last), default=0)
    if not end:
        raise _missing(log, f"m{first}-m{last}", f"its newest is m{log.newest}")
    return [number for number in log.branch(end) if first <= number <= last]


def find_summary(log: Log, number: int) -> Summary:
    for summary in log.summaries:
        if summary.number == number:
            return summary
    newest = (
        f"its newest is s{log.summaries[-1].number}" if log.summaries else "it has no summary yet"
    )
    raise _missing(log, f"s{number}", newest)


def find_revision(log: Log, number: int) -> Revision:
    if revision := log.revision(number):
        return revision
    newest = (
        f"its newest is r{log.revisions[-1].number}" if log.revisions else "it has no revision yet"
    )
    raise _missing(log, f"r{number}", newest)


def find_annotation(log: Log, number: int) -> Annotation:
    for annotation in log.annotations:
        if annotation.number == number:
            return annotation
    raise _missing(log, f"a{number}", "annotate lists those that it has")


def _missing(log: Log, address: str, hint: str) -> RecallError:
    return RecallError(f"session {log.session.id} has no {address}; {hint}")
