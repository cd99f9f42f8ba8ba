"""Exports of opencode-lossless: a row for each prompt, piece of a reply and finished call."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping

from unabridged.core.model.messages import Json, Message
from unabridged.transcripts import content
from unabridged.transcripts.model import JOINED, SavedSummary, Transcript, TranscriptError
from unabridged.transcripts.reader import SessionReader
from unabridged.transcripts.shapes import ShapeError, need_string, seconds, string

_ENTRY = re.compile(r"([^:]+):(prompt|text|tool|compaction|summary):([^:]*):?(.*)")
_FINISHED_CALL = re.compile(r"tool (\S+) ([^\n]*)\n?(.*)", re.DOTALL)
_BEFORE_A_CALL = re.compile(r"(?:\A|\n\n)(?=tool \S+ \{.*\}$)", re.MULTILINE)
_BEFORE_FILES = re.compile(r"\n(?=\[attachments: .*\]\Z)")
# The plugin's commands answer by sending a prompt.
_REPORT = re.compile(
    r"LCM: no stored history|LCM (sidecar \w+|pass|metrics|backup|export|import|diagnose|migrate"
    r"|gc|heal|dump)( failed| refused| written| dry-run| bundle| --save)?:"
)
# The id of an OpenCode message opens with a clock, which wraps round.
_CLOCK, _WRAP = re.compile(r"[^:]+:\w+:msg_([0-9a-f]{12}).*"), 16**12


def recognizes(record: object) -> bool:
    return isinstance(record, dict) and "rowType" in record and "v" in record


def opens_an_export(opening: bytes) -> bool:
    return b'"rowType"' in opening


def read(rows: Mapping[int, object], where: Callable[[int], str]) -> Transcript:
    """An export is written in one go, so a bad row means damage, not an unfinished write."""
    if later := by_session(rows)[1:]:
        raise TranscriptError(f"{where(min(later[0]))} {JOINED}")
    reader = _Lossless(early := _before_the_plugin(rows))
    for place, row in sorted(rows.items(), key=lambda at: string(at[1], "entryId") not in early):
        if isinstance(row, dict) and row.get("v", 1) != 1:
            fault = "is not of version 1, the only one of opencode-lossless that can be read"
            raise TranscriptError(f"{where(place)} {fault}")
        if reader.read_records([row]).skipped:
            fault = "is not a row of opencode-lossless; export it again"
            raise TranscriptError(f"{where(place)} {fault}")
    return reader.transcript


def by_session(rows: Mapping[int, object]) -> list[dict[int, object]]:
    """The plugin's gc writes one export after another into the same file."""
    exports: list[dict[int, object]] = [{}]
    first = session = ""
    for place, row in sorted(rows.items()):
        if entry := _ENTRY.fullmatch(string(row, "entryId")):
            # The plugin's own import carries a history on in another session, and says so there.
            carries_on = not first or string(row, "text").startswith("LCM import: ")
            if entry[0] == first or not (carries_on or entry[1] == session):
                exports.append({})
                first = ""
            first, session = first or entry[0], entry[1]
        exports[-1][place] = row
    return exports


def _before_the_plugin(rows: Mapping[int, object]) -> set[str]:
    """Entries older than the first row. The plugin appends them when it comes to summarize them."""
    ids = [found for row in rows.values() if (found := _CLOCK.match(string(row, "entryId")))]
    return {each[0] for each in ids if (int(each[1], 16) - int(ids[0][1], 16)) % _WRAP > _WRAP // 2}


class _Lossless(SessionReader):
    host = "opencode"

    def __init__(self, early: set[str]) -> None:
        super().__init__()
        self.early, self.reply_name = early, ""
        self.seen: dict[str, list[str]] = defaultdict(list)
        """The texts of the rows so far, by their message's id."""
        self.spans: dict[str, range] = {}
        """The records that each row became, by its entry's id."""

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
        ends = string(record, "firstEntryId"), string(record, "lastEntryId")
        first, last = map(self.spans.get, ends)
        text, children = need_string(record.get("text")), record.get("childOrdinals", [])
        is_listed = isinstance(children, list) and all(type(each) is int for each in children)
        if first is None or last is None or not is_listed:
            raise ShapeError
        if (ends[0] in self.early) != (ends[1] in self.early):
            first = last = range(0)  # Moving the early rows to the front has torn its span.
        quality = string(record, "quality")
        text = "" if quality == "mechanical" or text.startswith("[lcm:truncated]") else text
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
            case "user", _ if not _REPORT.match(text):
                words, *files = (content.message("user", t) for t in _BEFORE_FILES.split(text))
                self.add(content.merged(words, content.as_reminder(files[0])) if files else words)
            case "assistant", "tool":
                self._read_late_reply(record, session, name, call_id)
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
            case "custom" | "user", _:
                self.add(content.as_reminder(content.message("user", text)))
            case _:
                raise ShapeError
        self.seen[name].append(text)

    def _read_late_reply(self, record: Json, session: str, name: str, call_id: str) -> None:
        """One whose end the plugin missed. It comes whole in one row, with one call's id."""
        rest = f"\n\n{record['text']}\n\n"
        for earlier in self.seen[name]:
            rest = rest.replace(f"\n\n{earlier}\n\n", "\n\n", 1)
        for n, piece in enumerate(_BEFORE_A_CALL.split(rest[2:-2])):
            role, kind = ("toolResult", "tool") if n else ("assistant", "text")
            entry_id = f"{session}:{kind}:{name}:{call_id}_{n}"
            if piece:
                self._read_message({**record, "entryId": entry_id, "role": role, "text": piece})
