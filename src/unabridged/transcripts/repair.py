"""From what a host saved to what it could send: a history that every provider accepts."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from unabridged.core.model.messages import Call, Message, Part, Text, part_text
from unabridged.transcripts.content import as_observation, merged
from unabridged.transcripts.model import HostCompaction, Record, Transcript

_ID_LENGTH = 40
_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_-]")


@dataclass
class _Entry:
    source: int
    """Its place in the saved transcript."""
    message: Message
    saved: Record
    """For its time and usage."""
    results: dict[int, Record] = field(default_factory=dict)
    """By the place of their call among the message's parts."""


def sendable(transcript: Transcript, *, keep_ids: bool = False) -> Transcript:
    """Every prefix that ends before an assistant message is valid. No result is invented."""
    entries = _tidied(
        _Entry(index, _without_blanks(record.message), record)
        for index, record in enumerate(transcript.records)
    )
    _open_with_user(entries)
    steps = _paired(entries)
    ids: set[str] | None = None if keep_ids else set()
    settled = _tidied(
        entry for step in steps for entry in _settled(step, ids, awaited=step is entries[-1])
    )
    sources = [entry.source for entry in settled]
    return replace(
        transcript,
        records=[replace(entry.saved, message=entry.message) for entry in settled],
        compactions=[
            HostCompaction(
                bisect_left(sources, old.position), old.summary, bisect_left(sources, old.kept_from)
            )
            for old in transcript.compactions
        ],
        summaries=[
            replace(old, start=bisect_left(sources, old.start), end=bisect_left(sources, old.end))
            for old in transcript.summaries
        ],
    )


def as_resent(transcript: Transcript) -> Transcript:
    """With the messages that the host will send, so that a resumed session finds them."""
    transcript = sendable(transcript, keep_ids=True)
    if transcript.host != "claude-code":
        return transcript
    # Claude Code sends all user-role records between two replies as one message.
    records: list[Record] = []
    open_at = None
    for record in transcript.records:
        if record.message.role == "user" and open_at is not None:
            first = records[open_at]
            records[open_at] = replace(first, message=merged(first.message, record.message))
            continue
        if record.message.role != "system":
            open_at = len(records) if record.message.role == "user" else None
        records.append(record)
    return replace(transcript, records=records, compactions=[])


def _without_blanks(message: Message) -> Message:
    parts = tuple(part for part in message.parts if not isinstance(part, Text) or part.text.strip())
    return message if len(parts) == len(message.parts) else replace(message, parts=parts)


def _tidied(entries: Iterable[_Entry]) -> list[_Entry]:
    """Without empty messages, and with neighbouring replies as one."""
    kept: list[_Entry] = []
    for entry in entries:
        if not entry.message.parts and entry.message.role != "tool":
            continue
        if kept and kept[-1].message.role == entry.message.role == "assistant":
            kept[-1].message = merged(kept[-1].message, entry.message)
            if entry.saved.usage:
                kept[-1].saved = replace(entry.saved, time=kept[-1].saved.time)
        else:
            kept.append(entry)
    return kept


def _open_with_user(entries: list[_Entry]) -> None:
    """A history must open with the user, so an opening reply is quoted, unless it is last."""
    for entry in entries[:-1]:
        if entry.message.role == "assistant":
            quoted = tuple(Text(part_text(part)) for part in entry.message.parts)
            entry.message = as_observation(Message("user", quoted))
        if entry.message.role != "system" and entry.message.parts:
            return


def _paired(entries: list[_Entry]) -> list[_Entry]:
    """Moves each result into the entry of its call. Ids get reused, so the latest call wins."""
    unanswered: dict[str, list[tuple[_Entry, int]]] = {}
    steps = []
    for entry in entries:
        message = entry.message
        if message.role == "tool":
            if waiting := unanswered.get(message.call_id):
                caller, place = waiting.pop()
                caller.results[place] = replace(entry.saved, message=message)
                continue
            entry.message = as_observation(message)
        for place, part in reversed(list(enumerate(message.parts))):
            if isinstance(part, Call):
                unanswered.setdefault(part.id, []).append((entry, place))
        steps.append(entry)
    return steps


def _settled(step: _Entry, ids: set[str] | None, awaited: bool) -> list[_Entry]:
    """A message and its results. Only calls that end the file can still be answered."""
    if not step.message.calls:
        return [step]
    parts: dict[int, Part] = {}
    renamed: dict[int, str] = {}
    for place, part in enumerate(step.message.parts):
        if not isinstance(part, Call):
            parts[place] = part
        elif awaited or place in step.results:
            renamed[place] = part.id if ids is None else _fresh_id(part.id, ids)
            parts[place] = replace(part, id=renamed[place])
    settled = [_Entry(step.source, replace(step.message, parts=tuple(parts.values())), step.saved)]
    for place, record in step.results.items():
        result = replace(record.message, call_id=renamed[place])
        if result.is_error and not result.parts:
            # Anthropic refuses an empty error.
            result = replace(result, parts=(Text("(no output)"),))
        settled.append(_Entry(step.source, result, record))
    return settled


def _fresh_id(wanted: str, taken: set[str]) -> str:
    name = stem = _NOT_IN_ID.sub("_", wanted)[:_ID_LENGTH] or "call"
    number = len(taken)
    while name in taken:
        number += 1
        suffix = f"_{number}"
        name = stem[: _ID_LENGTH - len(suffix)] + suffix
    taken.add(name)
    return name
