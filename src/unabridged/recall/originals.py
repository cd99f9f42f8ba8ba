"""Messages as the log holds them, and the latest request put together again from them."""

from unabridged.core.exact_json import read_json
from unabridged.core.model.messages import Json, Message
from unabridged.core.model.view import STALE, Logged
from unabridged.store import Store
from unabridged.store.log import Log
from unabridged.wire import FORMATS


def read_body(store: Store, session: str, number: int, variant: int) -> tuple[Message, list[Json]]:
    """A message, and its items as they were sent."""
    content = store.content(session, number, variant)
    if content is None:
        raise LookupError(f"the store lacks message m{number} of session {session}")
    items = read_json(content.wire)
    return FORMATS[content.protocol].read_stored(items), items


def read_message(
    store: Store, log: Log, number: int, variant: int = 0
) -> tuple[Message, list[Json]]:
    """With no variant, the one that the live branch saw."""
    return read_body(store, log.session.id, number, variant or log.body(number).variant)


def last_request(store: Store, log: Log) -> list[Logged]:
    turn = log.session.last_turn
    # A message can have an identity in each epoch; only those that revisions end at matter here.
    tips = {
        log.identities[revision.tip]: revision.tip
        for revision in log.revisions
        if revision.number <= turn.revision
    }
    history = []
    for position, number in enumerate(turn.numbers):
        body = log.body(number) if number in log.session.reruns else log.bodies[number][-1]
        message, _ = read_body(store, log.session.id, number, body.variant)
        history.append(
            Logged(
                position,
                message,
                tips.get(number, f"m{number}"),
                log.messages[number].key,
                number,
                body.variant,
                body.tokens,
                body.bound_tokens,
                STALE
                if number <= log.session.system_section.since and body.bound_tokens
                else body.made_under,
                log.patches.get((number, message.content_hash)),
                log.patches.get((number, "")),
                turn.request.keeps_thinking,
                turn.request.binds_thinking,
            )
        )
    return history
