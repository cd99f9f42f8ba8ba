"""Gemini CLI's sessions: a header, then messages and the changes made to them.

A message's id repeats as it grows, and its last row counts. Later patches to its content are the
CLI's own masking of old results, so they are passed over.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from unabridged.core.model.messages import Call, Json, Media, Message, Part, Text, Thinking
from unabridged.core.model.usage import Usage
from unabridged.dialects.gemini import call_id, response_text
from unabridged.dialects.requests import summary_name, working_folder
from unabridged.dialects.words import THANKS_FOR_A_SUMMARY
from unabridged.transcripts import content
from unabridged.transcripts.decoding import json_values, read_text
from unabridged.transcripts.model import SavedCharge, Transcript, TranscriptError
from unabridged.transcripts.places import gemini_files
from unabridged.transcripts.reader import SessionReader
from unabridged.transcripts.shapes import (
    ShapeError,
    count,
    dig,
    need_list,
    need_object,
    need_string,
    seconds,
    string,
)

IN_FOLDERS_NAME = "?"
"""A subagent's file does not name its parent. The folder that holds it does."""
_SPEAKERS = ("user", "gemini")
# A session that is being resumed is among the latest.
_MOST_SEARCHED = 50


def recognizes(record: Json) -> bool:
    is_message = record.get("type") in _SPEAKERS and {"id", "timestamp", "content"} <= record.keys()
    return is_message or _is_header(record)


def _is_header(record: Json) -> bool:
    return "sessionId" in record and "projectHash" in record


def second_session(records: list[Json]) -> int | None:
    return next((at for at, each in enumerate(records) if at and _is_header(each)), None)


def read(rows: list[object]) -> Transcript:
    reader, history = _Gemini(), _History()
    for row in rows:
        try:
            if _is_header(row := need_object(row)):
                reader.read_header(row)
            history.take(row)
        except ShapeError:
            reader.transcript.skipped += 1
    reader.note_charges(
        SavedCharge(name, seconds(row.get("timestamp")), string(row, "model"), _usage(row))
        for name, row in history.paid.items()
    )
    transcript = reader.read_records(history.rows.values())
    reader.answer_open_calls()
    transcript.title = history.title
    opening = [record.message for record in transcript.records[:1]]
    transcript.folder = transcript.folder or working_folder("", opening)
    # A proxy that first meets the session after a compaction names it by the summary.
    transcript.later_ids = [summary_name(each.summary) for each in transcript.compactions[::-1]]
    return transcript


def file_with_summary(folder: Path, name: str) -> Path | None:
    """The session that holds the summary with this `summary_name`."""
    with suppress(OSError):
        latest = sorted(gemini_files(folder), key=lambda file: file.stat().st_mtime, reverse=True)
        for file in latest[:_MOST_SEARCHED]:
            with suppress(OSError, TranscriptError):
                if THANKS_FOR_A_SUMMARY not in (text := read_text(file)):
                    continue
                if name in read([*json_values(text)[0].values()]).later_ids:
                    return file
    return None


class _History:
    """The live branch, as if the CLI had never compacted it."""

    def __init__(self) -> None:
        self.rows: dict[str, Json] = {}
        self.paid: dict[str, Json] = {}
        self.title = ""
        self._originals: dict[str, str] = {}
        """What a compaction keeps, it saves again under new ids."""
        self._compacted: set[str] = set()
        self._thanks = ""

    def take(self, row: Json) -> None:
        settings = need_object(row.get("$set") or (row if _is_header(row) else {}))
        self.title = string(settings, "summary") or self.title
        if "messages" in settings:
            listed = need_list(settings["messages"])
            for each in listed:
                if string(each, "id") not in self.rows:
                    self._add(need_object(each))
            self._remove(self.rows.keys() - {string(each, "id") for each in listed})
        elif "$rewindTo" in row:
            first = self._originals.get(string(row, "$rewindTo"), string(row, "$rewindTo"))
            while first in self.rows:
                self.rows.popitem()
        elif "$patch" in row:
            self._remove(set(map(string, need_list(dig(row, "$patch", "removeIds") or []))))
        elif not settings:
            self._add(row)

    def _add(self, row: Json) -> None:
        name = need_string(row.get("id"))
        if row.get("tokens"):
            self.paid[name] = row
        if name not in self._originals:
            self.rows[name] = row | {"type": need_string(row.get("type"))}
            self._thanks = name if _is_thanks(row) else self._thanks

    def _remove(self, removed: set[str]) -> None:
        """A compaction adds its summary, the thanks and what it keeps, then removes the rest."""
        if removed and self._thanks in self.rows and self._thanks != next(iter(self.rows)):
            self._fold_compaction(list(self.rows))
            return
        for name in removed - self._compacted:
            self.rows.pop(name, None)

    def _fold_compaction(self, names: list[str]) -> None:
        summary_id, _, *copies = added = names[names.index(self._thanks) - 1 :]
        summary, *_ = [self.rows.pop(name) for name in added]
        spoken = [name for name, row in self.rows.items() if row["type"] in _SPEAKERS]
        self._originals |= dict.fromkeys(added, "")
        self._originals |= zip(reversed(copies), reversed(spoken), strict=False)
        kept_from = self._originals[copies[0]] if copies else ""
        self.rows[summary_id] = summary | {"type": "summary", "from": kept_from}
        self._compacted.update(self.rows)


def _is_thanks(row: Json) -> bool:
    return row["type"] == "gemini" and row.get("content") in (
        THANKS_FOR_A_SUMMARY,
        [{"text": THANKS_FOR_A_SUMMARY}],
    )


class _Gemini(SessionReader):
    host = "gemini"

    def __init__(self) -> None:
        super().__init__()
        self._starts: dict[str, int] = {}
        self._open: list[tuple[Call, object]] = []
        """The last reply's calls that have had no result, each with the one saved beside it."""

    def read_header(self, header: Json) -> None:
        self.note(header["sessionId"], next(iter(need_list(header.get("directories") or [])), ""))
        self.transcript.parent = IN_FOLDERS_NAME if header.get("kind") == "subagent" else ""

    def read_record(self, record: Json) -> None:
        self.time = seconds(record.get("timestamp"))
        parts = _parts(record.get("content"))
        self._starts[record["id"]] = len(self.records)
        if record["type"] == "summary":
            self.answer_open_calls()
            self.add_compaction(_message(parts).text, self._starts.get(string(record, "from")))
        elif record["type"] == "gemini":
            self._read_reply(record, parts)
        elif record["type"] == "user":
            self._read_user(parts)
        elif record["type"] not in ("info", "warning", "error"):
            raise ShapeError

    def _read_reply(self, record: Json, parts: list[Json]) -> None:
        reply = _message([part for part in parts if "functionCall" not in part])
        inline = [part["functionCall"] for part in parts if "functionCall" in part]
        calls, seen = [], Counter[str]()
        for saved in map(need_object, inline or need_list(record.get("toolCalls") or [])):
            name = need_string(saved.get("name"))
            call = content.call(call_id(name, seen[name]), name, saved.get("args"))
            calls.append((replace(call, sent_id=string(saved, "id")), saved.get("result")))
            seen[name] += 1
        thinking = reply.thinking or tuple(
            Thinking(f"{string(each, 'subject')} {string(each, 'description')}".strip())
            for each in need_list(record.get("thoughts") or [])
        )
        self.answer_open_calls()
        self._open = calls
        self.note(model=record.get("model"))
        if said := (*reply.parts, *(call for call, _ in calls)):
            self.add(Message("assistant", said, thinking))
            self.note_usage(_usage(record))

    def _read_user(self, parts: list[Json]) -> None:
        words = _message([part for part in parts if "functionResponse" not in part])
        results = [need_object(p["functionResponse"]) for p in parts if "functionResponse" in p]
        for result in results:
            self.add(*self._answer(result))
        if not words.parts:
            return
        self.answer_open_calls()
        if self.records and self.records[-1].message.role == "user" and not self.just_compacted:
            # The CLI sends neighbours as one message.
            words = content.merged(self.records.pop().message, words)
        self.add(words)

    def _answer(self, result: Json) -> list[Message]:
        """Nothing for a result that has been saved twice."""
        for at, (call, _) in enumerate(self._open):
            if call.name == result.get("name") and result.get("id") in (None, call.sent_id):
                response = need_object(result.get("response") or {})
                media = _message(_parts(result.get("parts"))).parts
                del self._open[at]
                parts = (Text(response_text(response)), *media)
                return [Message("tool", parts, (), call.id, bool(response.get("error")))]
        return []

    def answer_open_calls(self) -> None:
        """Older versions save a result only beside its call."""
        for call, saved in list(self._open):
            if isinstance(saved, str):
                saved = {"functionResponse": {"name": call.name, "response": {"output": saved}}}
            with suppress(ShapeError):
                for part in _parts(saved):
                    self.add(*self._answer(need_object(part.get("functionResponse") or {})))
        self._open = []


def _parts(given: object) -> list[Json]:
    listed = given if isinstance(given, list) else [given] if given else []
    return [{"text": each} if isinstance(each, str) else need_object(each) for each in listed]


def _message(parts: list[Json]) -> Message:
    thoughts = tuple(Thinking(string(part, "text")) for part in parts if part.get("thought"))
    said = (_part(part) for part in parts if not part.get("thought") and part.get("text") != "")
    return Message("user", tuple(said), thoughts)


def _part(part: Json) -> Part:
    if "text" in part:
        return Text(need_string(part["text"]))
    if not (media := part.get("inlineData") or part.get("fileData")):
        return content.opaque(part | {"type": next(iter(part), "part")})
    kind = string(media, "mimeType")
    source = string(media, "fileUri") or f"data:{kind};base64,{string(media, 'data')}"
    return Media.of_type(kind, source)


def _usage(row: Json) -> Usage:
    tokens = row.get("tokens")
    output = count(tokens, "output") + count(tokens, "thoughts")
    return Usage(count(tokens, "input"), count(tokens, "cached"), 0, output)
