"""What a message costs, before calibration."""

import base64
import re
from collections.abc import Iterable

from unabridged.core.model.messages import (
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
AUDIO_CHARACTERS_PER_TOKEN = 1000

_ENCODED = re.compile(r"[A-Za-z0-9+/=_-]{200,}")
# How PNG, JPEG, GIF, WebP or WAV, and PDF begin in base64.
_IMAGE_OPENINGS, _PDF_OPENING = ("iVBORw0KGg", "/9j/", "R0lGOD", "UklGR"), "JVBERi"


def part_tokens(part: Part, count: TokenCounter) -> int:
    match part:
        case Text():
            return count(part.text)
        case Call():
            return count(f"{part.id} {part.name} {part.arguments}") + FRAME_TOKENS
        case Media(kind="image"):
            return IMAGE_TOKENS
        case Media(kind="audio"):
            return max(IMAGE_TOKENS, len(part.source) // AUDIO_CHARACTERS_PER_TOKEN)
        case Media():
            return _file_tokens(part.source.rpartition(",")[2])
        case Opaque():
            encoded = sum(map(_encoded_tokens, _ENCODED.findall(part.json)))
            return count(_ENCODED.sub("", part.json)) + encoded


def _encoded_tokens(data: str) -> int:
    """A generated image, a video frame or a fetched file is not counted by its length."""
    if data.startswith(_IMAGE_OPENINGS):
        return IMAGE_TOKENS
    if data.startswith(_PDF_OPENING):
        return _file_tokens(data)
    return len(data) // ENCRYPTED_CHARACTERS_PER_TOKEN


def _file_tokens(data: str) -> int:
    """By pages, unless it is no PDF or its page objects are compressed."""
    try:
        pages = len(re.findall(rb"/Type\s?/Page\b", base64.b64decode(data)))
    except ValueError:
        pages = 0
    return pages * PAGE_TOKENS or max(IMAGE_TOKENS, len(data) // FILE_CHARACTERS_PER_TOKEN)


def thinking_tokens(thinking: Iterable[Thinking], count: TokenCounter) -> int:
    # A signature holds the whole reasoning where the visible text is a summary or empty.
    return sum(
        max(count(block.text), len(block.signature) // ENCRYPTED_CHARACTERS_PER_TOKEN)
        for block in thinking
    )


def message_tokens(message: Message, count: TokenCounter) -> int:
    parts = sum(part_tokens(part, count) for part in message.parts)
    beside = count(message.call_id + message.refusal)
    return FRAME_TOKENS + beside + parts + thinking_tokens(message.thinking, count)
