"""What Chat Completions and Responses have in common."""

from typing import Any

from unabridged.core.model.messages import Json, Media, Text
from unabridged.core.model.usage import Usage
from unabridged.wire.format import EntryBuilder, Place, canonical, opaque, string


def read_content(builder: EntryBuilder, content: Any, place: Place) -> None:
    if isinstance(content, str):
        if content:
            builder.add(Text(content), place)
        return
    for index, block in enumerate(content or ()):
        here = (*place, index)
        match block.get("type"):
            case "text" | "input_text" | "output_text":
                builder.add(Text(string(block["text"])), (*here, "text"))
            case "image_url" | "input_image" | "computer_screenshot":
                url = block.get("image_url") or block.get("file_id")
                source = url["url"] if isinstance(url, dict) else url
                builder.add(Media("image", string(source)), here)
            case "file" | "input_file":
                file = block.get("file") or block
                source = file.get("file_data") or file.get("file_url") or file.get("file_id")
                builder.add(Media("document", string(source)), here)
            case "input_audio":
                builder.add(Media("audio", canonical(block.get("input_audio"))), here)
            case _:
                builder.add(opaque(block, is_content=True), here)


def read_usage(usage: Json, input_key: str, output_key: str) -> Usage:
    details = usage.get(f"{input_key}_details") or {}
    return Usage(
        usage.get(input_key) or 0,
        details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        details.get("cache_write_tokens") or 0,
        usage.get(output_key) or 0,
    )
