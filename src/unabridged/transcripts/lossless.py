"""Exports of opencode-lossless: a row for each prompt, piece of a reply and finished call."""

import re
from collections.abc import Callable, Mapping

from unabridged.core.model.messages import Json, Message
from unabridged.transcripts import content
from unabridged.transcripts.model import JOINED, SavedSummary, Transcript, TranscriptError
from unabridged.transcripts.reader import SessionReader
from unabridged.transcripts.shapes import ShapeError, need_string, seconds, string

_ENTRY = re.compile(r"([^:]+):(prompt|text|tool|compaction|summary):([^:]*):?(.*)")
_FINISHED_CALL = re.compile(r"tool (\S+) ([^\n]*)\n?(.*)", re.DOTALL)


def recognizes(record: object) -> bool:
    return isinstance(record, dict) and "rowType" in record and "v" in record


def read(rows: Mapping[int, object], where: Callable[[int], str]) -> Transcript:
    """An export is written in one go, so a bad row means damage, not an unfinished write."""
    reader = _Lossless()
    for place, row in sorted(rows.items()):
        if isinstance(row, dict) and row.get("v", 1) != 1:
            fault = "is not of version 1, the only one of opencode-lossless that can be read"
        elif reader.starts_anew(row):
            fault = JOINED
        elif reader.read_records([row]).skipped:
            fault = "is not a row of opencode-lossless; export it again"
        else:
            continue
        raise TranscriptError(f"{where(place)} {fault}")
    return reader.transcript


class _Lossless(SessionReader):
    host = "opencode"

    def __init__(self) -> None:
        super().__init__()
        self.reply_name = ""
        self.first_entry = ""
        self.spans: dict[str, range] = {}
        """The records that each row became, by its entry's id."""

    def starts_anew(self, row: object) -> bool:
        if not (entry := _ENTRY.fullmatch(string(row, "entryId"))):
            return False
        if not self.first_entry:
            self.first_entry = entry[0]
            return False
        return entry[0] == self.first_entry or not self.first_entry.startswith(f"{entry[1]}:")

    def read_record(self, record: Json) -> None:
        # A file's row only repeats what a message holds.
        if record.get("rowType") == "summary":
            self._read_summary(record)
        elif record.get("rowType") != "file":
            start = len(self.records)
            self._read_message(record)
            self.spans[string(record, "entryId")] = range(start, len(self.records))

    def _read_summary(self, record: Json) -> None:
        """Messages come first in the file, and an ordinal is a place among its summaries."""
        first, last = (self.spans.get(string(record, f"{e}EntryId")) for e in ("first", "last"))
        text, children = need_string(record.get("text")), record.get("childOrdinals", [])
        is_listed = isinstance(children, list) and all(type(each) is int for each in children)
        if first is None or last is None or not is_listed:
            raise ShapeError
        quality = string(record, "quality")
        if quality == "mechanical" or text.startswith("[lcm:truncated]"):
            text = ""
        quality = quality if quality in ("clipped", "derived") else "clean"
        summary = SavedSummary(first.start, last.stop, text, quality, tuple(children))
        self.transcript.summaries.append(summary)

    def _read_message(self, record: Json) -> None:
        text, self.time = need_string(record.get("text")), seconds(record.get("timestamp"))
        entry = _ENTRY.fullmatch(string(record, "entryId"))
        session, kind, name, call_id = entry.groups() if entry else ("", "", "", "")
        self.note(session)
        if not name or name != self.reply_name:
            self.reply_name, self.open_reply = name, None
        match record.get("role"), kind:
            case "user", _:
                self.add(content.message("user", text))
            case "assistant", _:
                self.add_to_reply(content.message("assistant", text))
            case "toolResult", "tool" if call := _FINISHED_CALL.fullmatch(text):
                self.add_to_reply(Message("assistant", (content.call(call_id, call[1], call[2]),)))
                self.add(content.result(call_id, call[3], call[3].startswith("error: ")))
            case "toolResult", _:
                self.add(content.as_observation(content.message("user", text)))
            case "custom", "summary":
                self.add_compaction(text.partition("\n")[2])
            case "custom", "compaction":
                pass
            case "custom", _:
                self.add(content.as_reminder(content.message("user", text)))
            case _:
                raise ShapeError
