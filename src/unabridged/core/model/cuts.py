"""Where a history may be cut, and what must survive the cut."""

from collections.abc import Sequence
from itertools import accumulate

from unabridged.core.model.messages import Message, Opaque

INSTRUCTION = "instruction:"
"""In `Message.carries`, the prefix for a system message's prose, which may go if room is short."""


def head_length(messages: Sequence[Message]) -> int:
    """Up to the first reply to the user. A greeting or a compaction item is no such reply."""
    opening = next((at for at, each in enumerate(messages) if each.role == "user"), 0)
    if any(message.role == "tool" for message in messages[:opening]):
        opening = 0
    replies = (at for at in range(opening, len(messages)) if messages[at].role == "assistant")
    return next(replies, len(messages))


def safe_cuts(messages: Sequence[Message]) -> list[int]:
    """The positions at which a step begins and nothing later depends on anything earlier."""
    made: dict[str, int] = {}
    last_answer = list(range(len(messages)))
    for position, message in enumerate(messages):
        opaque = [part for part in message.parts if isinstance(part, Opaque)]
        ids = [call.id for call in message.calls] + [part.id for part in opaque]
        made |= dict.fromkeys(filter(None, ids), position)
        callers = [call.caller for call in message.calls]
        for answered in (message.call_id, *callers, *(part.answers for part in opaque)):
            last_answer[made.get(answered, position)] = position
    # reach[p] is the position of the last message that answers a call made before p.
    reach = list(accumulate(last_answer, max, initial=-1))
    return [
        position
        for position, message in enumerate(messages)
        if message.role == "assistant"
        and reach[position] < position
        # A provider reads neighbouring assistant messages as one.
        and (position == 0 or messages[position - 1].role != "assistant")
    ]


def carriers(messages: Sequence[Message], head: int, cut: int) -> list[int]:
    """The messages between head and cut that must stay.

    Each is the last to set some live state, to a value that the head does not give it.
    """
    latest: dict[str, int] = {}
    opening: dict[str, str] = {}
    for position, message in enumerate(messages[:cut]):
        for name in message.carries:
            latest[name] = position
            if position < head:
                opening[name] = message.body_hash
    changed = {at for name, at in latest.items() if opening.get(name) != messages[at].body_hash}
    return sorted(changed)


def step_around(messages: Sequence[Message], cuts: Sequence[int], position: int) -> range:
    """The step that holds `position`, without the user's messages that follow it."""
    start = max((cut for cut in cuts if cut <= position), default=position)
    end = min((cut for cut in cuts if cut > position), default=len(messages))
    while end - 1 > position and messages[end - 1].role in ("user", "system"):
        end -= 1
    return range(start, end)
