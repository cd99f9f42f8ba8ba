"""The requests that a host would have sent for a saved session."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from unabridged.core.exact_json import read_json
from unabridged.core.model.messages import Call, Json, Media, Message, Opaque, Part, Text
from unabridged.transcripts.model import Transcript
from unabridged.wire.format import Entry, encode
from unabridged.wire.routes import turn_route

# The one protocol with a place for everything that transcripts hold, error flags included.
ROUTE = turn_route("anthropic")
FILE_ID = "file-"


@dataclass(frozen=True)
class Sent:
    body: bytes
    time: float
    """When the reply came, or zero in a transcript with no times."""


def requests(transcript: Transcript) -> Iterator[Sent]:
    """One before each reply, and one more if the session ends awaiting a reply."""
    items: list[bytes] = []
    time = 0.0
    for record in transcript.records:
        time = max(time, record.time or 0)
        if record.message.role == "assistant" and items:
            yield Sent(_body(transcript, items), time)
        items.append(encode(_item(record.message)))
    if _awaits_reply(transcript):
        yield Sent(_body(transcript, items), time)


def count_requests(transcript: Transcript) -> int:
    replies = sum(record.message.role == "assistant" for record in transcript.records[1:])
    return replies + _awaits_reply(transcript)


def whole_session(transcript: Transcript) -> bytes:
    return _body(transcript, [encode(_item(record.message)) for record in transcript.records])


def id_by_content(transcript: Transcript) -> str:
    """For a file that names no session."""
    return f"{FILE_ID}{hashlib.sha256(whole_session(transcript)).hexdigest()[:8]}"


def entry_of(message: Message) -> Entry:
    """As the engine would read it from such a request."""
    return ROUTE.format.read_any(_item(message))[0]


def _awaits_reply(transcript: Transcript) -> bool:
    return bool(transcript.records) and transcript.records[-1].message.role != "assistant"


def _body(transcript: Transcript, items: list[bytes]) -> bytes:
    return b'{"model":%b,"messages":[%b]}' % (encode(transcript.model), b",".join(items))


def _item(message: Message) -> Json:
    blocks = [_block(part) for part in message.parts]
    if message.role == "tool":
        result = {"tool_use_id": message.call_id, "is_error": message.is_error, "content": blocks}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    thinking = [
        {"type": "thinking", "thinking": block.text, "signature": block.signature}
        for block in message.thinking
    ]
    return {"role": message.role, "content": thinking + blocks}


def _block(part: Part) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Call():
            # No provider sees these requests, so free text can stand where an object belongs.
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case Media():
            kind = "image" if part.kind == "image" else "document"
            return {"type": kind, "source": {"type": "url", "url": part.source}}
        case Opaque():
            return {"type": "saved", "kind": part.kind, "block": read_json(part.json)}
