"""Content blocks. Hosts spell them alike and their spellings do not clash, so one reader serves."""

import re

from unabridged.core.exact_json import write_json
from unabridged.core.model.messages import (
    Call,
    Json,
    Media,
    Message,
    Opaque,
    Part,
    Role,
    Text,
    Thinking,
    value_text,
)
from unabridged.dialects.words import is_injected
from unabridged.transcripts.shapes import dig, need_list, need_object, need_string, string

_OPENING_TAG = re.compile(r"\s*<[A-Za-z][\w-]*[ >]")
_MEDIA = ("image", "image_url", "input_image", "document", "file", "input_file", "input_audio")


def message(role: Role, content: object) -> Message:
    """From a string or a list of blocks."""
    if isinstance(content, str):
        return Message(role, (Text(content),))
    blocks = [_block(need_object(block), role) for block in need_list(content)]
    return Message(
        role,
        tuple(block for block in blocks if not isinstance(block, Thinking)),
        tuple(block for block in blocks if isinstance(block, Thinking)),
    )


def messages(role: Role, content: object) -> list[Message]:
    """As `message`, with each tool result that is packed in the content as a message of its own."""
    if role != "user" or not isinstance(content, list):
        return [message(role, content)]
    results = [
        result(string(block, "tool_use_id"), block.get("content"), block.get("is_error"))
        for block in content
        if dig(block, "type") == "tool_result"
    ]
    rest = [block for block in content if dig(block, "type") != "tool_result"]
    return [*results, message(role, rest)] if rest or not results else results


def result(call_id: str, output: object, is_error: object = False) -> Message:
    """Output that is neither text nor blocks is a tool's own data, and is kept as JSON."""
    if output is None:
        output = []
    elif not isinstance(output, list) or not all(string(block, "type") for block in output):
        output = value_text(output)
    return Message("tool", message("tool", output).parts, call_id=call_id, is_error=bool(is_error))


def call(call_id: object, name: object, arguments: object) -> Call:
    text = "{}" if arguments is None else value_text(arguments)
    return Call(string(call_id), need_string(name), text)


def opaque(block: Json) -> Opaque:
    return Opaque(need_string(block.get("type")), write_json(block))


def merged(first: Message, second: Message) -> Message:
    return Message(first.role, first.parts + second.parts, first.thinking + second.thinking)


def as_reminder(original: Message) -> Message:
    """Marks user-role text that the file says no human wrote."""
    return _wrapped(original, "system-reminder", unless_marked=True)


def as_observation(original: Message) -> Message:
    """Marks a tool's output that has to travel in the user's role."""
    return _wrapped(original, "observation", unless_marked=False)


def _wrapped(original: Message, tag: str, unless_marked: bool) -> Message:
    def wrap(part: Part) -> Part:
        if not isinstance(part, Text) or not part.text.strip():
            return part
        # A skill's text may open with any tag, so only one of the host's own tags counts as a mark.
        if unless_marked and _OPENING_TAG.match(part.text) and is_injected(part.text):
            return part
        return Text(f"<{tag}>\n{part.text}\n</{tag}>")

    return Message("user", tuple(map(wrap, original.parts)))


def _block(block: Json, role: Role) -> Part | Thinking:
    match block.get("type"):
        case "text" | "input_text" | "output_text" | "summary_text" | "reasoning_text":
            return Text(need_string(block.get("text")))
        case "refusal":
            return Text(need_string(block.get("refusal")))
        case "thinking":
            signature = string(block, "signature") or string(block, "thinkingSignature")
            return Thinking(string(block, "thinking"), signature)
        case "redacted_thinking":
            return Thinking("", string(block, "data"))
        case "tool_use" | "toolCall" if role == "assistant":
            arguments = block.get("input", block.get("arguments"))
            return call(block.get("id"), block.get("name"), arguments)
        case kind if kind in _MEDIA:
            return _media(block) or opaque(block)
    return opaque(block)


def _media(block: Json) -> Media | None:
    kind = block["type"]
    # Anthropic nests the fields under `source`, Chat Completions under the block's type.
    fields = block
    if isinstance(nested := block.get(kind, block.get("source")), dict):
        fields = {**block, **nested}
    mime = _first(fields, "media_type", "mimeType", "mime")
    if kind == "input_audio":
        mime = f"audio/{string(fields, 'format')}"
    source = _first(fields, "url", "uri", "image_url", "file_data", "file_url", "file_id")
    if (data := string(fields, "data")) and fields["type"] != "text":
        source = f"data:{mime};base64,{data}"
    if not source:
        return None
    return Media("image", source) if "image" in kind else Media.of_type(mime, source)


def _first(fields: Json, *keys: str) -> str:
    return next(filter(None, (string(fields, key) for key in keys)), "")
