"""What every format's reader shares: the transcript so far, and the rules for adding to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace

from unabridged.core.model.messages import Json, Message
from unabridged.core.model.usage import Usage
from unabridged.transcripts.content import merged
from unabridged.transcripts.model import HostCompaction, Record, SavedCharge, Transcript
from unabridged.transcripts.shapes import ShapeError, need_object, string


class SessionReader(ABC):
    host: str

    def __init__(self) -> None:
        self.transcript = Transcript(self.host)
        self.records = self.transcript.records
        self.time: float | None = None
        """The time of the record being read."""
        self.open_reply: int | None = None
        """The record that `add_to_reply` extends."""
        self.just_compacted = False
        """Whether the model has yet to reply after a compaction."""

    @abstractmethod
    def read_record(self, record: Json) -> None:
        """Raises `ShapeError` before it adds anything, so that no record is half read."""

    def read_records(self, records: Iterable[object]) -> Transcript:
        for record in records:
            try:
                self.read_record(need_object(record))
            except ShapeError:
                self.transcript.skipped += 1
        return self.transcript

    def note(self, session: object = "", folder: object = "", model: object = "") -> None:
        """Keeps the first session and folder, and the last model."""
        self.transcript.session = self.transcript.session or string(session)
        self.transcript.folder = self.transcript.folder or string(folder)
        self.transcript.model = string(model) or self.transcript.model

    def note_usage(self, usage: Usage) -> None:
        """Of the latest reply. A later count replaces an earlier one."""
        for at in reversed(range(len(self.records))) if usage.input else ():
            if (record := self.records[at]).message.role == "assistant":
                self.records[at] = Record(record.message, record.time, usage, self.transcript.model)
                return

    def note_charges(self, charges: Iterable[SavedCharge]) -> None:
        self.transcript.charges = [each for each in charges if each.usage.input]

    def note_trace(self, kind: str, value: str) -> None:
        if value and (trace := f"{kind}:{value}") not in self.transcript.traces:
            self.transcript.traces.append(trace)

    def add(self, *messages: Message) -> None:
        for message in messages:
            self.records.append(Record(message, self.time))
            if message.role == "assistant":
                self.just_compacted = False

    def add_to_reply(self, piece: Message) -> None:
        """For hosts that save one reply as several records."""
        if self.open_reply is None:
            self.open_reply = len(self.records)
            self.add(piece)
        else:
            reply = self.records[self.open_reply]
            self.records[self.open_reply] = replace(reply, message=merged(reply.message, piece))

    def add_context(self, message: Message) -> None:
        """For a host's own text, which it states again after a compaction."""
        if not (self.just_compacted and any(old.message == message for old in self.records)):
            self.add(message)

    def add_compaction(self, summary: str, kept_from: int | None = None) -> None:
        position = len(self.records)
        kept_from = position if kept_from is None else min(kept_from, position)
        self.transcript.compactions.append(HostCompaction(position, summary, kept_from))
        self.open_reply, self.just_compacted = None, True
