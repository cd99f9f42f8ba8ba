"""Which text a human typed, and which the host put in the user's role.

Text in a user's message is the user's, unless a host is known to write it.
"""

import html
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from unabridged.core.ledger.facts import Said
from unabridged.core.model.messages import Message, Text
from unabridged.dialects.questions import late_answers

OPENCODE_SUMMARY_PROMPT = "What did we do so far?"
_SUMMARIES = (
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
    "The conversation history before this point was compacted",
    "<conversation-checkpoint>",
)
COMPACTION_PROMPTS = (
    "CRITICAL: Respond with TEXT ONLY",
    "You MUST summarize the conversation above",
    "You are performing a CONTEXT CHECKPOINT COMPACTION",
    "Generate a new <state_snapshot>",
    "A previous <state_snapshot> exists",
)
# Gemini CLI's second call follows the history with the first call's summary, and then this.
SECOND_COMPACTION_PROMPT = "Critically evaluate the <state_snapshot>"
INTERRUPTIONS = ("[Request interrupted", "<turn_aborted>")
_ATTACHED_FILE = "Called the Read tool with the following input:"
_HOST_OPENINGS = (
    *_SUMMARIES,
    *COMPACTION_PROMPTS,
    SECOND_COMPACTION_PROMPT,
    *INTERRUPTIONS,
    # Claude Code
    "## Context Usage\n\n**Model:**",
    "Base directory for this skill:",
    "Caveat: The messages below were generated",
    "Your task is to create a detailed summary of the conversation",
    "Result of calling the ",
    "Stop hook feedback:",
    "[Image: ",
    "[SYSTEM NOTIFICATION",
    "A background agent completed a task:",
    "A peer session sent a message",
    "Another Claude session sent a message",
    "The coordinator sent a message",
    # Codex
    "Message Type: FINAL_ANSWER\nTask name:",
    "Message Type: MESSAGE\nTask name:",
    "# AGENTS.md instructions",
    "Warning: apply_patch was requested via",
    "Warning: The maximum number of unified exec",
    # OpenCode
    _ATTACHED_FILE,
    "Attached image(s) from tool result:",
    "Attached media from tool result:",
    "Continue if you have next steps",
    "The server restarted while you were working",
    "Summarize the task tool output above",
    "The following tool was executed by the user",
    "The previous request exceeded the provider's size limit",
    "Use the above message and context to generate a prompt",
    # Pi
    "The following is a summary of a branch",
    # Gemini CLI
    "Here is the user's editor context as a JSON object.",
    "Here is a summary of changes in the user's editor context",
    "I ran the following shell command:\n```",
    "System: Potential loop detected.",
    "[System: You ",
    "### [System Note: Conversation History Truncated]",
    "You have stopped calling tools without finishing.",
    "You have exceeded the maximum number of turns. You have one final chance",
    "You have exceeded the time limit. You have one final chance",
)
# A person could open with these too, so they are the host's only where nothing follows.
_HOST_SENTENCES = (
    "Continue from where you left off.",
    "Tool loaded.",
    OPENCODE_SUMMARY_PROMPT,
)
# Gemini CLI's summary is whatever the model wrote, which may open with its reasoning.
_SNAPSHOT = re.compile(r"<(?:scratchpad|state_snapshot)>|.*</state_snapshot>\W{0,10}\Z", re.DOTALL)
THANKS_FOR_A_SUMMARY = "Got it. Thanks for the additional context!"
_FILES_OPEN, _FILES_CLOSE = "--- Content from referenced files ---", "--- End of content ---"
# A block that opens with one of these is the host's to its end, whatever follows the closing tag.
_NOTICE = re.compile(
    r"<(?P<tag>(?:task|bash|agent)-notification|subagent_notification|teammate-message"
    r"|local-command-\w{1,20}|bash-(?:input|stdout|stderr)|user_shell_command|user_action"
    r"|observation(?=>\n)|returncode)[ >]"
    r"|<path>[^\n]{1,1000}</path>\s{0,4}<type>"
    r'|<(?:task id|shell id|subagent sessionID)="[^"\n]{1,100}" state="'
    r"|Instructions from: (?:[/~]|[A-Za-z]:)[^\n]{1,500}\.(?:md|txt)\n"
    r"|The plan at [^\n]{1,500} has been approved, you can now edit files"
    r"|Ran `.{1,2000}?`\n(?:```|\(no output\))",
    re.DOTALL,
)
# These may share a block with the human's words.
_CONTEXT_TAGS = (
    # Claude Code
    "system-reminder system-note new-diagnostics "
    "user-prompt-submit-hook session-start-hook user-memory-input agent-message coordinator-task "
    "cross-session-message non-user-message mcp-resource mcp-resource-update mcp-polling-update "
    "webhook-payload fork-boilerplate remote-review available-deferred-tools total_tokens "
    "tools-used-before-summary launch-selected-element bash-exit-code "
    # Codex
    "environment_context user_instructions recommended_plugins codex_internal_context goal_context "
    "codex_delegation realtime_delegation hook_prompt image_resize_notice current_time_reminder "
    "context_window_reminder agent_message_board_notification user_verification_notice "
    "collaboration_mode skills_instructions apps_instructions plugins_instructions model_switch "
    "turn_context startup_context "
    # OpenCode
    "system-update skill_content "
    # Gemini CLI
    "session_context hook_context loaded_context system_note "
    # Our own, which one proxy would get from another
    "project-briefing project-rules "
    # Cline and Cursor
    "environment_details system_reminder"
)
_CONTEXT = re.compile(
    rf"^[ \t]*<({'|'.join(_CONTEXT_TAGS.split())}|checkpoint(?=>\n| )"
    r"|ide_\w{1,30}|(?:skill|image)(?= name=)|skill(?=>\s{0,4}<name>)"
    r'|file(?= name="(?:[/\\]|[A-Za-z]:|[^"\n]{1,500}">\n)))'
    r"(?: [^<>\n]{0,500})?>"
    r"|<(system-reminder|checkpoint)>(?=\n)",
    re.MULTILINE,
)
_TAG = re.compile(r"<(/?)([\w-]{1,40})([ >])")
_REMINDER, _REMINDER_END = "<system-reminder>", "</system-reminder>"
_LATE_ANSWERS = "send_user_message_question_reply"
_OWN_CHECKPOINT = re.compile(r"^# Checkpoint of m\d+-m\d+$", re.MULTILINE)
_IDE_CONTEXT = ("# Context from my IDE setup:", "# Files mentioned by the user:")
_IDE_REQUEST = "## My request for Codex:"
_PLAN = "Implement the following plan:"

MID_TURN_OPENINGS = (
    "The user sent a new message while you were working:",
    "The user sent the following message:",
)
_MID_TURN_CLOSINGS = (
    "\nIMPORTANT: After completing your current task",
    "\nThis is how Claude Code surfaces messages",
    "\nPlease address this message and continue",
)
_LONGEST_FOLDED = 200_000
_STANDING = (
    *_SUMMARIES,
    "<system-reminder>",
    "<environment_",
    "<user_instructions>",
    "<session_context>",
    "<loaded_context>",
    "# AGENTS.md instructions",
)
_LONGEST_STANDING = 100_000
_SETTINGS = re.compile(
    r"/(?:add-dir|agents|clear|compact|config|context|cost|doctor|effort|exit|export|fast|help|hooks"
    r"|ide|login|logout|mcp|memory|model|permissions|plugin|quit|rename|resume|status|theme|usage"
    r"|ctx|recap|unabridged)"
)
_CLEARED = ("[Old tool result content cleared]", "[Tool result cleared]", "[Output cleared]")
_CUT_BY_HOST = ("</tool_output_masked>", "bytes omitted to conserve memory] ...")
_FILLER = (
    "No response requested.",
    "(no content)",
    "API Error:",
    "Prompt is too long",
    THANKS_FOR_A_SUMMARY,
    "[The previous response was interrupted",
)


def blocks(message: Message) -> list[str]:
    return [part.text.strip() for part in message.parts if isinstance(part, Text)]


def _block_end(marks: list[re.Match[str]], start: int) -> int | None:
    """Where a block ends, given all tags of its name. Copies quoted in it do not end it early."""
    depth, end = 1, None
    for index in range(bisect_left(marks, start, key=re.Match.start), len(marks)):
        mark = marks[index]
        if mark[1]:
            depth, end = depth - 1, mark.end()
        elif depth <= 0:
            break
        else:
            depth += 1
    return end


def _context_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the host's tagged blocks lie. One inside another is part of it."""
    if "<" not in text or not (tag := _CONTEXT.search(text)):
        return
    marks: dict[str, list[re.Match[str]]] = defaultdict(list)
    closed = set()
    for mark in _TAG.finditer(text):
        marks[mark[2]].append(mark)
        if mark[1] and mark[3] == ">":
            closed.add(mark[2])
    while tag:
        name, end = tag[1] or tag[2], tag.end()
        # A tag that never closes is being talked about. Codex closes an image in another block.
        may_stay_open = name in ("system-reminder", "image") and not text.startswith(" ", end)
        if name in closed or (may_stay_open and not tag.start()):
            end = _block_end(marks[name], end) or len(text)
            yield tag.start(), end
        tag = _CONTEXT.search(text, end)


def _without_blocks(text: str) -> str:
    kept, position = [], 0
    for start, end in _context_spans(text):
        kept.append(text[position:start])
        position = end
    return "".join([*kept, text[position:]])


def _is_notice(text: str) -> bool:
    found = _NOTICE.match(text)
    return bool(found and (not found["tag"] or f"</{found['tag']}>" in text))


def hosts_texts(message: Message) -> Iterator[str]:
    """Each text that the host put in a user or system message, without a reminder's tags."""
    for text in blocks(message):
        if _is_notice(text) or text.startswith(_HOST_OPENINGS):
            yield text
            continue
        for start, end in _context_spans(text):
            block = text[start:end].strip()
            if block.startswith("<system-update>"):
                block = html.unescape(_inner(block, "system-update"))
            yield block.removeprefix(_REMINDER).removesuffix(_REMINDER_END).strip()
        rest = _without_blocks(text).strip()
        if rest and (message.role == "system" or _is_notice(rest)):
            yield rest


def without_context(text: str) -> str:
    """The text less the host's tagged blocks and any checkpoint of ours that came back."""
    text = _without_blocks(text)
    if echo := _OWN_CHECKPOINT.search(text):
        # A checkpoint ends at the first blank line after its last heading.
        end = text.find("\n\n", max(echo.end(), text.rfind("\n## ")))
        text = text[: echo.start()] + (text[end:] if end >= 0 else "")
    return text.strip()


def _inner(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()


def _mid_turn(text: str) -> Said | None:
    if text.startswith("<system-reminder>"):
        text = _inner(text, "system-reminder")
    if text.startswith("User steering update:\n<user_input>"):
        return Said(_inner(text, "user_input"), "mid-turn")
    if not text.startswith(MID_TURN_OPENINGS):
        return None
    words = text.partition(":")[2]
    for closing in _MID_TURN_CLOSINGS:
        words = words.rpartition(closing)[0] or words
    said = _typed(words.strip())
    return said and Said(said.text, "mid-turn")


def closing_reminders(result: Message) -> list[str]:
    """What the reminders at the end of a tool result say. Each starts a line."""
    if _REMINDER_END not in result.text[-100:]:
        return []
    _, *pieces = f"\n{result.text[-_LONGEST_FOLDED:]}".split(f"\n{_REMINDER}")
    closed = takewhile(lambda piece: piece.endswith(_REMINDER_END), map(str.strip, pieces[::-1]))
    return [piece.removesuffix(_REMINDER_END).strip() for piece in closed][::-1]


def folded_words(result: Message) -> str:
    """What reads as a mid-turn message among the reminders that end a tool result."""
    return "\n".join(said.text for said in map(_mid_turn, closing_reminders(result)) if said)


def _command(text: str) -> Said | None:
    name, arguments = _inner(text, "command-name"), _inner(text, "command-args")
    words = f"{name} {arguments}".strip()
    if _SETTINGS.fullmatch(name):
        return Said(words, "setting") if arguments else None
    return Said(words) if words else None


def _typed(text: str) -> Said | None:
    if _is_notice(text) or is_snapshot(text):
        return None
    text = without_context(text)
    if text.startswith(("<command-name>", "<command-message>")):
        return _command(text)
    if text.startswith(_IDE_CONTEXT):
        text = text.rpartition(_IDE_REQUEST)[2].strip() if _IDE_REQUEST in text else ""
    if text.startswith(_HOST_OPENINGS) or _is_notice(text) or text in _HOST_SENTENCES:
        return None
    if text in ("", "<image>", "</image>"):
        return None
    return Said(text, "plan" if text.startswith(_PLAN) else "typed")


def human_words(message: Message, after_skill: bool = False) -> Iterator[Said]:
    """What the human wrote in a user or system message, block by block."""
    expansion, in_files = after_skill, False
    for text in blocks(message):
        if in_files or text == _FILES_OPEN:
            in_files = text != _FILES_CLOSE
        elif said := _mid_turn(text):
            yield said
        elif message.role == "user":
            said = _typed(text)
            # A skill, a prompt command and an attached file put their body in the next block, bare.
            if said and said.text.startswith(f"<{_LATE_ANSWERS}>"):
                yield from late_answers(_inner(said.text, _LATE_ANSWERS) or said.text)
            elif said and (not expansion or text.startswith("<command-")):
                yield said
            expansion = text.startswith(("<command-message>", _ATTACHED_FILE))


def is_injected(text: str) -> bool:
    """Whether this whole block is the host's, not the human's."""
    text = text.strip()
    return bool(text) and not (_mid_turn(text) or _typed(text))


def is_standing(text: str) -> bool:
    """Whether a block of the head is part of the host's prompt, which is never shortened.

    An attached file is injected too, but like a paste it can be fetched again.
    """
    opens_like_one = text.lstrip().startswith(_STANDING)
    return opens_like_one and len(text) <= _LONGEST_STANDING and is_injected(text)


def is_human_turn(message: Message) -> bool:
    return message.role == "user" and any(human_words(message))


def has_typed_words(message: Message) -> bool:
    return bool(folded_words(message)) if message.role == "tool" else any(human_words(message))


def is_host_summary(message: Message) -> bool:
    """Whether this is the message with which a host's own compaction restarts history."""
    if message.role != "user":
        return False
    texts = (
        without_context(text) if text.startswith("<system-reminder>") else text
        for text in blocks(message)
    )
    return any(
        text.startswith(_SUMMARIES) or text == OPENCODE_SUMMARY_PROMPT or is_snapshot(text)
        for text in texts
    )


def is_snapshot(text: str) -> bool:
    return "</state_snapshot>" in text and bool(_SNAPSHOT.match(text))


def thanks_for_a_summary(message: Message) -> bool:
    """Gemini CLI makes this reply up, to follow its summary."""
    return message.role == "assistant" and message.text == THANKS_FOR_A_SUMMARY


def is_cleared(message: Message) -> bool:
    """Whether the host replaced this result with a stub or an excerpt."""
    if message.role != "tool":
        return False
    text = message.text.strip()
    return text in _CLEARED or text.endswith(_CUT_BY_HOST)


def agent_words(message: Message) -> str:
    """An assistant message's own prose. What a host writes in its place is no reply."""
    text = without_context(message.text)
    return "" if text.startswith(_FILLER) else text
