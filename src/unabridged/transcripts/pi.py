"""Pi's session files: a list in version 1, a tree from version 2."""

from dataclasses import replace

from unabridged.core.model.messages import Call, Json, Message
from unabridged.transcripts import charges, content
from unabridged.transcripts.model import Transcript
from unabridged.transcripts.reader import SessionReader
from unabridged.transcripts.shapes import (
    ShapeError,
    dig,
    need_object,
    need_string,
    seconds,
    string,
)
from unabridged.transcripts.tree import Tree

_BRANCH_SUMMARY = "The following is a summary of a branch that this conversation came back from:"


def recognizes(record: Json) -> bool:
    kind = record.get("type")
    return (kind == "session" and "id" in record) or (
        kind == "message" and bool(string(record, "message", "role"))
    )


def second_session(entries: list[Json]) -> int | None:
    """Pi writes one header, also in a fork."""
    return next((n for n, entry in enumerate(entries) if n and entry["type"] == "session"), None)


def read(entries: list[object]) -> Transcript:
    links = [(string(entry, "id"), _parent(entry)) for entry in entries]
    live = Tree(links).branch(len(entries) - 1)
    # The header names no parent, and neither does any entry of version 1.
    live |= {index for index, (_, parent) in enumerate(links) if parent == ""}
    reader = _Pi()
    reader.note_charges(charges.of_pi(entries))
    transcript = reader.read_records(entries[index] for index in sorted(live))
    names = [string(each, "name") for each in entries if string(each, "type") == "session_info"]
    transcript.title = names[-1] if names else ""
    return transcript


def _parent(entry: object) -> str | None:
    is_root = isinstance(entry, dict) and entry.get("parentId", "") is None
    return None if is_root else string(entry, "parentId")


class _Pi(SessionReader):
    host = "pi"

    def __init__(self) -> None:
        super().__init__()
        # Where each entry's messages start, by the two ways that a compaction names an entry.
        self.by_index: list[int] = []
        self.by_id: dict[str, int] = {}

    def read_record(self, record: Json) -> None:
        self.time = seconds(record.get("timestamp"))
        self.by_index.append(len(self.records))
        if name := string(record, "id"):
            self.by_id[name] = len(self.records)
        match record.get("type"):
            case "session":
                self.note(name, record.get("cwd"), record.get("modelId"))
            case "model_change":
                self.note(model=record.get("modelId"))
            case "message":
                self.add(*_messages(need_object(record.get("message"))))
                self.note(model=dig(record, "message", "model"))
                if dig(record, "message", "role") == "assistant":
                    self.note_usage(charges.pi_usage(dig(record, "message", "usage")))
            case "custom_message":
                self.add(*_messages({**record, "role": "custom"}))
            case "branch_summary":
                summary = need_string(record.get("summary"))
                text = f"{_BRANCH_SUMMARY}\n\n<summary>\n{summary}</summary>"
                self.add(content.message("user", text))
            case "compaction":
                self.add_compaction(need_string(record.get("summary")), self.first_kept(record))
            case _ if dig(record, "message", "role"):
                raise ShapeError

    def first_kept(self, compaction: Json) -> int | None:
        index = compaction.get("firstKeptEntryIndex")
        if isinstance(index, int) and 0 <= index < len(self.by_index):
            return self.by_index[index]
        return self.by_id.get(string(compaction, "firstKeptEntryId"))


def _messages(saved: Json) -> list[Message]:
    body = saved.get("content")
    match need_string(saved.get("role")):
        case "user":
            return [content.message("user", body)]
        case "assistant":
            reply = content.message("assistant", body)
            parts = (replace(p, id=_sent(p.id)) if isinstance(p, Call) else p for p in reply.parts)
            return [replace(reply, parts=tuple(parts))]
        case "toolResult":
            return [content.result(_sent(string(saved, "toolCallId")), body, saved.get("isError"))]
        case "system":
            sections = map(string, need_object(saved.get("sections") or {}).values())
            texts = [content.message("system", body or "").text, *sections]
            return [content.message("system", "\n\n".join(filter(None, texts)))]
        case "bashExecution" if not saved.get("excludeFromContext"):
            return [content.message("user", _shell_text(saved))]
        case "bashExecution":
            return []
    # Any other role is an extension's, which Pi sends in the user's.
    return [content.as_reminder(content.message("user", body))]


def _sent(call_id: str) -> str:
    """Under Responses, Pi saves the item's id after the call's."""
    return call_id.partition("|")[0]


def _shell_text(run: Json) -> str:
    command, output = need_string(run.get("command")), string(run, "output")
    paragraphs = [f"Ran `{command}`\n" + (f"```\n{output}\n```" if output else "(no output)")]
    if run.get("cancelled"):
        paragraphs.append("(command cancelled)")
    elif code := run.get("exitCode"):
        paragraphs.append(f"Command exited with code {code}")
    if run.get("truncated") and (path := string(run, "fullOutputPath")):
        paragraphs.append(f"[Output truncated. Full output: {path}]")
    return "\n\n".join(paragraphs)
