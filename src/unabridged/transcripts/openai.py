"""Lists of messages in the providers' own forms, and the trajectories built on them."""

import re

from unabridged.core.model.messages import Call, Json, Message, Role, Text, Thinking, full_text
from unabridged.dialects.responses import qualified_name
from unabridged.dialects.words import is_injected
from unabridged.transcripts import content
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

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}
_RETURN_CODE = re.compile(r"\s*<returncode>")
# How mini-swe-agent passes on what its user types between two commands.
_INTERJECTIONS = ("Interrupted by user:", "The user added a new task:", "Command not executed.")


def recognizes(record: Json) -> bool:
    return string(record, "role") in (*_ROLES, "tool")


def second_session(messages: list[Json]) -> int | None:
    """Such a list has no header. Only its system prompt, stated anew, shows a second start."""
    first = messages[0]
    if _ROLES.get(first["role"]) != "system":
        return None
    prompt = first["role"], first.get("content")
    said = ((each["role"], each.get("content")) for each in messages)
    return next((index for index, each in enumerate(said) if index and each == prompt), None)


def read(items: list[object], document: Json | None = None) -> Transcript:
    document = document or {}
    reader = _MessageList()
    if "trajectory" in document:
        reader.transcript.host = "swe-agent"
    elif "trajectory_format" in document or any(map(_reports_command, items)):
        reader.transcript.host = "mini-swe-agent"
    reader.note(model=dig(document, "info", "config", "model", "model_name"))
    reader.note(model=document.get("model"))
    system = document.get("system") or document.get("instructions")
    return reader.read_records([{"role": "system", "content": system}, *items] if system else items)


def _reports_command(item: object) -> bool:
    text = string(item, "content")
    return dig(item, "role") == "user" and _RETURN_CODE.match(text) is not None


class ItemReader(SessionReader):
    """Reads the messages of Chat Completions and Anthropic, and the items of Responses."""

    def read_item(self, item: Json) -> None:
        if piece := _reply_piece(item):
            self.add_to_reply(piece)
        elif messages := self.messages(item):
            self.open_reply = None
            for message in messages:
                if message.role == "system" or (self.just_compacted and is_injected(message.text)):
                    self.add_context(message)
                else:
                    self.add(message)

    def messages(self, item: Json) -> list[Message]:
        kind, role, body = string(item, "type"), string(item, "role"), item.get("content")
        if kind.endswith("_output"):
            return [content.result(string(item, "call_id"), item.get("output", item.get("tools")))]
        if kind == "agent_message":
            return [content.as_reminder(content.message("user", body))]
        if kind not in ("", "message") and "content" not in item:
            return []
        if role in ("tool", "function"):
            # SWE-agent names the call in a list.
            ids = need_list(item.get("tool_call_ids") or [item.get("tool_call_id")])
            return [content.result(string(ids[0]), body, item.get("is_error"))]
        if role == "assistant":
            return [_chat_reply(item)]
        if role not in _ROLES:
            raise ShapeError
        return content.messages(_ROLES[role], body)


class _MessageList(ItemReader):
    host = "openai"
    replied = False

    def read_record(self, record: Json) -> None:
        self.time = seconds(record.get("timestamp") or dig(record, "extra", "timestamp"))
        if record.get("object") == "response":
            self.read_records(need_list(record.get("output")))
        elif record.get("role") != "exit":
            self.read_item(record)
        if self.records and self.records[-1].message.role == "assistant":
            self.replied = True

    def messages(self, item: Json) -> list[Message]:
        found = super().messages(item)
        if item.get("is_demo"):
            # A demonstration's commands never ran, so none of it may pass for a real step.
            return [content.as_reminder(content.message("user", full_text(one))) for one in found]
        return [content.as_observation(one) if self.is_output(one) else one for one in found]

    def is_output(self, message: Message) -> bool:
        """After their first reply, these agents send commands' output in the user's role."""
        if self.transcript.host == self.host or not self.replied or message.role != "user":
            return False
        return not message.text.startswith(_INTERJECTIONS)


def _chat_reply(item: Json) -> Message:
    calls = [_chat_call(need_object(call)) for call in need_list(item.get("tool_calls") or [])]
    if legacy := item.get("function_call"):
        calls.append(_chat_call({"function": legacy}))
    if "content" not in item and not calls:
        raise ShapeError
    said = content.message("assistant", item.get("content") or item.get("refusal") or [])
    thought = string(item, "reasoning_content") or string(item, "reasoning")
    thinking = (Thinking(thought),) if thought else ()
    return content.merged(said, Message("assistant", tuple(calls), thinking))


def _chat_call(call: Json) -> Call:
    tool = need_object(call.get("function") or call.get("custom"))
    return content.call(call.get("id"), tool.get("name"), tool.get("arguments", tool.get("input")))


def _reply_piece(item: Json) -> Message | None:
    """Responses gives a reply as several items."""
    match kind := string(item, "type"):
        case "message" if item.get("role") == "assistant":
            return _chat_reply(item)
        case "reasoning":
            blocks = [*need_list(item.get("summary") or []), *need_list(item.get("content") or [])]
            parts = content.message("assistant", blocks).parts
            text = "\n\n".join(part.text for part in parts if isinstance(part, Text))
            return Message("assistant", (), (Thinking(text, string(item, "encrypted_content")),))
        case "function_call" | "custom_tool_call":
            name = qualified_name(string(item, "namespace"), need_string(item.get("name")))
            arguments = item.get("arguments", item.get("input"))
        case _ if not kind.endswith("_call"):
            return None
        case _ if item.get("call_id"):
            name = kind.removesuffix("_call")
            arguments = item.get("action") or item.get("operation") or item.get("arguments")
        case _:
            # The provider ran this tool itself, so no result follows.
            return Message("assistant", (content.opaque(item),))
    return Message("assistant", (content.call(item.get("call_id"), name, arguments),))
