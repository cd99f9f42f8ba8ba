"""A view as a recipe, whose messages are read only when a page shows them."""

from collections.abc import Sequence

from unabridged.actions.action import Caller
from unabridged.core.model.messages import part_text
from unabridged.core.model.notes import NOTE, NOTICE, RECENT_STEPS, USERS_WORDS, inside, tag_of
from unabridged.core.model.view import Keep, Note
from unabridged.recall.originals import read_body
from unabridged.store.outline import Heading

_NOTE_ROLES = {NOTE: "note", NOTICE: "notice", RECENT_STEPS: "recent", USERS_WORDS: "quotes"}


def as_first_sent(
    caller: Caller, session: str, numbers: Sequence[int], revision: int
) -> list[Keep]:
    """Messages that came after a revision, as its view holds them."""
    headings = caller.store.outline.headings(session, numbers)
    return [Keep(n, headings[n].patch, headings[n].made_under == revision) for n in numbers]


def tokens_of(step: Keep | Note, headings: dict[int, Heading]) -> int:
    if isinstance(step, Note):
        return step.tokens
    heading = headings[step.number]
    saved = sum(patch.saves for patch in (step.patch, step.notice and heading.notice) if patch)
    return heading.tokens - saved - (0 if step.thinking else heading.bound_tokens)


def role_of(step: Keep | Note, headings: dict[int, Heading]) -> str:
    if isinstance(step, Note):
        tag = tag_of(step)
        return _NOTE_ROLES.get(tag, tag) or "note"
    return headings[step.number].role


def text_of(caller: Caller, session: str, step: Keep | Note, headings: dict[int, Heading]) -> str:
    """What the model is sent."""
    if isinstance(step, Note):
        return caller.shown(inside(step) or step.text)
    heading = headings[step.number]
    message, _ = read_body(caller.store, session, step.number, heading.variant)
    texts = dict(enumerate(map(part_text, message.parts)))
    if step.patch and step.patch.binds == message.content_hash:
        texts |= step.patch.texts
    notice = heading.notice.texts[0] if heading.notice and step.notice else ""
    return caller.shown("\n".join(filter(None, [*texts.values(), notice])))
