"""Which logged message a resent message is.

An identity chains the parent's identity with the message's own key, and the key leaves out all
that hosts change afterwards. Identities are stored: a change to these rules needs a new VERSION
and a migration.
"""

from collections.abc import Iterable

from unabridged.core.model.messages import Call, Message, Text, stable_hash

VERSION = "1"
_RANDOM_ID = 20
_PIECE = 2**16


def own_key(message: Message) -> str:
    """Empty for an aside: a system message or a bare reminder, which is no link in the chain."""
    if message.role == "system":
        return ""
    if message.role == "tool":
        return stable_hash("tool", message.call_id)
    if message.role == "assistant":
        calls = (field for call in message.calls for field in _call_key(call))
        return stable_hash("assistant", _without_spaces(message.text), *calls)
    words = _without_spaces(_without_reminders(message.text))
    if not words and message.text.strip() and all(isinstance(p, Text) for p in message.parts):
        return ""
    return stable_hash("user", words)


def _without_spaces(text: str) -> str:
    """Piece by piece, since a list of all its words takes fifteen times the text's memory."""
    return "".join("".join(text[at : at + _PIECE].split()) for at in range(0, len(text), _PIECE))


def is_unique(call: Call) -> bool:
    """Hosted providers draw long random ids. Other servers count, and so use `call_0` again."""
    return len(call.id) >= _RANDOM_ID and ":" not in call.id


def _call_key(call: Call) -> tuple[str, ...]:
    """An id such as `call_0` is not unique, so the arguments' text is part of its key.

    Flags and nulls are left out, since hosts add them.
    """
    if is_unique(call):
        return (call.id,)
    values = call.fields.values() if call.arguments.lstrip().startswith("{") else [call.arguments]
    return call.id, *sorted(value.strip() for value in values if isinstance(value, str))


def has_unkeyed_arguments(message: Message) -> bool:
    """Whether a reply with the same key could make other calls."""
    counted = (call for call in message.calls if not is_unique(call))
    return any(not isinstance(value, str) for call in counted for value in call.fields.values())


def identities(keys: Iterable[str], epoch: str = "", after: str = "") -> list[str]:
    """A message with no key (an aside) is known by its place after its parent.

    So a reworded aside is a variant of the same message.
    """
    parent, _, place = (after or stable_hash(VERSION, epoch)).partition("+")
    asides = int(place or 0)
    chain = []
    for key in keys:
        if key:
            parent, asides = chain_on(parent, key), 0
            chain.append(parent)
        else:
            asides += 1
            chain.append(f"{parent}+{asides}")
    return chain


def chain_on(parent: str, key: str) -> str:
    return stable_hash(parent, key)


def _without_reminders(text: str) -> str:
    # Gemini CLI opens its first message with this, and writes it anew at every start.
    if text.startswith("<session_context>\n"):
        text = text.split("</session_context>", 1)[-1]
    first, *rest = text.split("<system-reminder>")
    return first + "".join(piece.split("</system-reminder>", 1)[-1] for piece in rest)
