"""A tool's result without the host's wrapping: the output, and how the call ended."""

import re
from dataclasses import dataclass

from unabridged.core.model.messages import Message, json_object
from unabridged.core.text import captured
from unabridged.dialects.tools import Action

_CLAUDE_REFUSALS = ("The user doesn't want to ", "Permission for this tool use was denied. ")
_REFUSALS = (
    *_CLAUDE_REFUSALS,
    "The user rejected permission to use this specific tool call",
    "The user dismissed this question",
    "exec command rejected by user",
    "patch rejected by user",
    "[Operation Cancelled] Reason: User denied",
)
_FEEDBACK = re.compile(
    r"[Tt]he user said:\n|with the following feedback: |reason for the rejection: "
)
_AFTER_FEEDBACK = "\n\nNote: The user's next message may contain"
_ABORTED = re.compile(
    r"\[Request interrupted|aborted by user|(?:Command|Operation|Tool execution) (?:was )?aborted"
    r"|Command timed out|User aborted the command|tool terminated command after|Permission to use "
    r"|<tool_use_error>|\[Tool execution was interrupted\]|No result provided"
    r"|\[Operation Cancelled\]|Command was (?:automatically )?cancelled"
)
# Only one protocol has an error flag, so a failed read or edit is also known by its first words.
_ERROR = re.compile(
    r"<tool_use_error>|Error\b|error:|Script (?:failed|error)|(?:apply_)?patch (?:verification )?"
    r"(?:failed|rejected)|Could not (?:find|edit)|File not found|File \S+ has been modified|ENOENT"
    r"|EACCES|EISDIR|EPERM|You must read|(?:oldString|String to replace) not found|Failed to "
    r"|The \w+ tool was called with invalid|Validation failed|unsupported call|Tool \S+ not found"
    r"|The user has specified a rule|Permission denied|Invalid "
)
# From another tool, such as a search, these words report a success.
_MISSED_EDIT = re.compile(
    r"Found (?:\d+|multiple) (?:occurrences|matches)|No changes (?:made|to)|No replacement was"
)
_CODEX_HEADER = re.compile(r"(?:Command: |Chunk ID: |Wall time|Exit code: |Script \w+)")
_STATUS = re.compile(
    r"\AExit code:? (-?\d{1,5})$|^(?:(?:Process|Command) exited|Exited) with code (-?\d{1,5})\s*\Z"
    r"|<(?:exit_code|returncode)>(-?\d{1,5})<",
    re.MULTILINE,
)
_HEADER_STATUS = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,5})$", re.MULTILINE)
_RUNNING = re.compile(
    r"^(?:Process running with session ID|Script running with cell ID"
    r"|Command running in background with ID:) ([\w-]+)",
    re.MULTILINE,
)
_GEMINI_WRAPPING = re.compile(r"\A<untrusted_context[^>\n]{0,100}>\n|\n</untrusted_context>\Z")
_GEMINI_ENDING = re.compile(
    r"(?:\nExit Code: (-?\d{1,5}))?(\nSignal: \w+)?(?:\nBackground PIDs: [\d, ]+)?"
    r"(?:\nProcess Group PGID: \d+)?\Z"
)
_PRINTING = ("shell", "poll", "read", "background", "wait", "other")
_EDGE = 300


@dataclass(frozen=True)
class Outcome:
    output: str
    status: int | None = None
    failed: bool = False
    """Whether the host reports an error. For a shell, see `status`."""
    aborted: bool = False
    running: str = ""
    """The handle by which a later call fetches the rest."""


def _object(text: str) -> dict[str, object]:
    return json_object(text) if text.startswith("{") and text.rstrip().endswith("}") else {}


def _host_error(text: str) -> str:
    """The message inside OpenCode 2's error object."""
    error = _object(text).get("error") if text.startswith('{"error":') else None
    return str(error.get("message", "failed")) if isinstance(error, dict) else ""


def refusal(message: Message, actions: list[Action]) -> tuple[str, bool] | None:
    """For what reads as a refusal: the words typed with it, and whether the host surely wrote it.

    A tool such as a shell could print the same sentence, so its result must also be flagged.
    Another server can flag its own, so the result of its tool is never sure.
    """
    text = _host_error(message.text) or message.text
    if not text.startswith(_REFUSALS):
        return None
    flagged = message.is_error
    if text.startswith(_CLAUDE_REFUSALS) and not flagged:
        return None
    feedback = _FEEDBACK.search(text, 0, 2 * _EDGE)
    typed = text[feedback.end() :].partition(_AFTER_FEEDBACK)[0] if feedback else ""
    sure = all(each.is_hosts and (flagged or each.kind not in _PRINTING) for each in actions)
    # A command's own failure ends with its exit status; a refusal has none.
    return typed, sure and not _STATUS.search(text[-_EDGE:])


def outcome(message: Message, is_shell: bool, is_edit: bool) -> Outcome:
    text = message.text
    if text.startswith("<untrusted_context"):
        text = _GEMINI_WRAPPING.sub("", text)
    if error := _host_error(text):
        return Outcome(error, failed=True, aborted=True)
    failed = message.is_error or bool(_ERROR.match(text) or (is_edit and _MISSED_EDIT.match(text)))
    if not is_shell:
        failed = failed or bool(_ABORTED.match(text))
        header = _HEADER_STATUS.search(text[:_EDGE]) if _CODEX_HEADER.match(text) else None
        wrapped = _unwrap(text)[1] if text.startswith('{"output":') else None
        return Outcome(text, failed=failed or bool(wrapped) or bool(header and int(header[1])))
    if _CODEX_HEADER.match(text):
        return _codex(text, failed)
    if text.startswith("Output: ") and "\nProcess Group PGID: " in text[-_EDGE:]:
        return _gemini(text)
    if running := _RUNNING.match(text):
        return Outcome("", running=running[1])
    output, status, _ = _unwrap(text)
    edges = text if len(text) <= 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}"
    if found := _STATUS.search(edges):
        status = int(captured(found))
    lines = edges.strip().splitlines() or [""]
    aborted = any(_ABORTED.match(line) for line in (*lines[:2], *lines[-2:]))
    if status is None and message.is_error and not aborted:
        status = 1
    return Outcome(output, status, failed, aborted)


def _unwrap(text: str) -> tuple[str, int | None, str]:
    """The output, status and handle in a result that was printed as JSON."""
    fields = _object(text)
    output = fields.get("output")
    if not isinstance(output, str):
        return text, None, ""
    metadata = fields.get("metadata")
    status = (metadata if isinstance(metadata, dict) else fields).get("exit_code")
    if isinstance(status, int):
        return output, status, ""
    return output, None, str(fields.get("session_id") or "")


def _gemini(text: str) -> Outcome:
    """It gives a command's status only if that is not zero."""
    ending = _GEMINI_ENDING.search(text, max(len(text) - _EDGE, 0))
    assert ending
    output = text[len("Output: ") : ending.start()]
    return Outcome(output, None if ending[2] else int(ending[1] or 0), aborted=bool(ending[2]))


def _codex(text: str, failed: bool) -> Outcome:
    header, _, body = text.partition("\nOutput:\n")
    running = _RUNNING.search(header)
    handle = running[1] if running else ""
    if not header.startswith("Script"):
        found = _HEADER_STATUS.search(header)
        return Outcome(body, int(found[1]) if found else None, failed, running=handle)
    # A script prints what it likes: bare output, or one result object for each command.
    pieces = [_unwrap(piece.strip()) for piece in re.split(r'\n(?=\{\s{0,4}")', body)]
    statuses = [status for output, status, _ in pieces if output or status is not None]
    status = statuses[0] if len(set(statuses)) == 1 else None
    handle = handle or next((session for _, _, session in pieces if session), "")
    return Outcome("\n".join(output for output, _, _ in pieces), status, failed, running=handle)
