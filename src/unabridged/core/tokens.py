"""What a message costs, before calibration."""

import base64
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
PAGE_TOKENS = 2500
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
            by_size = len(part.source) // FILE_CHARACTERS_PER_TOKEN
            return _pages(part.source) * PAGE_TOKENS or max(IMAGE_TOKENS, by_size)
        case Opaque():
            readable = _ENCRYPTED.sub("", part.json)
            hidden = len(part.json) - len(readable)
            return count(readable) + hidden // ENCRYPTED_CHARACTERS_PER_TOKEN


def _pages(source: str) -> int:
    """Of a PDF given as a data URL. Zero where its page objects are compressed."""
    try:
        return len(re.findall(rb"/Type\s?/Page\b", base64.b64decode(source.partition(",")[2])))
    except ValueError:
        return 0


def thinking_tokens(thinking: Iterable[Thinking], count: TokenCounter) -> int:
    # A signature holds the whole reasoning where the visible text is a summary or empty.
    return sum(
        max(count(block.text), len(block.signature) // ENCRYPTED_CHARACTERS_PER_TOKEN)
        for block in thinking
    )


def message_tokens(message: Message, count: TokenCounter) -> int:
    parts = sum(part_tokens(part, count) for part in message.parts)
    return FRAME_TOKENS + count(message.call_id) + parts + thinking_tokens(message.thinking, count)
