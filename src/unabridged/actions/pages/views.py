"""Part of a view, made by the core's rules from a store, with texts read only when shown."""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import cast

from unabridged.actions.caller import Caller
from unabridged.core.editing.blocks import shown_parts
from unabridged.core.model.messages import Message, Role, part_text
from unabridged.core.model.notes import (
    inside,
    role_of_note,
)
from unabridged.core.model.view import (
    Keep,
    Logged,
    Note,
    Recipe,
    Shown,
    View,
    as_first_sent,
    follow,
)
from unabridged.recall.originals import read_body
from unabridged.store import Store


def read_view(
    store: Store, session: str, recipe: Recipe, later: Sequence[int], revision: int
) -> View:
    """Any steps of a revision's recipe, then any of the messages that came after it."""
    kept = [step for step in recipe if isinstance(step, Keep)]
    patched = {step.number for step in kept if step.patch}
    history = _read_logged(store, session, [*(step.number for step in kept), *later], patched)
    return follow(recipe, history[: len(kept)]) + as_first_sent(history[len(kept) :], revision)


def _read_logged(
    store: Store, session: str, numbers: Sequence[int], patched: Container[int]
) -> list[Logged]:
    """A message comes without its parts, unless they must show whether a patch binds to it."""
    headings = store.outline.headings(session, numbers)
    history = []
    for position, number in enumerate(numbers):
        heading = headings[number]
        message, patch = Message(cast(Role, heading.role)), heading.patch
        if patch or number in patched:
            message, _ = read_body(store, session, number, heading.variant)
        history.append(
            Logged(
                position,
                message,
                identity=f"m{number}",
                key="" if heading.is_aside else f"m{number}",
                number=number,
                variant=heading.variant,
                tokens=heading.tokens,
                bound_tokens=heading.bound_tokens,
                made_under=heading.made_under,
                patch=patch if patch and patch.binds == message.content_hash else None,
                notice=heading.notice,
            )
        )
    return history


def role_of(entry: Shown | Note) -> str:
    return entry.logged.message.role if isinstance(entry, Shown) else role_of_note(entry)


def read_text(caller: Caller, session: str, entry: Shown | Note) -> str:
    """What the model is sent."""
    if isinstance(entry, Note):
        return caller.shown(inside(entry) or entry.text)
    logged = entry.logged
    if not logged.message.parts:
        message, _ = read_body(caller.store, session, logged.number, logged.variant)
        entry = replace(entry, logged=replace(logged, message=message))
    texts = [*map(part_text, shown_parts(entry).values()), entry.notice_text]
    return caller.shown("\n".join(filter(None, texts)))
