"""What a request says of itself: its host, its session, its kind, its folder."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from unabridged.core.model.cuts import head_length
from unabridged.core.model.messages import COMPACTION, Json, Message, Opaque, Text, stable_hash
from unabridged.core.text import captured, encodable
from unabridged.dialects.words import (
    COMPACTION_PROMPTS,
    OPENCODE_SUMMARY_PROMPT,
    SECOND_COMPACTION_PROMPT,
    blocks,
    is_host_summary,
    thanks_for_a_summary,
)

Kind = Literal["turn", "compaction", "side"]

# User agents by their opening.
_HOSTS = {
    "claude-cli": "claude-code",
    "codex": "codex",
    "opencode": "opencode",
    "pi/": "pi",
    "GeminiCLI": "gemini",
    "CloudCodeVSCode": "gemini",  # Gemini CLI in VS Code's terminal
}
NAME_NO_SESSION = ("", "gemini")
"""The hosts whose requests have no session's id."""
TURNS_HAVE_TOOLS = ("gemini",)
"""The hosts whose side requests, such as for choosing a model, hold history but no tools."""

# The header with the session's id, and the one with its parent's. The first row found wins:
# Codex's subagents share `session-id`, and OpenCode's share `x-session-affinity`.
_SESSION_HEADERS = (
    ("x-unabridged-session", ""),
    ("x-claude-code-session-id", ""),
    ("x-opencode-session-id", "x-opencode-parent-session-id"),
    ("thread-id", "x-codex-parent-thread-id"),
    ("session-id", ""),
    ("x-session-affinity", ""),
)

_KINDS_BY_HEADER: tuple[tuple[str, str, Kind], ...] = (
    ("x-unabridged-kind", "^turn$", "turn"),
    ("x-unabridged-kind", "^compaction$", "compaction"),
    ("x-unabridged-kind", "^side$", "side"),
    ("x-claude-code-request-class", "^compaction$", "compaction"),
    ("x-claude-code-request-class", "^auxiliary$", "side"),
    ("x-codex-turn-metadata", r'"request_kind": ?"compaction"', "compaction"),
    (
        "x-codex-turn-metadata",
        r'"request_kind": ?"prewarm"|"thread_source": ?"thread_title"',
        "side",
    ),
)

# System prompts of requests that carry no history of their own: titles, and compactions that
# flatten the conversation into one message.
_KINDS_BY_SYSTEM: Mapping[str, Kind] = {
    "You are a title generator": "side",
    "You name conversations": "side",
    "You are a context summarization": "compaction",
}

_CREDENTIAL_HEADER = re.compile(
    r"(?:authorization|(?:api|subscription)-?key|(?:auth|access)-token)$"
)
_WRITTEN_OUT_BY_USER = re.compile(r"^\[User\]: (.*)", re.MULTILINE)
STATED_FOLDER = re.compile(
    r"<cwd>\s*([^<\n]+)|[Ww]orking directory: ([^\n]+)|Workspace Directories:\*\*\n  - ([^\n]+)"
)
# These hosts state the folder after a repository's AGENTS.md and skills; the others, before them.
_FOLDER_COMES_LAST = ("codex", "pi")
_BRANCH = re.compile(r"\nCurrent branch: (?!HEAD\b)(\S+)")


@dataclass(frozen=True)
class Origin:
    host: str = ""
    session: str = ""
    """Empty when the request names none."""
    parent: str = ""


def origin(headers: Mapping[str, str]) -> Origin:
    """Header names are in lower case."""
    agent = headers.get("user-agent", "")
    host = next((name for opening, name in _HOSTS.items() if agent.startswith(opening)), "")
    host = "opencode" if "x-opencode-session-id" in headers else host

    def name_in(header: str) -> str:
        # An id is hashed and compared with stored ones, so it takes its stored form at once.
        return encodable(headers.get(header, ""))

    for own, parent in _SESSION_HEADERS:
        if session := name_in(own).strip():
            if subagent := name_in("x-claude-code-agent-id"):
                return Origin(host, f"{session}.{subagent}", session)
            return Origin(host, session, name_in(parent))
    return Origin(host)


def credentials(headers: Mapping[str, str], url: str) -> list[str]:
    """Everything in a request by which the provider could identify the caller."""
    given = [value for name, value in headers.items() if _CREDENTIAL_HEADER.search(name)]
    # All of AWS's signature but the key's id changes with each request.
    given = [value.partition("/")[0] if value.startswith("AWS4-") else value for value in given]
    return sorted(given + re.findall(r"[?&](?:api[-_]?)?key=([^&]*)", url))


def kind_by_fields(fields: Json, is_opening: bool) -> Kind | None:
    """The kind of request, if the provider's own parameters settle it."""
    match fields:
        case {"prompt_cache_options": {"prewarm": True}}:
            return "side"
        case {"compaction": dict()}:
            return "compaction"
        # The provider honours such a token only on the request that it was issued for, so the view
        # must not be revised.
        case {"resumption": {"token": str()}} | {"fallback_credit_token": str() | dict()}:
            return None if is_opening else "side"
    return None


def request_kind(headers: Mapping[str, str], system: str, messages: Sequence[Message]) -> Kind:
    for name, pattern, kind in _KINDS_BY_HEADER:
        if re.search(pattern, headers.get(name, "")):
            return kind
    if not system and messages[0].role == "system":
        system = messages[0].text
    for opening, kind in _KINDS_BY_SYSTEM.items():
        if system.startswith(opening) and head_length(messages) == len(messages):
            return kind
    return "compaction" if compaction_prompt(messages) is not None else "turn"


def compaction_prompt(messages: Sequence[Message]) -> int | None:
    """The position of the message that asks for the host's summary."""
    for position in reversed(range(len(messages))):
        message = messages[position]
        match message.parts:
            case [*_, Opaque(kind="compaction_trigger")]:
                return position
            case [Text(text)] if message.role == "user" and text.startswith(
                SECOND_COMPACTION_PROMPT
            ):
                return position - 1 if position > 1 else None
            case [*_, Text(text)] if message.role == "user":
                return position if text.lstrip().startswith(COMPACTION_PROMPTS) else None
        if message.role != "system":
            break
    return None


def epoch_summary(messages: Sequence[Message], host: str) -> Message | None:
    """The summary with which the host restarted this history, if it did."""
    head = head_length(messages)
    # A reply that opens with the provider's summary and goes on calling tools leaves no head.
    first = next((each for each in messages[: head + 1] if each.role != "system"), None)
    if first and COMPACTION in first.carries:
        return first
    if head < len(messages) and thanks_for_a_summary(messages[head]):
        return messages[head - 1]
    for position in reversed(range(head)):
        message = messages[position]
        if COMPACTION in message.carries:
            return message
        if is_host_summary(message):
            if message.text.strip() != OPENCODE_SUMMARY_PROMPT:
                return message
            # OpenCode 1 restarts with a question that anyone could ask; the summary is the answer.
            return messages[head] if host == "opencode" and head < len(messages) else None
    return None


def summary_name(text: str) -> str:
    """Where a host names no session, its summary is all that links the two histories."""
    return stable_hash(*text.split())[:12] if text.strip() else ""


def recent_context(summary: Message) -> str:
    """The latest messages, where a host keeps them as text inside its summary."""
    _, found, rest = summary.text.rpartition("<recent-context>")
    return rest if found else ""


def written_out_by_user(text: str) -> list[str]:
    """The first line of each of the user's messages, in a history that a host wrote out as text."""
    lines = []
    for line in _WRITTEN_OUT_BY_USER.findall(text):
        # OpenCode writes each message as a JSON string.
        with contextlib.suppress(ValueError):
            line = json.loads(line) if line.startswith('"') else line
        lines.append(line)
    return lines


def named_folder(headers: Mapping[str, str]) -> str:
    return unquote(headers.get("x-unabridged-project", ""), errors="surrogateescape")


def working_folder(system: str, head: Sequence[Message], host: str = "") -> str:
    """A repository's own files stand in the prompt too, and must not name another project."""
    stated = _stated(STATED_FOLDER, system, head)
    return stated[-1 if host in _FOLDER_COMES_LAST else 0] if stated else ""


def stated_branch(system: str, head: Sequence[Message]) -> str:
    return next(iter(_stated(_BRANCH, system, head)), "")


def _stated(pattern: re.Pattern[str], system: str, head: Sequence[Message]) -> list[str]:
    """In the system prompt, and then in the tagged blocks that a host adds to a user's message."""
    prompts = (m.text for m in head if m.role == "system")
    added = (text for m in head if m.role != "system" for text in blocks(m) if text[:1] == "<")
    found = (match for text in (system, *prompts, *added) for match in pattern.finditer(text))
    return [encodable(captured(match).strip()) for match in found]
