"""Writing small session files, and reading the result at a glance."""

import json
import re
from pathlib import Path

from unabridged.core.model.messages import Text, full_text
from unabridged.transcripts import read_transcript


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def read_bytes(data):
    """Every test runs in a folder of its own."""
    path = Path("session")
    path.write_bytes(data)
    return read_transcript(path)


def read_lines(*records):
    return read_bytes(lines(records).encode())


def read_document(document):
    return read_bytes(json.dumps(document, indent=2).encode())


def messages(transcript):
    return [record.message for record in transcript.records]


def outline(transcript):
    return [f"{message.role}: {full_text(message)}" for message in messages(transcript)]


def text(words):
    return {"type": "text", "text": words}


def reminder(words):
    return f"<system-reminder>\n{words}\n</system-reminder>"


def observation(words):
    return f"<observation>\n{words}\n</observation>"


def assert_sendable(transcript):
    history = messages(transcript)
    waiting, ids, previous = set(), set(), None
    for message in history:
        assert all(part.text.strip() for part in message.parts if isinstance(part, Text))
        if message.role == "tool":
            assert message.call_id in waiting
            assert message.parts or not message.is_error
            waiting.remove(message.call_id)
        else:
            assert message.parts
            assert not waiting
            assert not message.role == previous == "assistant"
        for call in message.calls:
            assert re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call.id)
            assert call.id not in ids
            ids.add(call.id)
            waiting.add(call.id)
        previous = message.role
    assert not waiting or previous == "assistant"
    roles = [message.role for message in history[:-1] if message.role != "system"]
    assert roles[:1] in ([], ["user"])
    for compaction in transcript.compactions:
        assert 0 <= compaction.kept_from <= compaction.position <= len(history)
