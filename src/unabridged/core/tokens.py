"""What a message costs, before calibration."""

import re
from collections.abc import Iterable

from unabridged.core.messages import (
    Call,
    Media,
    Message,
    Opaque,
    Part,
    Text,
    Thinking,
    TokenCounter,
)

FRAME_TOKENS = 4
IMAGE_TOKENS = 1600
# Guesses, which the provider's reported usage then corrects.
ENCRYPTED_CHARACTERS_PER_TOKEN = 5
FILE_CHARACTERS_PER_TOKEN = 40

_ENCRYPTED = re.compile(r"[A-Za-z0-9+/=_-]{200,}")


def part_tokens(part: Part, count: TokenCounter) -> int:
    match part:
        case Text():
            return count(part.text)
        case Call():
            return count(f"{part.id} {part.name} {part.arguments}") + FRAME_TOKENS
        case Media(kind="image"):
            return IMAGE_TOKENS
        case Media():
            return max(IMAGE_TOKENS, len(part.source) // FILE_CHARACTERS_PER_TOKEN)
        case Opaque():
            readable = _ENCRYPTED.sub("", part.json)
            hidden = len(part.json) - len(readable)
            return count(readable) + hidden // ENCRYPTED_CHARACTERS_PER_TOKEN


def thinking_tokens(thinking: Iterable[Thinking], count: TokenCounter) -> int:
    # A signature holds the whole reasoning where the visible text is a summary or empty.
    return sum(
        max(count(block.text), len(block.signature) // ENCRYPTED_CHARACTERS_PER_TOKEN)
        for block in thinking
    )


def message_tokens(message: Message, count: TokenCounter) -> int:
    parts = sum(part_tokens(part, count) for part in message.parts)
    return FRAME_TOKENS + count(message.call_id) + parts + thinking_tokens(message.thinking, count)
