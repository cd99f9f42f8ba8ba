"""OpenCode's exports. In both versions a tool's call and its result are one part of a reply."""

import re
from dataclasses import replace
from functools import reduce

from unabridged.core.exact_json import write_json
from unabridged.core.model.messages import Json, Message, Thinking
from unabridged.transcripts import charges, content
from unabridged.transcripts.model import Transcript
from unabridged.transcripts.reader import SessionReader
from unabridged.transcripts.shapes import (
    ShapeError,
    dig,
    need_list,
    need_object,
    need_string,
    seconds,
    string,
)

_SIGNATURES = ("signature", "redactedData", "reasoningEncryptedContent", "reasoningOpaque")
# The host sends what these hold as synthetic text parts.
_INLINED = ("text/plain", "application/x-directory")
_UNTITLED = re.compile(r"(New|Child) session - \d{4}-")


def recognizes(record: Json) -> bool:
    """The messages of version 1, as its server lists them."""
    return "parts" in record and bool(string(record, "info", "role"))


def second_session(messages: list[Json]) -> int | None:
    session, name = (string(messages[0], "info", key) for key in ("sessionID", "id"))
    for index, saved in enumerate(messages[1:], 1):
        is_copy = name and string(saved, "info", "id") == name
        if is_copy or string(saved, "info", "sessionID") not in ("", session):
            return index
    return None


def is_export(document: Json) -> bool:
    return string(document, "info", "id").startswith("ses")


def read(messages: list[object], document: Json | None = None) -> Transcript:
    info = dig(document, "info")
    reader = _OpenCode()
    reader.note_charges(charges.of_opencode(messages))
    reader.note(dig(info, "id"), dig(info, "directory") or dig(info, "location", "directory"))
    reader.transcript.parent = string(info, "parentID")
    if not _UNTITLED.match(title := string(info, "title")):
        reader.transcript.title = title
    # What the user has undone stays in the session until the next prompt.
    names = [string(saved, "info", "id") or string(saved, "id") for saved in messages]
    if (undone := string(info, "revert", "messageID")) and undone in names:
        messages = messages[: names.index(undone)]
    return reader.read_records(messages)


class _OpenCode(SessionReader):
    host = "opencode"

    def __init__(self) -> None:
        super().__init__()
        self.positions: dict[str, int] = {}
        self.compaction: Json = {}
        """The part that asked for a summary, until the message after that summary."""

    def read_record(self, record: Json) -> None:
        info = need_object(record.get("info", record))
        self.time = seconds(dig(info, "time", "created"))
        self.positions[string(info, "id")] = len(self.records)
        if "info" in record:
            self.read_version_1(info, list(map(need_object, need_list(record.get("parts")))))
        else:
            self.read_version_2(record)

    def read_version_1(self, info: Json, parts: list[Json]) -> None:
        if need_string(info.get("role")) == "user":
            self.read_prompt(parts)
        elif info.get("summary") is not True:
            self.add(*_steps(parts))
            self.note(model=info.get("modelID"))
            self.note_usage(charges.opencode_usage(info.get("tokens")))
        elif not info.get("error") and (summary := _said(parts).text):
            tail = string(self.compaction, "tail_start_id")
            self.add_compaction(summary, self.positions.get(tail) if tail else None)

    def read_prompt(self, parts: list[Json]) -> None:
        asked, self.compaction = self.compaction, {}
        prompt = _said(parts)
        if request := next((part for part in parts if part.get("type") == "compaction"), None):
            self.compaction = request
        elif not (self.just_compacted and asked):
            self.add(prompt)
        elif asked.get("overflow") and any(old.message == prompt for old in self.records):
            pass  # The prompt that overflowed is sent again.
        elif not (asked.get("auto") and all(part.get("synthetic") for part in parts)):
            self.add(prompt)

    def read_version_2(self, saved: Json) -> None:
        match need_string(saved.get("type")):
            case "user":
                files = [_file(file) for file in need_list(saved.get("files") or [])]
                self.add(_said([{"type": "text", "text": saved.get("text")}, *files]))
            case "assistant":
                self.add(*_steps(list(map(need_object, need_list(saved.get("content"))))))
                self.note(model=dig(saved, "model", "id"))
                self.note_usage(charges.opencode_usage(saved.get("tokens")))
            case "system":
                self.add_context(content.message("system", saved.get("text")))
            case "compaction" if summary := string(saved, "summary"):
                self.add_compaction(summary)
            case "shell":
                output = string(saved, "output") or string(saved, "output", "output")
                text = f"$ {need_string(saved.get('command'))}\n{output}"
                self.add(content.as_observation(content.message("user", text)))
            case kind if kind == "synthetic" or string(saved, "text"):
                self.add(content.as_reminder(content.message("user", saved.get("text"))))


def _file(saved: object) -> Json:
    return {**need_object(saved), "type": "file"}


def _said(parts: list[Json]) -> Message:
    """The text and files among these parts, in the user's role."""
    pieces = []
    for part in parts:
        if part.get("type") == "text" and not part.get("ignored"):
            piece = content.message("user", [part])
            pieces.append(content.as_reminder(piece) if part.get("synthetic") else piece)
        elif part.get("type") == "file" and part.get("mime") not in _INLINED:
            pieces.append(content.message("user", [part]))
    return reduce(content.merged, pieces, Message("user"))


def _steps(parts: list[Json]) -> list[Message]:
    """Early versions keep all the replies of a turn in one message."""
    steps = [[Message("assistant")]]
    for part in parts:
        step = steps[-1]
        match part.get("type"):
            case "step-start" if step[0].parts:
                steps.append([Message("assistant")])
            case "text":
                step[0] = content.merged(step[0], content.message("assistant", [part]))
            case "reasoning":
                thinking = Thinking(string(part, "text"), _signature(part))
                step[0] = replace(step[0], thinking=(*step[0].thinking, thinking))
            case "tool":
                state = need_object(part.get("state"))
                name = part.get("tool", part.get("name"))
                call = content.call(part.get("callID", part.get("id")), name, state.get("input"))
                step[0] = replace(step[0], parts=(*step[0].parts, call))
                step += _results(call.id, state)
            case _ if dig(part, "state", "input") is not None:
                raise ShapeError
    return [message for step in steps for message in step]


def _signature(part: Json) -> str:
    metadata = part.get("metadata")
    providers = [part.get("native"), *(metadata.values() if isinstance(metadata, dict) else ())]
    found = (string(fields, key) for fields in providers for key in _SIGNATURES)
    return next(filter(None, found), "")


def _results(call_id: str, state: Json) -> list[Message]:
    """Empty while the tool is still running."""
    match state.get("status"), state.get("error"):
        case "completed", _:
            # A shell command that fails still completes.
            failed = dig(state, "metadata", "exit")
            result = content.result(call_id, state.get("output", state.get("content")), failed)
            files = _said([_file(file) for file in need_list(state.get("attachments") or [])])
            return [replace(result, parts=result.parts + files.parts)]
        case "error", dict(error):
            sent = {"error": error, "content": state.get("content", [])}
            text = write_json(sent, separators=(",", ":"))
            return [content.result(call_id, text, True)]
        case "error", error:
            return [content.result(call_id, error, True)]
    return []
