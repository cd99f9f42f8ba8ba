"""Which user-role text a human typed, and which the host put there."""

from unabridged.core.messages import Message, Text

_SUMMARIES = (
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
    "The conversation history before this point was compacted",
    "<conversation-checkpoint>",
    "What did we do so far?",
)


def _texts(message: Message) -> list[str]:
    return [part.text.strip() for part in message.parts if isinstance(part, Text)]


def is_injected(text: str) -> bool:
    return text.lstrip().startswith(("<", "# AGENTS.md instructions", *_SUMMARIES))


def is_human_turn(message: Message) -> bool:
    return message.role == "user" and any(t and not is_injected(t) for t in _texts(message))


def is_host_summary(message: Message) -> bool:
    return message.role == "user" and any(t.startswith(_SUMMARIES) for t in _texts(message))


def is_cleared(message: Message) -> bool:
    return message.role == "tool" and message.text == "[Old tool result content cleared]"
