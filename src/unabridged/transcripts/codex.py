"""Codex's rollout files: Responses items in order, among events that mostly repeat them."""

from dataclasses import replace
from itertools import takewhile

from unabridged.core.model.messages import Json, Text
from unabridged.dialects.words import is_human_turn
from unabridged.transcripts import charges, content
from unabridged.transcripts.model import Transcript
from unabridged.transcripts.openai import ItemReader
from unabridged.transcripts.shapes import ShapeError, dig, need_object, seconds, string


def recognizes(record: Json) -> bool:
    return record.get("type") in ("session_meta", "response_item") and "payload" in record


def second_session(records: list[Json]) -> int | None:
    """A fork opens with its ancestors' headers too, and resuming writes a header again."""
    opening = list(takewhile(lambda record: record["type"] == "session_meta", records))
    own = {string(each, "payload", key) for each in opening for key in ("id", "forked_from_id")}
    began = seconds(records[0].get("timestamp")) or 0
    items = [record for record in records if record["type"] == "response_item"]
    starts_over = any(item == items[0] for item in items[1:])
    for index, record in enumerate(records):
        if index < len(opening) or record["type"] != "session_meta":
            continue
        is_older = (seconds(record.get("timestamp")) or began) < began
        is_copy = starts_over and record == records[0]
        if is_older or is_copy or string(record, "payload", "id") not in own:
            return index
    return None


def read(records: list[object]) -> Transcript:
    reader = _Codex()
    reader.note_charges(charges.of_codex(records))
    # Older versions send the system prompt beside the items, newer ones as an item.
    prompts = (string(record, "payload", "base_instructions", "text") for record in records)
    items = (dig(record, "payload", "content") for record in records)
    opening = next((blocks for blocks in items if isinstance(blocks, list)), [])
    prompt = next(filter(None, prompts), "")
    if prompt and not any(string(block, "text") == prompt for block in opening):
        reader.add(content.message("system", prompt))
    return reader.read_records(records)


class _Codex(ItemReader):
    host = "codex"

    def read_record(self, record: Json) -> None:
        self.time = seconds(record.get("timestamp"))
        payload = record.get("payload")
        match record.get("type"), dig(payload, "type"):
            case "response_item", _:
                self.read_item(need_object(payload))
            case "session_meta", _:
                if not self.transcript.session:
                    spawn = dig(payload, "source", "subagent", "thread_spawn")
                    self.transcript.parent = string(spawn, "parent_thread_id")
                    remote = string(payload, "git", "repository_url")
                    self.note_trace("remote", remote.rpartition("@")[2])  # Without its login.
                    self.transcript.branch = string(payload, "git", "branch")
                self.note(dig(payload, "id"), dig(payload, "cwd"))
            case "token_usage_record", _:
                self.note_usage(charges.codex_usage(dig(payload, "usage")))
            case "event_msg", "token_count":
                self.note_usage(charges.codex_usage(dig(payload, "info", "last_token_usage")))
            case "turn_context", _:
                self.note(folder=dig(payload, "cwd"), model=dig(payload, "model"))
            case "event_msg", "task_started":
                self.open_reply = None
            case "event_msg", "thread_name_updated":
                self.transcript.title = string(payload, "thread_name")
            case "event_msg", "thread_rolled_back":
                self.roll_back(dig(payload, "num_turns"))
            case "compacted", _:
                summary = string(need_object(payload), "message")
                self.drop_reply_quoted_in(summary)
                self.add_compaction(summary)
            case _, "message":
                raise ShapeError

    def drop_reply_quoted_in(self, summary: str) -> None:
        """A readable summary is first saved as an ordinary reply."""
        if self.open_reply is None:
            return
        reply = self.records[self.open_reply]
        match reply.message.parts:
            case (*before, Text(text)) if text.strip() and summary.endswith(text):
                rest = replace(reply, message=replace(reply.message, parts=tuple(before)))
                self.records[self.open_reply :] = [rest] if before else []

    def roll_back(self, turns: object) -> None:
        starts = [index for index, old in enumerate(self.records) if is_human_turn(old.message)]
        if isinstance(turns, int) and turns > 0 and starts:
            end = starts[-turns:][0]
            del self.records[end:]
            compactions = self.transcript.compactions
            compactions[:] = [old for old in compactions if old.position <= end]
            self.open_reply = None
